import dataclasses
import typing

import anyio
import pytest

from braidwork import Budget, Handoff, Limits, Result, Task, Usage, UserError, run, run_sync
from braidwork.core.events import Event, SpanEnded, SpanStarted
from tests.support.workers import Function

pytestmark = pytest.mark.anyio


async def echo(task, ctx):
    ctx.charge(Usage(10, 5))
    return Result(task.prompt)


async def crash(task, ctx):
    raise KeyError("boom")


async def hang(task, ctx):
    ctx.remember({"role": "assistant", "parts": [{"type": "text", "text": "so far"}]})
    await anyio.sleep_forever()


async def test_a_child_that_raises_is_a_result_and_its_sibling_finishes():
    async def parent(task, ctx):
        results = {}

        async def start(child):
            results[child] = await ctx.delegate(Function(child), "hi")

        async with anyio.create_task_group() as group:
            group.start_soon(start, crash)
            group.start_soon(start, echo)
        return Result(results)

    result = await run(Function(parent), "go")
    assert (result.output[crash].stop, result.output[crash].error) == ("failed", "KeyError: 'boom'")
    assert result.output[echo].output == "hi"
    assert result.usage.tokens == 15


async def test_an_error_for_the_user_blocks_and_says_how():
    async def locked(task, ctx):
        raise UserError("No key.", hint="Set one.")

    result = await run(Function(locked), "go")
    assert (result.stop, result.error) == ("blocked", "No key. Set one.")


async def test_a_timeout_gives_the_progress_and_ends_every_span_under_it():
    async def parent(task, ctx):
        return await ctx.delegate(Function(hang, "child"), task)

    events = []
    result = await run(Function(parent), "go", budget=Budget(seconds=0.05), on_event=events.append)
    assert result.stop == "timeout"
    outer, inner = (event.span for event in events if isinstance(event, SpanStarted))
    assert (outer.parent_id, inner.parent_id) == (None, outer.span_id)
    ends = [(event.span, event.stop) for event in events if isinstance(event, SpanEnded)]
    assert ends == [(inner, "timeout"), (outer, "timeout")]


async def test_one_child_can_be_interrupted_and_still_gives_its_progress():
    async def parent(task, ctx):
        scope = anyio.CancelScope()
        scope.cancel()
        return Result(await ctx.delegate(Function(hang), task, scope=scope))

    result = await run(Function(parent), "go")
    assert (result.stop, result.output.stop, result.output.output) == (
        "done",
        "interrupted",
        "so far",
    )


@pytest.mark.parametrize(
    ("limits", "error"),
    [(Limits(depth=3), "nested over 3 deep"), (Limits(workers=5), "its 5 workers")],
)
async def test_delegating_in_a_circle_is_stopped(limits, error):
    async def again(task, ctx):
        return await ctx.delegate(Function(again), task)

    result = await run(Function(again), "go", limits=limits)
    assert result.stop == "failed" and error in result.error


async def test_handing_off_in_a_circle_is_stopped_under_one_budget():
    async def pass_on(task, ctx):
        ctx.charge(Usage(1, 0))
        return Result(Handoff(Function(pass_on), task))

    result = await run(Function(pass_on), "go", limits=Limits(hops=3))
    assert (result.stop, result.usage.tokens) == ("failed", 4)
    assert "handed off over 3 times" in result.error


async def test_every_limit_but_dollars_has_a_finite_default():
    async def look(task, ctx):
        return Result(ctx.deadline)

    budget = Budget().with_defaults()
    assert budget.tokens and budget.turns and budget.seconds and budget.usd is None
    assert (await run(Function(look), "go")).output < float("inf")


async def test_misuse_raises():
    with pytest.raises(TypeError, match="is not a worker"):
        await run(echo, "go")
    with pytest.raises(TypeError, match="takes no budgets"):
        await run(Function(echo), "go", budgets=Budget())
    with pytest.raises(ValueError, match="tokens must be above zero"):
        Budget(tokens=0)


def test_run_sync_needs_no_event_loop():
    assert run_sync(Function(echo), Task("hi")).output == "hi"


def test_events_are_frozen_and_have_types_of_their_own():
    kinds = typing.get_args(Event)
    assert len({kind.type for kind in kinds}) == len(kinds)
    with pytest.raises(dataclasses.FrozenInstanceError):
        SpanStarted(None, "go").prompt = "stop"


def test_an_unknown_cost_is_never_zero():
    known, unknown = Usage(1, 1, 0.5), Usage(1, 1)
    assert (Usage() + Usage()).cost_usd is None
    assert (Usage() + known + known).cost_usd == 1.0
    assert (known + unknown).cost_usd is None
