"""`clean` and `discard` never delete the last ref to work that is on no branch of the user's."""

import pytest

TASKS = {"a": "touch a", "b": {"command": "touch b", "needs": "a"}}
ACCEPTS = pytest.mark.parametrize("flags", [[], ["--squash"]], ids=str)


def kept(cli):
    """Why `clean` keeps the only run, or None if it removes it."""
    return next(iter(cli("clean", "--json").json["kept"].values()), None)


@ACCEPTS
@pytest.mark.parametrize("by_hand", [False, True], ids=["reset", "reset and committed on"])
def test_a_task_that_was_reset_off_the_branch_is_kept(cli, repo, flags, by_hand):
    ran = cli.run(TASKS)
    branch = ran.json["branch"]
    repo.git("switch", "-qC", branch, f"{branch}^")
    if by_hand:
        repo.commit({"mine": ""})
    repo.git("switch", "-q", "main")
    assert cli("accept", *flags).code == 0
    assert kept(cli) and "b" in repo.files(ran.tasks["b"]["ref"])


def test_a_branch_that_was_reset_to_its_base_is_kept(cli, repo):
    ran = cli.run(TASKS)
    repo.git("branch", "-f", ran.json["branch"], "main")
    assert kept(cli) and "b" in repo.files(ran.tasks["b"]["ref"])


@ACCEPTS
def test_a_target_that_lost_some_of_the_work_keeps_the_run(cli, repo, flags):
    first = cli.run(TASKS).tasks["a"]["commit"]
    cli("accept", *flags)
    repo.git("branch", "copy")
    repo.git("reset", "-q", "--hard", first)
    repo.git("branch", "-m", "copy", "braidwork/copy")  # only the user's own branches count
    assert "not been accepted" in kept(cli)
    repo.git("branch", "-m", "braidwork/copy", "copy")
    assert kept(cli) is None


def test_an_accept_into_a_detached_head_keeps_the_run(cli, repo):
    repo.git("switch", "-q", "--detach")
    cli.run(TASKS)
    assert cli("accept").code == 0 and "not been accepted" in kept(cli)


def test_a_left_out_branch_is_kept(cli, repo):
    repo.branch("a", {"a": ""})
    repo.branch("b", {"b": ""})
    cli("merge", "a", "b")
    cli("accept", "--without", "b")
    repo.git("branch", "-D", "a", "b")
    assert "unmerged work of b;" in kept(cli)


@pytest.mark.parametrize("twice", [False, True], ids=["discarded once", "discarded twice"])
def test_a_discarded_commit_outlasts_a_new_branch_of_that_name(cli, repo, twice):
    run = cli.run(TASKS).json
    repo.git("switch", "-q", run["branch"])
    mine = repo.commit({"mine": ""})
    repo.git("switch", "-q", "main")
    cli("discard")
    repo.git("branch", run["branch"], run["head"])
    assert cli("accept", run["run"]).code == 0
    if twice:
        assert cli("discard", run["run"]).code == 0
    assert "on no branch" in kept(cli) and repo.git("for-each-ref", "--contains", mine)
    cli("clean", "--force")
    assert repo.refs("refs") == ["refs/heads/main"]
