"""What is left when a pattern is stopped from outside, or one of its parts goes astray."""

import asyncio

import anyio
import pytest

from braidwork import Agent, Command, Result, Usage, as_tool, fork, graph, run, start, worktree
from braidwork.core.events import SpanEnded, TaskChanged
from braidwork.testing import ScriptedModel, call
from tests.support.workers import Function, results_in

pytestmark = pytest.mark.anyio


async def cancelled_at(moment, worker):
    async with start(worker, "Go.") as live:
        async for event in live:
            if moment(event):
                live.cancel()
    return await live.result()


def ends(name):
    return lambda event: isinstance(event, SpanEnded) and event.span.worker == name


async def chatter(task, ctx):
    await ctx.delegate(Agent("aside", model=ScriptedModel(["Hmm."])), task)
    await anyio.sleep_forever()


async def answer(task, ctx):
    return Result({"answer": 42})


@pytest.mark.parametrize(
    "pattern",
    [
        fork(Function(answer), choose=Function(chatter)),
        graph({"writer": Function(answer), "critic": Function(chatter)}, {"writer": "critic"}),
    ],
    ids=["fork", "graph"],
)
async def test_finished_work_is_the_progress_and_not_a_later_steps_chatter(pattern):
    result = await cancelled_at(ends("aside"), pattern)
    assert (result.stop, result.output) == ("interrupted", {"answer": 42})


async def test_a_worktree_that_is_stopped_still_says_what_landed(repo):
    tasks = {"quick": "touch quick", "slow": "touch slow; sleep 1000"}
    pattern = worktree(Command(), tasks, repo=repo.path, check="sleep 0.5")
    merged = (await cancelled_at(lambda event: isinstance(event, TaskChanged), pattern)).output
    assert [landing.status for landing in merged.landings.values()] == ["merged", "stopped"]
    assert merged.head == repo.git("rev-parse", merged.branch) != merged.base
    assert "slow" in repo.files(merged.refs["slow"])


async def test_in_a_graph_a_worktree_does_the_task_and_not_an_earlier_output(repo):
    advisor = Agent("advisor", model=ScriptedModel(["touch advice"]))
    steps = graph([advisor, worktree(Command(), repo=repo.path)], {"advisor": "worktree"})
    assert repo.files((await run(steps, "touch wanted")).output.branch) == ["README.md", "wanted"]


async def test_a_cancel_scope_around_start_keeps_usage():
    async def spend(task, ctx):
        ctx.charge(Usage(7, 0))
        outer.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as outer:
        async with start(Function(spend), "Go.") as live:
            await anyio.sleep_forever()
    result = await live.result()
    assert (result.stop, result.usage.tokens) == ("interrupted", 7)


async def test_forking_for_all_keeps_the_conversation():
    chat = Agent("chat", model=ScriptedModel(lambda request: "Hi."))
    first = await run(chat, "One.")
    result = await run(fork(chat, choose="all"), "Two.", history=first.history)
    assert result.history[:2] == first.history and len(result.history) == 4


async def test_a_child_given_the_history_is_not_told_that_its_call_failed():
    child = Agent("child", model=ScriptedModel(["Done."]))
    script = [call("child", prompt="Help."), "Thanks."]
    await run(
        Agent("lead", model=ScriptedModel(script), tools=[as_tool(child, history=True)]), "Go."
    )
    assert [one["is_error"] for one in results_in(child.model.requests[0].messages)] == [False]


def test_on_asyncio_awaiting_a_cancelled_task_is_that_workers_own_failure():
    copies = iter([True, False])

    async def astray():
        (other := asyncio.ensure_future(asyncio.sleep(1))).cancel()
        await other

    async def copy(task, ctx):
        await (astray() if next(copies) else asyncio.sleep(0.01))
        return Result("fine")

    assert asyncio.run(run(fork(Function(copy)), "Go.")).output == "fine"
    agent = Agent("a", model=ScriptedModel([call("astray"), "Recovered."]), tools=[astray])
    assert asyncio.run(run(agent, "Go.")).output == "Recovered."
