"""Work made elsewhere, through the queue."""

import pytest

from tests.support.anthropic_server import prompt_of, turn_of, use
from tests.support.repos import Repo


def worktree(repo, path, *options):
    repo.git("worktree", "add", "-q", *options, path)
    return Repo(path)


@pytest.mark.parametrize(
    ("line", "status"), [("<" * 32 + " ours", "conflict"), ("<" * 32, "merged")]
)
def test_longer_conflict_markers_do_not_land_but_a_ruled_line_does(cli, repo, line, status):
    repo.branch("a", {"notes": f"{line}\n"})
    assert cli("merge", "a", "--json").statuses == {"a": status}


def test_branches_and_worktrees_land_with_their_commits_and_loose_work(cli, repo, tmp_path):
    repo.commit({".gitignore": "*.log\n"})
    repo.git("switch", "-qc", "feat/one")
    repo.write({"one": "1"})
    repo.git("add", "one")
    repo.git("commit", "-qm", "Add one", "--author", "Other Author <other@example.com>")
    repo.git("switch", "-q", "main")
    there = worktree(repo, tmp_path / "my tree", "--detach")
    there.commit({"two": "2"}, "Add two")
    there.write({"two": "22", "staged": "s", "loose": "l", "x.log": ""})
    there.git("add", "staged")
    before = there.git("status", "--short"), there.git("rev-parse", "HEAD")

    listed = cli("merge", "feat/one", "../my tree", "--dry-run")
    assert "loose (not committed)" in listed.out and "x.log" not in listed.out
    assert repo.refs("refs/braidwork") == []
    ran = cli("merge", "feat/one", "../my tree", "--check", "true", "--json")

    assert (ran.code, ran.statuses) == (0, {"feat/one": "merged", "../my tree": "merged"})
    head = ran.json["head"]
    assert repo.files(head) == [".gitignore", "README.md", "loose", "one", "staged", "two"]
    assert "Other Author: Add one" in repo.git("log", "--format=%an: %s", head)
    assert repo.read(ran.tasks["../my tree"]["ref"], "two") == "22"
    assert (there.git("status", "--short"), there.git("rev-parse", "HEAD")) == before


def test_with_no_names_it_takes_every_worktree_that_has_work(cli, repo, tmp_path):
    worktree(repo, tmp_path / "idle")
    worktree(repo, tmp_path / "busy").write({"a": ""})
    worktree(repo, repo.path / "nested/inner").commit({"b": ""})
    repo.write({"mine": ""})
    cli.run({"slot": "touch c"})

    ran = cli("merge", "--json")
    assert ran.statuses == {"busy": "merged", "inner": "merged"}
    assert repo.files(ran.json["head"]) == ["README.md", "a", "b"]


def test_what_is_already_merged_is_empty_even_after_a_squash_and_more_edits(cli, repo):
    repo.branch("plain", {"a": ""})
    repo.branch("squashed", {"README.md": "theirs\n"})
    repo.git("merge", "-q", "plain")
    repo.git("merge", "-q", "--squash", "squashed")
    repo.commit({})
    repo.commit({"README.md": "edited since\n"})
    ran = cli("merge", "plain", "squashed", "--json")
    assert (ran.code, ran.statuses) == (0, {"plain": "empty", "squashed": "empty"})


def test_good_branches_take_one_check_and_a_bad_pair_names_both(cli, repo, tmp_path):
    for name in "abcd":
        repo.branch(name, {name: ""})
    check = f"echo run >> {tmp_path}/checks; ! ls a d"
    assert cli("merge", "a", "b", "c", "--check", check).code == 0
    assert (tmp_path / "checks").read_text() == "run\n"

    ran = cli("merge", "a", "b", "c", "d", "--check", check, "--json")
    assert (ran.code, ran.json["status"], ran.tasks["d"]["against"]) == (1, "partial", ["a"])
    assert "passes alone but not with a" in ran.tasks["d"]["reason"]


def test_the_check_is_proposed(cli, repo):
    repo.commit({"Makefile": "test:\n\ttest ! -e bad\n"})
    repo.branch("bad", {"bad": ""})
    assert cli("merge", "bad", "--json").statuses == {"bad": "check_failed"}


def test_bad_names_are_refused(cli, repo):
    repo.branch("feature", {"a": ""})
    repo.git("switch", "-q", "--orphan", "alien")
    repo.commit({"z": ""})
    repo.git("switch", "-q", "main")
    for arguments, said in {
        ("featur",): "Did you mean 'feature'?",
        ("alien",): "no history in common",
        (): "No other worktree has work",
    }.items():
        ran = cli("merge", *arguments)
        assert ran.code == 2 and said in ran.err


def test_with_a_model_a_coder_repairs_a_conflict_and_history_is_kept(cli, repo, anthropic):
    repo.branch("a", {"README.md": "a\n"})
    theirs = repo.branch("b", {"README.md": "b\n"})
    assert cli("merge", "a", "b", "--json").statuses["b"] == "conflict" and not anthropic.requests

    fix = use("write", path="README.md", content="a\nb\n")
    anthropic.script = lambda body: "Kept both." if turn_of(body) else fix
    ran = cli("merge", "a", "b", "--model", "anthropic:claude-sonnet-5-5", "--json")
    assert ran.statuses == {"a": "merged", "b": "merged"}
    assert repo.read(ran.json["head"], "README.md") == "a\nb"
    assert theirs in repo.git("rev-list", ran.json["head"])
    assert "It conflicts with a in README.md" in prompt_of(anthropic.requests[0])


def test_a_held_branch_can_go_through_the_queue_again(cli, repo, tmp_path):
    repo.branch("a", {"a": ""})
    check = f"test ! -e a || test -e {tmp_path}/service"
    assert cli("merge", "a", "--check", check).code == 1
    (tmp_path / "service").touch()
    assert cli("resume", "--retry-failed", "--json").statuses == {"a": "merged"}


def test_a_binary_conflict_that_the_coder_leaves_alone_is_not_repaired(cli, repo, anthropic):
    repo.branch("x", {"image": "\0x"})
    repo.branch("y", {"image": "\0y", "more": ""})
    y = cli("merge", "x", "y", "--model", "anthropic:claude-sonnet-5-5", "--json").tasks["y"]
    assert y["status"] == "conflict" and "left out the task's change to image" in y["reason"]


@pytest.mark.parametrize("name", ["b", "../wt-b"])
def test_a_held_conflict_can_be_resolved_on_its_own_branch(cli, repo, name, monkeypatch):
    repo.branch("a", {"README.md": "a\n"})
    repo.branch("b", {"README.md": "b\n"})
    repo.git("worktree", "add", "../wt-b", "b")
    branch = cli("merge", "a", name, "--json").json["branch"]
    assert "The branch had\n    a\n  This task wrote\n    b" in cli("review", "--task", name).out

    theirs = Repo(repo.path.with_name("wt-b"))
    theirs.git("merge", "--strategy=ours", "--no-commit", branch)
    theirs.commit({"README.md": "a and b\n"})
    monkeypatch.chdir("/")
    ran = cli("resume", "--retry-failed", "--json", "-C", repo.path)
    assert ran.statuses == {"a": "merged", name: "merged"}
    assert repo.read(branch, "README.md") == "a and b"


def test_a_run_whose_held_work_was_merged_by_hand_is_cleaned(cli, repo):
    ran = cli.run({"a": "echo a > README.md", "b": "echo b > README.md"}, max_repairs=0)
    ref = next(task["ref"] for task in ran.tasks.values() if not task["done"])
    assert cli("accept").code == 0 and cli("clean", "--json").json["runs"] == []
    repo.git("merge", "--strategy=ours", ref)
    assert cli("clean", "--json").json["runs"] == [ran.json["run"]]


def test_a_retry_keeps_to_the_ref_where_a_name_now_means_less_or_other_work(cli, repo, tmp_path):
    for name in ("a", "b", "other"):
        repo.branch(name, {"other": ""} if name == "other" else {"README.md": name})
    worktree(repo, tmp_path / "loose", "-b", "loose").write({"README.md": "not committed"})
    repo.git("fetch", ".", "b")
    held = {"a": "merged", "loose": "conflict", "FETCH_HEAD": "conflict"}
    assert cli("merge", *held, "--json").statuses == held

    repo.git("worktree", "remove", "--force", tmp_path / "loose")
    repo.git("fetch", ".", "other")
    again = cli("resume", "--retry-failed", "--json")
    assert again.statuses == held
    assert repo.read(again.tasks["loose"]["ref"], "README.md") == "not committed"
