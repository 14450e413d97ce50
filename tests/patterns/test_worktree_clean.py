"""`clean` removes the branch and refs that `worktree()` leaves, once their work is merged."""

import shutil

import pytest

from braidwork import Command, Result, fork, run, run_sync, worktree
from braidwork.orchestrator.clean import RUNNING, clean
from braidwork.workspaces.repository import Repository


def leave(repo, tasks, worker=None):
    """Run the pattern, and return its branch and its id."""
    branch = run_sync(worktree(worker or Command(), tasks, repo=repo.path), "Go.").output.branch
    return branch, branch.removeprefix("braidwork/")


@pytest.mark.parametrize("then", ["nothing", "delete the branch", "delete the locks"])
def test_refs_stay_until_they_are_merged(cli, repo, then):
    branch, id = leave(repo, {"a": "touch a", "b/c d": "touch b"}, fork(Command()))
    if then == "delete the locks":  # earlier releases made none
        shutil.rmtree(repo.path / ".git/braidwork/worktree-locks")
    repo.git("branch", "braidwork/mine")
    for flags in ([], ["--force"], [id]):
        assert f"clean {id} --force" in cli("clean", *flags, "--json").json["kept"][id]

    repo.git("merge", "-q", "--no-ff", "-m", "Merge", branch)
    if then == "delete the branch":
        repo.git("branch", "-d", branch)
    assert cli("clean", "--json").json["runs"] == [id]
    assert repo.refs("refs") == ["refs/heads/braidwork/mine", "refs/heads/main"]


def test_a_task_that_did_not_land_needs_force(cli, repo):
    branch, id = leave(repo, {"a": "touch a", "b": "touch b; exit 1"})
    other, _ = leave(repo, {"b": "touch c"})
    repo.git("merge", "-q", "--no-edit", branch, other)
    assert "More than one" in cli("clean", id[:2], "--force").err
    assert f"refs/braidwork/{id}/b has unmerged" in cli("clean", "--json").json["kept"][id]

    repo.git("switch", "-q", branch)
    assert "checked out" in cli("clean", id, "--force", "--json").json["kept"][id]
    repo.git("switch", "-q", "main")
    assert cli("clean", branch, "--force", "--json").json["runs"] == [id]
    assert repo.refs("refs") == ["refs/heads/main"]


@pytest.mark.anyio
async def test_a_live_one_is_kept_even_with_force(repo):
    class Cleaner:
        name = "cleaner"

        async def run(self, task, ctx):
            (branch,) = repo.refs("refs/heads/braidwork")
            id = branch.rpartition("/")[2]
            return Result(await clean(await Repository.discover(repo.path), id, force=True))

    merged = (await run(worktree(Cleaner(), repo=repo.path), "Go.")).output
    assert list(merged.outputs["task"].kept.values()) == [RUNNING]
    assert repo.refs("refs/heads/braidwork")
