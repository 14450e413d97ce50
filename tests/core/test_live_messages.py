"""Messages and reasons for a run that is under way, and what its events say of calls."""

import pytest
from pydantic import BaseModel

from braidwork import Agent, as_tool, events, fork, guard, handoff, run, start, tool
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel, call
from tests.support.workers import results_in

pytestmark = pytest.mark.anyio


def said(messages):
    return [text for message in messages if (text := text_of(message))]


@pytest.mark.parametrize("around", [lambda agent: agent, guard, lambda agent: fork(agent, n=1)])
async def test_a_message_during_the_last_call_is_still_answered(around):
    def script(request):
        if len(request.messages) == 1:
            live.send("In French.")
            return "Hello."
        return "Bonjour."

    async with start(around(Agent("a", model=ScriptedModel(script))), "Greet.") as live:
        result = await live.result()
    assert said(result.history) == ["Greet.", "Hello.", "In French.", "Bonjour."]
    live.send("Thanks.")
    assert said((await live.result()).history)[-2:] == ["Bonjour.", "Thanks."]


async def test_a_message_is_read_once_in_a_chain_and_never_by_a_workers_helper():
    def sending(text, reply):
        return lambda request: (live.send(text), reply)[1]

    helper = Agent("helper", model=ScriptedModel(["Helped."]))
    expert = Agent("expert", model=ScriptedModel(["Done."]))
    turns = iter(
        [
            sending("One.", call("helper", prompt="Help.")),
            sending("Two.", call("handoff_to_expert", prompt="Go on.")),
        ]
    )
    tools = [as_tool(helper), handoff(expert, history=True)]
    lead = Agent("lead", model=ScriptedModel(lambda request: next(turns)(request)), tools=tools)
    async with start(lead, "Go.") as live:
        result = await live.result()
    assert said(result.history) == ["Go.", "One.", "Go on.", "Two.", "Done."]
    assert "One." not in str(helper.model.requests)


async def test_a_denial_tells_the_model_why():
    @tool(needs_approval=True)
    def publish() -> None:
        raise AssertionError

    agent = Agent("a", model=ScriptedModel([call("publish"), "Understood."]), tools=[publish])
    async with start(agent, "Go.") as live:
        async for event in live:
            if isinstance(event, events.ApprovalAsked):
                live.deny(event, reason="Not before Monday.")
    (denied,) = results_in((await live.result()).history)
    assert denied["is_error"] and denied["text"].endswith("Not before Monday.")


class Phrase(BaseModel):
    text: str
    into: str


async def test_events_tie_a_typed_call_to_its_worker_and_its_value():
    translator = Agent(
        "translator",
        model=ScriptedModel([call("final_answer", value=["Salut"])]),
        output_type=list[str],
    )
    made = as_tool(translator, input_type=Phrase, description="Translate.")
    script = [call("translator", text="Hi"), call("translator", text="Hi", into="fr"), "Done."]
    seen = []
    result = await run(
        Agent("a", model=ScriptedModel(script), tools=[made]), "Go.", on_event=seen.append
    )

    invalid, valid = results_in(result.history)
    assert (made.description, made.schema["required"]) == ("Translate.", ["text", "into"])
    assert "into: Field required" in invalid["text"]
    assert '{"text":"Hi","into":"fr"}' in said(translator.model.requests[0].messages)[0]
    started, child, turn = (one for one in seen if getattr(one, "call_id", None) == valid["id"])
    assert (started.type, child.span.worker, turn.value) == (
        "tool_started",
        "translator",
        ["Salut"],
    )
    assert [one.output for one in seen if isinstance(one, events.SpanEnded)] == [["Salut"], "Done."]
