"""The real openai-agents runner, against the loopback server."""

import asyncio
import threading

import agents
import anyio
import pydantic
import pytest
from agents.models import _openai_shared

from braidwork import (
    Agent,
    Budget,
    OpenAIAgent,
    Price,
    Result,
    UserError,
    as_tool,
    handoff,
    run,
    tool,
)
from braidwork.core.events import SpanEnded, SpanStarted, TextDelta, Turn
from braidwork.core.text import count_tokens
from braidwork.testing import ScriptedModel
from tests.support.anthropic_server import Rejection, in_order, use
from tests.support.openai_server import results_of
from tests.support.workers import Function, every_call_is_answered, results_in

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_retries")]


class Collector(agents.TracingProcessor):
    def __init__(self):
        self.seen = []

    def on_trace_start(self, item):
        self.seen.append(item)

    on_span_start = on_trace_start
    on_trace_end = on_span_end = shutdown = force_flush = lambda *args, **kwargs: None


@pytest.fixture(autouse=True)
def exported(monkeypatch):
    """Takes the place of the exporter that would send traces to OpenAI."""
    monkeypatch.setattr(_openai_shared, "_use_responses_by_default", False)
    # The SDK's pool of connections is the process's, and would outlive each test's event loop.
    monkeypatch.setattr("agents.models.openai_provider._http_client", None)
    agents.set_trace_processors([collector := Collector()])
    yield collector.seen
    assert "braidwork-asyncio" not in [thread.name for thread in threading.enumerate()]


@agents.function_tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def theirs(name="theirs", **options):
    return agents.Agent(name, **{"model": "gpt-4o", "tools": [add], **options})


def tripwire(tripped):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=tripped)


async def test_its_tools_and_handoffs_run_under_our_usage_and_trace(openai, exported):
    expert = theirs("expert", model="gpt-4o-mini")
    openai.script = in_order(use("add", a=1, b=2), use("transfer_to_expert"), "It is 3.", "Yes.")
    events = []
    result = await run(OpenAIAgent(theirs(handoffs=[expert])), "1 + 2?", on_event=events.append)

    assert (result.stop, result.output, result.usage.turns) == ("done", "It is 3.", 3)
    assert [body["model"] for body in openai.requests] == ["gpt-4o", "gpt-4o", "gpt-4o-mini"]
    assert result.usage.tokens == openai.billed and result.usage.cost_usd > 0
    turns = [event for event in events if isinstance(event, Turn)]
    assert [turn.tool_name for turn in turns] == ["add", "transfer_to_expert", None]
    assert sum(turn.token_delta for turn in turns) == result.usage.tokens
    assert [event.text for event in events if isinstance(event, TextDelta)] == ["It is 3."]

    again = await run(result.last_worker, "Sure?", history=result.history)
    assert (result.last_worker.name, again.output, openai.invalid) == ("expert", "Yes.", [])
    assert len(openai.requests[-1]["messages"]) == 7 and exported == []


async def test_traces_are_exported_when_asked_for(openai, exported):
    await run(OpenAIAgent(theirs(), export_traces=True), "Hi.")
    assert exported


async def test_typed_output_and_deps_pass_through(openai):
    class Sum(pydantic.BaseModel):
        total: int

    @agents.function_tool
    def look(context: agents.RunContextWrapper) -> int:
        return context.context["total"]

    openai.script = in_order(use("look"), '{"total": 7}')
    result = await run(OpenAIAgent(theirs(tools=[look], output_type=Sum)), "Go.", deps={"total": 7})
    assert (result.output, results_of(openai.requests[-1])) == (Sum(total=7), ["7"])


async def test_a_model_object_is_metered_too():
    testing = pytest.importorskip("agents.testing", reason="the oldest openai-agents lacks it")
    worker = OpenAIAgent(
        theirs(model=testing.ScriptedModel([[testing.assistant_message("Hi.")]])), price=Price(1, 1)
    )
    result = await run(worker, "Hello.", budget=Budget(usd=1))
    assert (result.output, result.usage.turns) == ("Hi.", 1) and result.usage.cost_usd > 0


async def test_its_agents_as_tools_are_metered_too(openai):
    inner = theirs("inner", model="gpt-4o-mini").as_tool("inner", "Ask.")
    openai.script = in_order(use("inner", input="Well?"), "Inner.", "Outer.")
    result = await run(OpenAIAgent(theirs(tools=[inner])), "Go.")
    assert [body["model"] for body in openai.requests] == ["gpt-4o", "gpt-4o-mini", "gpt-4o"]
    assert (result.usage.tokens, len(result.history)) == (openai.billed, 4)


async def test_thirty_of_them_stay_under_one_ceiling(openai):
    openai.script = lambda body: "word " * 2000
    worker, stops = OpenAIAgent(theirs()), []

    async def crowd(task, ctx):
        async def one():
            stops.append((await ctx.delegate(worker, task)).stop)

        async with anyio.create_task_group() as group:
            for _ in range(30):
                group.start_soon(one)
        return Result()

    usage = (await run(Function(crowd), "Talk.", budget=Budget(tokens=12_000))).usage
    assert set(stops) == {"done", "budget"} and usage.tokens == openai.billed <= 12_000


@pytest.mark.parametrize(("options", "budget"), [({"max_turns": 2}, None), ({}, Budget(turns=2))])
async def test_turns_are_bounded(openai, options, budget):
    openai.script = lambda body: ["Adding.", use("add", a=1, b=2)]
    result = await run(OpenAIAgent(theirs(), **options), "Go.", budget=budget)
    assert (result.stop, result.output, len(openai.requests)) == ("max_turns", "Adding.", 2)
    assert [r["text"] for r in results_in(result.history)] == ["3", "3"]


async def test_faults_are_retried_once_over_and_sorted_into_our_kinds(openai):
    openai.script = in_order(Rejection(500, "server_error"), Rejection(401, "invalid_api_key"))
    events = []
    result = await run(OpenAIAgent(theirs()), "Go.", on_event=events.append)
    assert (result.stop, result.usage.tokens) == ("blocked", 0)
    assert [event.stop_reason for event in events if isinstance(event, Turn)] == ["retry"]


async def test_no_key_blocks():
    result = await run(OpenAIAgent(theirs()), "Go.")
    assert result.stop == "blocked" and "OPENAI_API_KEY" in result.error


async def test_a_guardrail_refuses_and_the_answer_is_held_back(openai, exported):
    @agents.output_guardrail
    async def judge(context, agent, output):
        return tripwire((await agents.Runner.run(theirs("judge"), output)).final_output == "Bad.")

    openai.script = in_order("A secret.", "Bad.")
    events = []
    worker = OpenAIAgent(theirs(output_guardrails=[judge]))
    result = await run(worker, "Go.", on_event=events.append)
    assert result.stop == "refused" and "tripwire" in result.error
    assert "secret" not in repr([result.history, events]) and exported == []


async def test_an_input_guardrail_cancels_the_call_beside_it(openai):
    arrived = threading.Event()

    @agents.input_guardrail
    async def check(context, agent, input):
        return tripwire(await asyncio.to_thread(arrived.wait))

    openai.script = lambda body: arrived.set() or (openai.closing.wait() and "Late.")
    result = await run(OpenAIAgent(theirs(input_guardrails=[check])), "Go.")
    assert (result.stop, result.usage.estimated) == ("refused", True)


@pytest.mark.parametrize(("allowed", "told"), [(True, "Deleted."), (False, "not approved")])
async def test_its_approvals_are_ours(openai, allowed, told):
    delete = agents.function_tool(lambda: "Deleted.", name_override="delete", needs_approval=True)

    async def approve(call, ctx):
        return allowed and call["name"] == "delete"

    openai.script = in_order(use("delete"), "Done.")
    result = await run(OpenAIAgent(theirs(tools=[delete])), "Go.", approve=approve)
    assert result.ok and told in results_in(result.history)[0]["text"]


async def test_cancellation_reaches_its_tools_and_leaves_no_task_or_thread(openai):
    scope, tasks, threads = anyio.CancelScope(), [], []

    @agents.function_tool
    async def wait() -> None:
        threads.append(await asyncio.to_thread(threading.current_thread))
        tasks.extend([asyncio.current_task(), asyncio.create_task(asyncio.sleep(1000))])
        await asyncio.sleep(1000)

    async def interrupt():
        while not tasks:
            await anyio.sleep(0.01)
        scope.cancel()

    async def parent(task, ctx):
        async with anyio.create_task_group() as group:
            group.start_soon(interrupt)
            return await ctx.delegate(OpenAIAgent(theirs(tools=[wait])), task, scope=scope)

    openai.script = in_order(use("wait"))
    result = await run(Function(parent), "Go.")
    assert result.stop == "interrupted" and every_call_is_answered(result.history)
    assert [task.done() for task in tasks] == [True, True]
    assert [thread.is_alive() for thread in threads] == [False]


async def test_our_worker_as_its_tool_shares_the_budget_and_the_trace(openai):
    helper = Agent("helper", model=ScriptedModel(["x " * 500_000]))
    tools = OpenAIAgent.tools(as_tool(helper, max_return_tokens=200))
    openai.script = in_order(use("helper", prompt="Write."), "Done.")
    events = []
    result = await run(OpenAIAgent(theirs(tools=tools)), "Go.", on_event=events.append)

    (returned,) = results_of(openai.requests[-1])
    assert returned.startswith("x x") and count_tokens(returned) <= 200
    assert result.usage.turns == 3 and result.usage.tokens > openai.billed
    assert sum(e.token_delta for e in events if isinstance(e, Turn)) == result.usage.tokens
    assert len({event.span.trace_id for event in events}) == 1


async def test_cancellation_crosses_the_bridge_twice(openai):
    scope, events = anyio.CancelScope(), []

    async def hang(task, ctx):
        scope.cancel()
        await anyio.sleep_forever()

    worker = OpenAIAgent(theirs(tools=OpenAIAgent.tools(as_tool(Function(hang, "hang")))))
    openai.script = in_order(use("hang", prompt="Wait."))
    parent = Function(lambda task, ctx: ctx.delegate(worker, task, scope=scope))
    assert (await run(parent, "Go.", on_event=events.append)).stop == "interrupted"
    started = [event.span for event in events if isinstance(event, SpanStarted)]
    assert [event.span for event in events if isinstance(event, SpanEnded)] == started[::-1]


async def test_what_the_user_must_mend_stops_its_run(openai):
    def query():
        raise UserError("The database refused the password.")

    openai.script = in_order(use("query"))
    result = await run(OpenAIAgent(theirs(tools=OpenAIAgent.tools(tool(query)))), "Go.")
    assert (result.stop, result.error) == ("blocked", "The database refused the password.")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_our_worker_is_a_bounded_tool_in_a_plain_sdk_run(openai, anyio_backend):
    helper = Agent("helper", model=ScriptedModel(["x " * 500_000]))
    tools = OpenAIAgent.tools(as_tool(helper))
    openai.script = in_order(use("helper", prompt="Write."), "Done.")
    await agents.Runner.run(theirs(tools=tools), "Go.")
    (returned,) = results_of(openai.requests[-1])
    assert len(tools) == 2 and 1000 < count_tokens(returned) <= 1500


def test_the_wrong_kind_of_agent_is_refused():
    ours = Agent("a", model=ScriptedModel([]))
    with pytest.raises(TypeError, match="not an Agent of openai-agents"):
        OpenAIAgent(ours)
    with pytest.raises(TypeError, match=r"as_tool\(worker\)"):
        OpenAIAgent.tools(ours)


def test_it_runs_after_the_sdk_has_been_used_directly(openai, monkeypatch):
    monkeypatch.setattr("agents.models.openai_provider._http_client", None)

    async def main():
        await agents.Runner.run(theirs(), "Hello.")
        return await run(OpenAIAgent(theirs()), "Hello.", budget=Budget(seconds=60))

    assert asyncio.run(main()).output == "Done."


async def test_our_tools_keep_their_meaning_as_theirs(openai):
    log, child = [], Agent("child", model=ScriptedModel(["Seen."]))

    async def change(name: str):
        log.append(name)
        await anyio.sleep(0.01)
        log.append(name)

    tools = OpenAIAgent.tools(
        tool(change, writes=True), as_tool(child, history=True), handoff(child)
    )
    openai.script = in_order(
        [use("change", name="a"), use("change", name="b"), use("child", prompt="Look.")],
        use("handoff_to_child", prompt="Yours."),
    )
    result = await run(OpenAIAgent(theirs(tools=tools)), "Go.")

    assert "".join(log) in ("aabb", "bbaa")
    seen = child.model.requests[0].messages
    assert seen[0]["parts"][0]["text"] == "Go." and every_call_is_answered(seen)
    assert result.stop == "blocked" and "as_tool(worker)" in result.error


async def test_a_server_that_rejects_max_tokens_gets_the_new_name(openai):
    openai.cap, openai.script = "max_completion_tokens", in_order(use("add", a=1, b=2), "Three.")
    assert (await run(OpenAIAgent(theirs()), "Add.")).output == "Three."
    assert [openai.cap in body for body in openai.requests] == [False, True, True]


async def test_it_works_on_the_responses_api(openai, monkeypatch):
    monkeypatch.setattr(_openai_shared, "_use_responses_by_default", True)
    openai.thinks, openai.script = True, in_order(use("add", a=1, b=2), "Three.")
    result = await run(OpenAIAgent(theirs(model="gpt-6.1-sol")), "Add.")
    assert (result.output, result.usage.tokens, openai.invalid) == ("Three.", openai.billed, [])
