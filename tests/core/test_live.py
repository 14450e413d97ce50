import anyio
import pytest

from braidwork import Agent, Result, as_tool, events, fork, handoff, run, start, tool
from braidwork.core.live import MAX_UNREAD
from braidwork.testing import ScriptedModel, call
from tests.support.workers import Function, every_call_is_answered, results_in

pytestmark = pytest.mark.anyio


async def hang():
    await anyio.sleep_forever()


async def pay(amount: int) -> str:
    return f"Paid {amount}."


def agent(script, *tools, name="tester"):
    return Agent(name, model=ScriptedModel(script), tools=tools)


def hanging():
    return agent(lambda request: ["So far.", call("hang")], hang)


def payer():
    script = [[call("pay", amount=1), call("pay", amount=99)], "Done."]
    return agent(script, tool(pay, needs_approval=True))


async def until(live, kind):
    async for event in live:
        if isinstance(event, kind):
            return event
    raise AssertionError(f"no {kind}")


async def test_the_reader_gets_what_on_event_gets_and_then_the_result():
    called = []
    async with start(agent(["Hi."]), "Go.", on_event=called.append) as live:
        read = [event async for event in live]
    assert read == called and read[-1].type == "span_ended"
    assert (await live.result()).output == "Hi."


async def test_text_follows_a_handoff_and_leaves_out_children():
    child, legal = agent(["Aside."], name="child"), agent([["It is ", "void."]], name="legal")
    script = [call("child", prompt="Go."), ["Wait. ", call("handoff_to_legal", prompt="Go.")]]
    async with start(agent(script, as_tool(child), handoff(legal)), "Go.") as live:
        assert [piece async for piece in live.text()] == ["Wait. ", "It is ", "void."]


async def test_the_text_of_a_pattern_is_its_output():
    async with start(fork(agent(lambda request: ["A", "B"])), "Go.") as live:
        assert [piece async for piece in live.text()] == ["AB"]


@pytest.mark.parametrize("pattern", [lambda worker: worker, fork])
async def test_cancelling_gives_an_interrupted_result_with_the_progress(pattern):
    async with start(pattern(hanging()), "Go.") as live:
        await until(live, events.ToolStarted)
        live.cancel()
        result = await live.result()
    assert (result.stop, result.output) == ("interrupted", "So far.")
    assert result.usage.tokens > 0 and every_call_is_answered(result.history)


@pytest.mark.parametrize("pattern", [lambda worker: worker, fork])
async def test_a_turn_that_says_nothing_keeps_the_history_and_repeats_no_old_answer(pattern):
    first = await run(agent(["Old."]), "Go.")
    async with start(pattern(agent([])), "Again.", history=first.history) as live:
        assert [piece async for piece in live.text()] == []
    second = await live.result()
    assert (second.stop, second.output, second.history[:2]) == ("failed", "", first.history)


async def test_leaving_early_cancels_the_run():
    before = len(anyio.get_running_tasks())
    async with start(hanging(), "Go.") as live:
        pass
    assert (await live.result()).stop == "interrupted"
    assert len(anyio.get_running_tasks()) == before


async def test_an_exception_in_the_block_comes_out_as_itself():
    with pytest.raises(KeyError, match="mine"):
        async with start(hanging(), "Go.") as live:
            await until(live, events.ToolStarted)
            raise KeyError("mine")
    assert (await live.result()).stop == "interrupted"


async def test_cancellation_from_outside_passes_through_and_ends_the_span():
    seen = []
    with anyio.CancelScope() as outside:
        async with start(hanging(), "Go.", on_event=seen.append) as live:
            await until(live, events.ToolStarted)
            outside.cancel()
            await live.result()
    assert outside.cancelled_caught and seen[-1].stop == "interrupted"


async def test_an_absent_reader_costs_only_the_oldest_events_and_never_a_question():
    flooded = anyio.Event()

    async def flood(task, ctx):
        async with anyio.create_task_group() as group:
            group.start_soon(ctx.approve, {"id": "1", "name": "pay", "arguments": {}})
            await anyio.wait_all_tasks_blocked()
            for n in range(3 * MAX_UNREAD):
                ctx.emit(events.Notice(ctx.span, str(n)))
            flooded.set()
        return Result("Done.")

    async with start(Function(flood), "Go.") as live:
        await flooded.wait()
        assert live.dropped == 2 * MAX_UNREAD + 1
        live.approve(await anext(live))
        assert (await anext(live)).text == str(2 * MAX_UNREAD)
        assert (await live.result()).output == "Done."


async def test_a_reader_in_another_task_answers_approvals_and_the_model_sees_a_denial():
    async def answer(live):
        async for event in live:
            if isinstance(event, events.ApprovalAsked):
                (live.approve if event.call["arguments"]["amount"] < 10 else live.deny)(event)
                live.approve(event)

    async with start(payer(), "Go.") as live, anyio.create_task_group() as group:
        group.start_soon(answer, live)
        result = await live.result()
    texts = [part["text"] for part in results_in(result.history)]
    assert texts == ["Paid 1.", "The user denied this call, so it was not run."]


async def test_an_approval_that_nobody_reads_or_answers_blocks_the_run():
    async with start(payer(), "Go.") as unread:
        await unread.result()
    async with start(payer(), "Go.", approval_seconds=0.01) as ignored:
        await until(ignored, events.SpanEnded)
    for result in (await unread.result(), await ignored.result()):
        assert result.stop == "blocked" and "nobody answered" in result.error


async def test_misuse_raises_as_itself():
    with pytest.raises(TypeError, match=r"start\(\) takes no budgets"):
        start(hanging(), "Go.", budgets=1)
    with pytest.raises(RuntimeError, match="async with start"):
        await start(hanging(), "Go.").result()
    with pytest.raises(ZeroDivisionError):
        async with start(hanging(), "Go.", on_event=lambda event: 1 / 0) as live:
            await live.result()
