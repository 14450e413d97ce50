"""Runs that start from uncommitted work, or in a repository with no commits."""

import pytest

from tests.support.repos import Repo

TASK = {"a": "cat new README.md > both; echo run >> new"}


def status(repo):
    return repo.git("status", "--short"), repo.git("diff", "HEAD"), repo.git("diff", "--cached")


@pytest.fixture
def started(cli, repo):
    """A run from a staged edit, a deletion and a new file."""
    repo.commit({"gone": "", "other": "", ".gitignore": "secret\n"})
    repo.write({"README.md": "edited\n", "gone": None, "new": "new\n", "secret": ""})
    repo.git("add", "README.md")
    before = status(repo)
    ran = cli.run(TASK, "--include-uncommitted", check="test -e README.md")
    assert (ran.code, status(repo)) == (0, before)
    assert "README.md, gone, new. `accept` commits them" in ran.err
    return ran.json


def test_accept_commits_that_work_and_leaves_later_edits(cli, repo, started):
    repo.write({"new": "new\nlater\n"})
    assert "The run changes new" in cli("accept").err
    repo.write({"new": "new\n", "README.md": "edited\nlater\n", "other": "later\n"})
    assert cli("accept", "--json").json["committed"] == ["README.md", "gone", "new"]
    assert repo.git("rev-parse", "main") == started["head"]
    assert repo.files("main") == [".gitignore", "README.md", "both", "new", "other"]
    assert repo.git("status", "--short") == " M README.md\n M other"
    assert (repo.path / "new").read_text() == "new\nrun\n"


def test_accept_follows_what_became_of_that_work(cli, repo, started):
    repo.git("commit", "-qm", "Mine")
    repo.git("restore", "gone")
    done = cli("accept", "--json").json
    assert done["committed"] == ["new"] and done["checked_again"]
    assert "changes to gone" in done["warnings"][0]
    assert "gone" in repo.files("main") and repo.git("status", "--short") == ""
    assert repo.git("log", "-1", "--format=%s", "main~2") == "Mine"


def test_a_failed_accept_leaves_that_work_as_it_was(cli, repo, started):
    before = status(repo)
    (lock := repo.ref_lock("refs/heads/main")).touch()
    assert "Nothing was changed" in cli("accept").err
    assert status(repo) == before and (repo.path / "new").read_text() == "new\n"
    lock.unlink()
    assert cli("accept", "--squash").code == 0 and repo.git("status", "--short") == ""
    assert (repo.read("main~", "new"), repo.read("main", "new")) == ("new", "new\nrun")


def test_accept_loses_nothing_staged_and_commits_nothing_discarded(cli, repo):
    repo.commit({"env": "a\n", "half": "a\n"})
    repo.write({"half": "a\nstaged\n"})
    repo.git("add", "half")
    repo.write({"env": "a\npassword\n", "half": "a\nrest\n"})
    assert cli.run({"a": "echo run >> half"}, "--include-uncommitted").code == 0
    repo.write({"env": "a\nunrelated\n"})
    assert "staged a version of half" in cli("accept").err
    repo.git("commit", "-qm", "Mine")
    done = cli("accept", "--json").json
    assert done["committed"] == ["half"] and "changes to env" in done["warnings"][0]
    assert (repo.read("main", "env"), repo.read("main", "half")) == ("a", "a\nrest\nrun")
    assert repo.git("status", "--short") == " M env"


def test_settings_and_new_guides_are_not_called_unseen(cli, repo):
    repo.commit({"AGENTS.md": "Old."})
    repo.write({"AGENTS.md": "New.", "CLAUDE.local.md": "Mine.", "braidwork.toml": ""})
    assert "uncommitted changes to AGENTS.md. " in cli.run({"a": "true"}).err


def test_a_new_projects_failing_check_shows_its_output(cli, tmp_path):
    new = Repo.empty(tmp_path / "new")
    ran = cli.run({"a": "echo 'No such name.' > a"}, "-C", new.path, check="cat a; false")
    assert ran.code == 1 and "No such name." in ran.json["warnings"][0]
    assert "allow_red_base is on" in ran.err
    assert "although the check fails" in cli("status", "-C", new.path).out
    assert "fails on what is accepted" in cli("accept", "-C", new.path).err


def test_init_says_how_to_start_a_new_project(cli, tmp_path):
    refused = cli("init", "-C", Repo.empty(tmp_path / "new").path)
    assert refused.code == 2 and "`braidwork run` needs no settings" in refused.err


def test_pr_pushes_only_what_the_user_has_committed(cli, repo, github):
    repo.write({"notes": "private\n", "needed": ""})
    cli.run({"a": "touch a"}, "--include-uncommitted", check="test ! -e a -o -e needed")
    refused = cli("pr")
    assert refused.code == 1 and "commit them and run `pr` again" in refused.err
    repo.git("add", "needed")
    repo.git("commit", "-qm", "Mine")
    ran = cli("pr", "--json")
    (branch,) = (remote := Repo(repo.path.with_name("origin.git"))).refs("refs/heads/braidwork")
    assert remote.files(branch) == ["README.md", "a", "needed"] and "notes" in ran.err
    assert remote.git("log", "--format=%s", branch).split("\n") == ["a", "Mine", "Start"]


def test_a_setup_may_fail_until_there_are_files(cli, tmp_path):
    new = Repo.empty(tmp_path / "new")
    ran = cli.run({"a": "touch a"}, "-C", new.path, setup="cp a built", check="test -e built")
    assert (ran.code, ran.json["check"]) == (0, "passed")
    new.git("branch", "-M", "trunk")
    assert "that branch is gone" in cli("accept", "-C", new.path).err


@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_new_repository_can_accept(cli, tmp_path, meanwhile):
    new = Repo.empty(tmp_path / "new")
    new.write({"spec": "spec\n"})
    assert "no commit yet" in cli("merge", "-C", new.path).err
    ran = cli.run({"a": "cp spec a"}, "--include-uncommitted", "-C", new.path, check="test -e a")
    assert ran.code == 0 and new.refs("refs/heads/main") == []
    assert "would have no base" in cli("pr", "-C", new.path).err
    if meanwhile:
        new.commit({"mine": ""})
    assert cli("accept", "-C", new.path).code == 0
    assert new.files("main") == ["a", *["mine"] * meanwhile, "spec"]
    assert new.git("status", "--short") == ""
    assert cli("status", "--json", "-C", new.path).json["accepted"]
