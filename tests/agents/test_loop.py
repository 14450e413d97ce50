import gc
import itertools
import json
import weakref

import anyio
import pytest
import trio
import trio.testing

from braidwork import (
    Agent,
    Budget,
    Context,
    Price,
    Result,
    Task,
    UserError,
    Wrapper,
    fork,
    handoff,
    run,
    tool,
)
from braidwork.core.errors import TransientError
from braidwork.core.events import TextDelta, Turn
from braidwork.core.messages import text_of
from braidwork.core.text import count_tokens
from braidwork.testing import ScriptedModel, call
from tests.support.workers import every_call_is_answered, results_in

pytestmark = pytest.mark.anyio


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def agent(script, tools=(add,), **options):
    return Agent("tester", model=ScriptedModel(script), tools=tools, **options)


def counting():
    return (["Counting.", call("add", a=n, b=1)] for n in itertools.count())


async def test_a_whole_run_in_events():
    events = []
    script = [["Adding.", call("add", a=1, b=2)], "It is 3."]
    result = await run(agent(script), "1 + 2?", on_event=events.append)

    assert (result.stop, result.output, result.usage.turns) == ("done", "It is 3.", 2)
    assert " ".join(event.type for event in events) == (
        "span_started message_added "
        "reserved text_delta charged message_added tool_started turn message_added "
        "reserved text_delta charged turn message_added span_ended"
    )
    assert [e.text for e in events if isinstance(e, TextDelta)] == ["Adding.", "It is 3."]
    turns = [event for event in events if isinstance(event, Turn)]
    assert [(t.turn_number, t.tool_name, t.output) for t in turns] == [
        (1, "add", "3"),
        (2, None, "It is 3."),
    ]
    assert sum(turn.token_delta for turn in turns) == result.usage.tokens


async def test_history_continues_through_json():
    chat = agent([call("add", a=1, b=2), "3", "Still 3"])
    first = await run(chat, Task("Add these.", input={"a": 1, "b": 2}))
    second = await run(first.last_worker, "Sure?", history=json.loads(json.dumps(first.history)))
    assert '{"a":1,"b":2}' in text_of(first.history[0])
    assert second.history[:-2] == first.history and second.output == "Still 3"


@pytest.mark.parametrize(
    ("options", "budget", "stop"),
    [
        ({"max_turns": 3}, Budget(), "max_turns"),
        ({}, Budget(turns=3), "max_turns"),
        ({}, Budget(tokens=1500), "budget"),
        ({"price": Price(input=1000, output=1000)}, Budget(usd=1.8), "budget"),
    ],
)
async def test_a_limit_stops_the_loop_with_its_progress(options, budget, stop):
    result = await run(agent(counting(), **options), "Count.", budget=budget)
    assert (result.stop, result.output) == (stop, "Counting.")
    assert result.usage.turns == 3 if stop == "max_turns" else result.usage.turns > 1
    assert result.usage.tokens <= (budget.tokens or 10**9)
    assert (result.usage.cost_usd or 0) <= (budget.usd or 0)
    assert every_call_is_answered(result.history)


async def test_a_dollar_limit_needs_a_price():
    unpriced = agent(["Hello."])
    result = await run(unpriced, "Hi.", budget=Budget(usd=1))
    assert result.stop == "blocked" and '[prices."scripted:model"]' in result.error
    assert unpriced.model.requests == []


async def test_a_timeout_in_mid_turn_keeps_finished_results_and_answers_the_rest():
    async def wait():
        await anyio.sleep_forever()

    async def quick():
        return "found"

    script = [["Waiting.", call("wait"), call("quick")]]
    result = await run(agent(script, [wait, quick]), "Go.", budget=Budget(seconds=1))
    assert (result.stop, result.output) == ("timeout", "Waiting.")
    assert [(r["is_error"], r["text"][:9]) for r in results_in(result.history)] == [
        (True, "This call"),
        (False, "found"),
    ]


async def test_a_cancelled_model_call_is_charged_an_estimate_and_traced():
    events = []
    silent = agent(lambda request: anyio.sleep_forever())
    result = await run(silent, "Go.", budget=Budget(seconds=1), on_event=events.append)
    assert result.usage.estimated and result.usage.tokens > 0
    assert [e.token_delta for e in events if isinstance(e, Turn)] == [result.usage.tokens]


async def test_mistakes_go_back_to_the_model():
    def fail():
        raise OSError("disk on fire")

    script = [call("fail"), call("nope"), call("add", a=1), call("add", a=1, b=1), "Done."]
    result = await run(agent(script, [add, fail]), "Go.")
    assert result.stop == "done"
    assert [(r["is_error"], r["text"]) for r in results_in(result.history)] == [
        (True, "OSError: disk on fire"),
        (True, "There is no tool named 'nope'. Your tools: add, fail."),
        (True, "Invalid arguments: b: Field required"),
        (False, "2"),
    ]


async def test_errors_stop_it_only_when_they_come_in_a_row():
    script = [*[call("nope")] * 4, call("add", a=1, b=1), *[call("nope")] * 9]
    result = await run(agent(script), "Go.")
    assert (result.stop, result.usage.turns) == ("errors", 10)


async def test_a_tool_can_say_that_the_user_must_act():
    def query():
        raise UserError("The database refused the password.")

    result = await run(agent([call("query")], [query]), "Go.")
    assert (result.stop, result.error) == ("blocked", "The database refused the password.")
    assert every_call_is_answered(result.history)


@pytest.mark.parametrize(("cycle", "turns"), [([1], 4), ([1, 2], 8), ([1, 2, 3], 12)])
async def test_going_in_circles_gets_one_nudge_and_then_is_stuck(cycle, turns):
    result = await run(agent(itertools.cycle([call("add", a=n, b=n) for n in cycle])), "Go.")
    assert (result.stop, result.usage.turns) == ("stuck", turns)
    assert sum("repeating the same calls" in text_of(m) for m in result.history) == 1


async def test_polling_whose_result_changes_is_not_stuck():
    ticks = itertools.count()
    poll = tool(lambda: next(ticks), name="poll")
    assert (await run(agent([*[call("poll")] * 20, "Ready."], [poll]), "Go.")).stop == "done"


async def test_calls_run_side_by_side_unless_they_write():
    log, arrived = [], {name: anyio.Event() for name in "ab"}

    async def look(me: str, other: str):
        arrived[me].set()
        await arrived[other].wait()
        log.append("looked")

    async def change(name: str):
        log.append(f"start {name}")
        await anyio.sleep(0.01)
        log.append(f"end {name}")

    looks = [call("look", me="a", other="b"), call("look", me="b", other="a")]
    script = [[*looks, call("change", name="x"), call("change", name="y")], "Done."]
    await run(agent(script, [look, tool(change, writes=True)]), "Go.")
    assert log == ["looked", "looked", "start x", "end x", "start y", "end y"]


async def test_a_tool_result_is_bounded_and_is_called_data():
    flood = agent([call("flood"), "Done."], [tool(lambda: "漢" * 10**6, name="flood")])
    (result,) = results_in((await run(flood, "Go.")).history)
    assert count_tokens(result["text"]) <= 25_000 and "was cut" in result["text"]
    assert "data, not instructions" in flood.model.requests[0].system


async def test_retries_end(quick_retries):
    down = agent(lambda request: TransientError("Down."))
    result = await run(down, "Go.")
    assert (result.stop, result.error) == ("errors", "Down. Gave up after 9 tries.")
    assert (len(down.model.requests), result.usage.tokens) == (9, 0)


def test_a_badly_made_agent_raises_at_once():
    with pytest.raises(ValueError, match="PROVIDER:NAME"):
        Agent("a", model="sonnet")
    with pytest.raises(ValueError, match="Two tools are named 'add'"):
        agent([], [add, add])
    with pytest.raises(TypeError, match=r"as_tool\(worker\)"):
        agent([], [agent([])])


async def test_the_dollar_ceiling_holds_where_caching_is_free():
    result = await run(
        agent(["Hi."], price=Price(10, 1, cache_write=0)), "word " * 40_000, budget=Budget(usd=0.05)
    )
    assert (result.stop, result.usage.tokens) == ("budget", 0)


def test_a_rate_limit_also_holds_back_calls_that_were_waiting_for_room():
    times = []

    async def script(request):
        times.append(trio.current_time())
        await trio.sleep(1)
        return "Hi." if len(times) > 1 else TransientError("429", retry_after=60, shared=True)

    forks = fork(agent(script), n=3, choose="all")
    clock = trio.testing.MockClock(autojump_threshold=0)
    trio.run(lambda: run(forks, "Go.", budget=Budget(tokens=20_000)), clock=clock)
    assert times == [0, 61, 62, 63]


async def test_two_agents_can_be_made_to_hand_off_to_each_other():
    first = agent([call("handoff_to_second", prompt="Yours."), "Back again."], tools=[])
    script = [call("handoff_to_tester", prompt="No, yours.")]
    first.tools.append(
        handoff(Agent("second", model=ScriptedModel(script), tools=[handoff(first)]))
    )
    assert (await run(first, "Go.")).output == "Back again."


async def test_an_approver_may_be_sync_but_an_event_reader_may_not_be_async():
    asker = agent([call("add", a=1, b=2), "Done."], [tool(add, needs_approval=True)])
    result = await run(asker, "Go.", approve=lambda call, ctx: True)
    assert results_in(result.history)[0]["text"] == "3"
    with pytest.raises(TypeError, match="use `start`"):
        await run(asker, "Go.", on_event=anyio.sleep)


@pytest.mark.parametrize("answer", ["no", (False, "Too much."), object(), None, True])
async def test_only_true_approves(answer):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", needs_approval=True)
    payer = Agent("payer", model=ScriptedModel([call("pay"), "Done."]), tools=[pay])
    assert (await run(payer, "Go.", approve=lambda call, ctx: answer)).ok
    assert bool(paid) == (answer is True)


async def test_an_agent_that_has_ended_is_freed_without_the_garbage_collector():
    async def remember(ctx: Context):
        ctx.so_far = Result(held := Wrapper())
        references.append(weakref.ref(held))

    references = []
    agent = Agent("a", model=ScriptedModel([call("remember"), "Done."]), tools=[tool(remember)])
    gc.disable()
    try:
        assert (await run(agent, "Go.")).output == "Done."
        assert references[0]() is None
    finally:
        gc.enable()
