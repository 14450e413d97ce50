"""`pr`, with the real `gh` and a real remote."""

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import by_task
from tests.support.fleet import bare_repository
from tests.support.repos import Repo

TASKS = {"a": "touch a", "b": {"command": "touch b", "needs": "a"}, "c": "touch c"}
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


def test_it_opens_a_pull_request_with_the_verdict_and_later_updates_it(cli, github, anthropic):
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Make a."}])
    anthropic.script = by_task(
        planner=[plan, "Done."], a=[use("write", path="a", content=""), "OK."]
    )
    run = cli("run", "Make a file", "--json").json
    assert github.remote.refs("refs") == ["refs/heads/main"]

    assert "/pull/1" in cli("pr", "--draft").out
    (pull,) = github.pulls
    assert (pull["title"], pull["baseRefName"], pull["draft"]) == ("Make a file", "main", True)
    assert "**The goal is met.**" in pull["body"] and "The branch is unchecked" in pull["body"]
    assert github.remote.git("rev-parse", run["branch"]) == run["head"]

    cli("add", "--task", "more", "--command", "touch more"), cli("resume")
    (made,) = cli("pr", "--json").json["pull_requests"]
    assert made["tasks"] == ["a", "more"] and "`more`" in github.pulls[-1]["body"]
    assert (len(github.pulls), github.remote.git("rev-parse", "main")) == (1, run["base"])


def test_it_replaces_its_own_commits_but_never_those_of_others(cli, repo, github):
    branch = cli.run(TASKS, check="true").json["branch"]
    cli("pr")
    assert cli("pr", "--without", "a").code == 0
    assert github.remote.files(branch) == ["README.md", "c"]
    assert "## Left out" in github.pulls[0]["body"]

    cli("pr")
    repo.git("switch", "-qc", "colleague", branch)
    theirs = repo.commit({"theirs": ""})
    repo.git("push", "-q", "origin", f"colleague:{branch}"), repo.git("switch", "-q", "main")
    refused = cli("pr")
    assert (refused.code, github.remote.git("rev-parse", branch)) == (2, theirs)
    assert f"--from origin/{branch}" in refused.err
    cli("sync", "--from", f"origin/{branch}"), cli("resume")
    assert cli("pr").code == 0 and "theirs" in github.remote.files(branch)


def test_what_accept_left_out_is_not_pushed(cli, github):
    branch = cli.run(TASKS).json["branch"]
    cli("accept", "--without", "a")
    assert cli("pr").code == 0 and github.remote.files(branch) == ["README.md", "c"]


def test_a_task_that_is_dropped_after_its_pull_request_merged_is_taken_out(cli, repo, github):
    branch = cli.run(TASKS).json["branch"]
    repo.git("merge", "--no-ff", "-m", "Merge", branch), repo.git("push", "-q", "origin", "main")
    cli("drop", "--task", "c"), cli("resume")
    assert cli("pr").code == 0 and github.pulls[-1]["title"] == "Drop c"
    repo.git("merge", "-m", "Merge", f"origin/{branch}")
    assert repo.files("main") == ["README.md", "a", "b"]


def test_per_task_stacks_them_by_their_needs(cli, github):
    branch = cli.run({"a": "touch a", "c": "touch c"}).json["branch"]
    cli("add", "--task", "b", "--command", "touch b", "--needs", "a")
    cli("add", "--task", "d", "--command", "touch d", "--needs", "b", "--needs", "c")
    cli("resume")
    assert cli("pr", "--per-task").code == 0
    tips = github.remote.git("for-each-ref")
    bases = {pull["headRefName"][-1]: pull["baseRefName"] for pull in github.pulls}
    assert bases == {"a": "main", "b": f"{branch}-a", "c": "main", "d": f"{branch}-b"}
    assert github.remote.files(f"{branch}-c") == ["README.md", "c"]
    assert github.remote.files(f"{branch}-d") == ["README.md", "a", "b", "c", "d"]
    assert cli("pr", "--per-task").code == 0
    assert (len(github.pulls), github.remote.git("for-each-ref")) == (4, tips)


def test_a_secret_in_any_commit_is_refused_until_its_task_is_dropped(cli, github):
    tasks = {"leak": f"echo {TOKEN} > key", "hide": {"command": "rm key", "needs": "leak"}}
    branch = cli.run(tasks | {"c": "touch c"}).json["branch"]
    refused = cli("pr")
    assert (refused.code, github.remote.refs("refs")) == (2, ["refs/heads/main"])
    assert "secret, in key:1" in refused.err and TOKEN not in refused.err

    cli("drop", "--task", "leak"), cli("resume")
    assert cli("pr").code == 0
    assert TOKEN not in github.remote.git("log", "-p", branch) + github.pulls[0]["body"]


def test_what_fails_the_check_without_a_task_is_not_pushed(cli, github):
    cli.run({"a": "touch a", "b": "touch b"}, jobs=1, check="test -e a -o ! -e b")
    assert cli("pr", "--without", "a").code == 1
    assert github.remote.refs("refs") == ["refs/heads/main"]


@pytest.mark.parametrize("remotes", [[], ["fork"]])
def test_with_neither_program_it_pushes_and_says_what_to_do(
    cli, repo, tmp_path, monkeypatch, remotes
):
    monkeypatch.setattr("braidwork.workspaces.forge.Forge.program", None)
    remote = Repo(bare_repository(tmp_path / "fork.git"))
    for name in remotes:
        repo.git("remote", "add", name, remote.path)
    branch = cli.run({"a": "touch a"}).json["branch"]
    ran = cli("pr")
    assert remote.refs("refs") == [f"refs/heads/{branch}" for _ in remotes]
    assert (
        "Open a pull request from it into main" in ran.out if remotes else "remote add" in ran.err
    )
