import json

import anyio
import pytest

from braidwork import Agent, Limits, UserError, as_tool, handoff, run
from braidwork.core.events import SpanStarted, Turn
from braidwork.core.messages import text_of, user
from braidwork.testing import ScriptedModel, call
from tests.support.workers import every_call_is_answered, results_in

pytestmark = pytest.mark.anyio
TO_LEGAL = call("handoff_to_legal", prompt="Check clause 4.")


def agent(name, script, *tools):
    return Agent(name, model=ScriptedModel(script), tools=tools)


async def look_up() -> str:
    for _ in range(20):
        await anyio.lowlevel.checkpoint()
    return "Clause 4: no liability."


async def test_the_specialist_starts_fresh_and_its_result_stands_in():
    legal, events = agent("legal", ["It is void."]), []
    lead = agent("lead", [TO_LEGAL], handoff(legal))
    result = await run(lead, "Review.", on_event=events.append)

    assert (result.output, result.last_worker, result.usage.turns) == ("It is void.", legal, 2)
    assert len(lead.model.requests) == 1
    assert list(legal.model.requests[0].messages) == [user("Check clause 4.")]
    spans = [event.span for event in events if isinstance(event, SpanStarted)]
    assert [span.worker for span in spans] == ["lead", "legal"]
    assert spans[0].trace_id == spans[1].trace_id


async def test_other_calls_finish_first_and_are_in_the_history_passed_on():
    legal = agent("legal", ["It is void."])
    lead = agent("lead", [[TO_LEGAL, call("look_up")]], handoff(legal, history=True), look_up)
    await run(lead, "Review.")
    sent = legal.model.requests[0].messages
    texts = [result["text"] for result in results_in(sent)]
    assert texts == ["Handed off to legal.", "Clause 4: no liability."]
    assert every_call_is_answered(sent)


async def test_a_filter_picks_the_history_and_one_that_raises_is_a_result():
    legal = agent("legal", ["It is void."])
    await run(agent("lead", [TO_LEGAL], handoff(legal, history=lambda h: h[:1])), "Review.")
    assert list(legal.model.requests[0].messages) == [user("Review."), user("Check clause 4.")]
    result = await run(agent("lead", [TO_LEGAL], handoff(legal, history=lambda h: h[9])), "Go.")
    assert (result.stop, result.error) == ("failed", "IndexError: list index out of range")


async def test_a_second_handoff_in_the_turn_is_told_that_it_did_not_happen():
    legal, tax, events = agent("legal", ["Void."]), agent("tax", []), []
    script = [[TO_LEGAL, call("handoff_to_tax", prompt="And you.")]]
    lead = agent("lead", script, handoff(legal, history=True), handoff(tax))
    result = await run(lead, "Review.", on_event=events.append)

    first, second = results_in(result.history)
    assert (first["is_error"], second["is_error"], tax.model.requests) == (False, True, [])
    assert "did not happen" in second["text"]
    turns = [event.stop_reason for event in events if isinstance(event, Turn)]
    assert turns == ["tool_use", "tool_error", "end_turn"]


async def test_a_block_in_the_same_turn_prevails():
    def pay():
        raise UserError("No key.")

    lead = agent("lead", [[TO_LEGAL, call("pay")]], handoff(agent("legal", [])), pay)
    result = await run(lead, "Review.")
    assert result.stop == "blocked" and "did not happen" in results_in(result.history)[0]["text"]


async def test_hops_are_bounded():
    worker = agent("legal", ["Void."])
    for _ in range(3):
        worker = agent("legal", [TO_LEGAL], handoff(worker))
    result = await run(worker, "Review.", limits=Limits(hops=2))
    assert (result.stop, result.error) == ("failed", "The task was handed off over 2 times.")


async def test_a_conversation_continues_with_whoever_it_was_handed_to():
    legal = agent("legal", ["It is void.", "Yes."])
    first = await run(agent("lead", [TO_LEGAL], handoff(legal)), "Review.")
    second = await run(first.last_worker, "Sure?", history=json.loads(json.dumps(first.history)))
    said = [text_of(message) for message in second.history]
    assert said == ["Check clause 4.", "It is void.", "Sure?", "Yes."]


async def test_under_as_tool_the_specialist_is_told_the_cap_and_answers_the_caller():
    legal = agent("legal", ["It is void."])
    lead = agent("lead", [TO_LEGAL], handoff(legal))
    result = await run(agent("top", [call("lead", prompt="Go."), "Ok."], as_tool(lead, 300)), "Go.")
    assert results_in(result.history)[0]["text"] == "It is void."
    assert "300 tokens" in text_of(legal.model.requests[0].messages[0])
