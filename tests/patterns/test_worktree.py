import pytest
from pydantic import BaseModel

from braidwork import Agent, Coder, Command, Task, run, worktree
from braidwork.testing import ScriptedModel, call

pytestmark = pytest.mark.anyio


class Counted(BaseModel):
    numbers: list[int]


async def test_says_what_landed_and_what_did_not(repo):
    coder = Coder(Agent("c", model=ScriptedModel([call("write", path="c", content=""), "Wrote."])))
    tasks = {
        "good": "touch good",
        "red": "touch red",
        "crash": "touch half; exit 1",
        "idle": "true",
        "coded": (coder, "Write c."),
    }
    result = await run(worktree(Command(), tasks, repo=repo.path, check="test ! -e red"), "Go.")

    merged = result.output
    assert {id: landing.status for id, landing in merged.landings.items()} == {
        "good": "merged",
        "red": "check_failed",
        "crash": "failed",
        "idle": "empty",
        "coded": "merged",
    }
    assert result.stop == "failed" and "crash: The command exited 1." in result.error
    assert repo.files(merged.branch) == ["README.md", "c", "good"]
    assert "half" in repo.files(merged.refs["crash"]) and "idle" not in merged.refs
    assert merged.summaries["coded"] == "Wrote."
    assert repo.git("status", "--short") == "" and repo.git("rev-parse", "main") == merged.base


async def test_nests_in_itself_and_takes_tasks_as_input(repo):
    inner = worktree(Command(), {"x": "touch x", "y": "touch y"})
    result = await run(worktree(inner, repo=repo.path), Task("Go.", input={"both": "Make both."}))
    assert result.ok and repo.files(result.output.branch) == ["README.md", "x", "y"]


async def test_outside_a_repository_it_says_so(tmp_path):
    result = await run(worktree(Command(), repo=tmp_path), "true")
    assert result.stop == "blocked" and "is not in a git repository" in result.error


async def test_typed_outputs_are_kept_whole(repo):
    numbers = list(range(2_000))
    model = ScriptedModel([call("final_answer", numbers=numbers)])
    agent = Agent("counter", model=model, output_type=Counted)
    merged = (await run(worktree(agent, {"a": "Count."}, repo=repo.path), "Go.")).output
    assert merged.outputs == {"a": Counted(numbers=numbers)}
    assert "1999" not in merged.summaries["a"]
