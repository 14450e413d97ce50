import itertools
import json

import anyio
import pytest

from braidwork import Agent, Result, Usage, as_tool, fork, handoff, run, worktree
from braidwork.core.events import SpanEnded
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel, call
from tests.support.repos import Repo
from tests.support.workers import Function, every_call_is_answered, results_in

pytestmark = pytest.mark.anyio
HANG = object()


def copies(*endings):
    """Each copy ends in the next of these ways, once all have written a file if they can."""
    numbers, all_began = itertools.count(), anyio.Event()

    async def work(task, ctx):
        number = next(numbers)
        if ctx.workspace:
            assert not list(ctx.workspace.root.glob("*.txt"))
            (ctx.workspace.root / f"{number}.txt").write_text("work")
        if number == len(endings) - 1:
            all_began.set()
        await all_began.wait()
        ending = endings[number]
        if ending is HANG:
            await anyio.sleep_forever()
        if isinstance(ending, Exception):
            raise ending
        await anyio.wait_all_tasks_blocked()  # so that the crashes come first
        ctx.charge(ending.usage)
        return ending

    return Function(work, "copy")


def longest(results):
    return max(results, key=lambda result: len(result.output))


async def test_the_first_success_cancels_the_rest_and_a_crash_does_not():
    events = []
    worker = fork(copies(HANG, Result("won"), KeyError("boom")), n=3)
    result = await run(worker, "Go.", on_event=events.append)
    stops = [event.stop for event in events if isinstance(event, SpanEnded)]
    assert (result.output, result.last_worker) == ("won", worker)
    assert sorted(stops) == ["done", "done", "failed", "interrupted"]


async def test_a_function_chooses_and_every_copy_is_paid_for():
    endings = [Result(text, usage=Usage(10, 0)) for text in ("a", "ccc", "bb")]
    result = await run(fork(copies(*endings), n=3, choose=longest), "Go.")
    assert (result.output, result.usage.tokens) == ("ccc", 30)


async def test_a_judge_chooses_among_the_successes_and_mends_an_unclear_answer():
    def verdict(request):
        question = text_of(request.messages[0])
        if "You answered" not in question:
            return "Both 1 and 2 are good."
        answers = json.loads(question.split("<input>")[1].split("</input>")[0])
        assert sorted(answers.values()) == ["bad", "good"]
        return f"On reflection:\n**{max(answers, key=answers.get)}**"

    judge = Agent("judge", model=ScriptedModel(verdict))
    worker = copies(Result("bad"), KeyError(), Result("good"))
    result = await run(fork(worker, n=3, choose=judge), "Go.")
    assert (result.stop, result.output, result.usage.turns) == ("done", "good", 2)


async def test_a_choice_that_fails_says_so_and_keeps_the_work():
    result = await run(fork(copies(Result("a"), Result("a")), choose=lambda results: 0), "Go.")
    assert (result.stop, result.output) == ("failed", "a")
    assert "choose must return one of the results" in result.error


async def test_when_none_succeeds_the_result_has_the_causes_and_a_block_prevails():
    worker = copies(KeyError("boom"), Result("half", "blocked", "No key."), KeyError("boom"))
    result = await run(fork(worker, n=3, choose=longest), "Go.")
    assert (result.stop, result.output) == ("blocked", "half")
    assert result.error == "No copy of 3 succeeded. No key. | KeyError: 'boom'"


async def test_a_model_calls_it_from_its_conversation_and_reads_all_the_results():
    child = Agent("ideas", model=ScriptedModel(["Same."] * 2))
    tool = as_tool(fork(child, choose="all"), history=True)
    script = [call("ideas", prompt="Think."), "Done."]
    result = await run(Agent("lead", model=ScriptedModel(script), tools=[tool]), "Name it.")

    one, other = (request.messages for request in child.model.requests)
    assert one == other and text_of(one[0]) == "Name it." and every_call_is_answered(one)
    expected = [{"output": "Same.", "stop": "done", "error": None}] * 2
    assert json.loads(results_in(result.history)[0]["text"]) == expected


async def test_a_conversation_stays_with_whoever_the_chosen_copy_handed_it_to():
    legal = Agent("legal", model=ScriptedModel(lambda request: "Void."))
    model = ScriptedModel(lambda request: call("handoff_to_legal", prompt="Go."))
    result = await run(fork(Agent("lead", model=model, tools=[handoff(legal)])), "Go.")
    assert (result.output, result.last_worker) == ("Void.", legal)


async def test_in_a_workspace_only_the_winner_lands_and_the_losers_are_kept(tmp_path):
    repo = Repo.make(tmp_path)
    racing = fork(copies(HANG, Result("won"), KeyError("boom")), n=3)
    result = await run(worktree(racing, repo=repo.path), "Go.")

    assert repo.files(result.output.branch) == ["1.txt", "README.md"]
    kept = {file for ref in repo.refs("refs/braidwork-attempts") for file in repo.files(ref)}
    assert {"0.txt", "2.txt"} <= kept


async def test_in_a_workspace_a_failed_fork_leaves_the_furthest_work_at_the_ref(tmp_path):
    repo = Repo.make(tmp_path)
    worker = copies(KeyError("boom"), Result("half", "max_turns", "Tired.", Usage(9, 9)))
    result = await run(worktree(fork(worker), repo=repo.path), "Go.")
    assert result.stop == "failed" and "Tired." in result.error
    assert repo.files(result.output.refs["task"]) == ["1.txt", "README.md"]


def test_misuse_raises():
    with pytest.raises(ValueError, match="1 or more"):
        fork(Function(None), n=0)
    with pytest.raises(TypeError, match="choose must be"):
        fork(Function(None), choose="best")
