"""What git gained after 2.39: reftable, and hooks that are defined in config."""

import os
import shutil

import pytest

from tests.support.programs import require
from tests.support.repos import Repo
from tests.support.sandboxes import backend  # noqa: F401


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A reftable repository. `.ci/run` installs the newest git as `git-newest`."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(os.path.realpath(require("git-newest")))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    return Repo.make(tmp_path / "project")


def test_sandboxed_tasks_commit_and_are_accepted(cli, repo, backend):  # noqa: F811
    tasks = {id: f"touch {id} && git add {id} && git commit -qm {id}" for id in "abcd"}
    ran = cli.run({**tasks, "leak": "git branch leaked"}, check="git status --short")
    assert ran.statuses == dict.fromkeys(tasks, "merged") | {"leak": "failed"}
    assert cli("accept").code == 0 and set(tasks) < set(repo.files("main"))
    assert repo.git("rev-parse", "--show-ref-format") == "reftable"


def test_in_the_sandbox_a_pop_cannot_take_the_users_stash(cli, repo, backend):  # noqa: F811
    repo.write({"README.md": "private\n"})
    repo.git("stash")
    ran = cli.run({"a": "git stash pop; git branch mine; git rev-parse main > a"})
    assert ran.tasks["a"]["files"] == ["a"] and "sandbox_writable" in ran.tasks["a"]["summary"]
    assert "private" in repo.git("stash", "show", "-p")


def test_a_hook_in_config_does_not_run(cli, repo, tmp_path):
    repo.git("config", "hook.mine.command", f"touch {tmp_path}/ran #")
    for event in ("post-checkout", "post-index-change", "reference-transaction"):
        repo.git("config", "--add", "hook.mine.event", event)
    assert cli.run({"a": "touch a"}, check="true").code == 0 and cli("accept").code == 0
    assert not (tmp_path / "ran").exists()


def test_the_one_git_that_cannot_turn_them_off_is_refused(cli, repo, tmp_path):
    real, git = os.path.realpath(shutil.which("git")), tmp_path / "bin/git"
    git.unlink()
    git.write_text(
        f'#!/bin/sh\n[ "$1" = version ] && exec echo git version 2.54.0\nexec {real} "$@"'
    )
    git.chmod(0o755)
    assert cli("doctor").code == 0
    repo.git("config", "hook.mine.command", "true")
    assert "Install git 2.55" in cli.run({"a": "touch a"}).err


def test_doctor_notices_a_stale_lock(cli, repo):
    repo.ref_lock("refs/heads/main").touch()
    os.utime(repo.ref_lock("refs/heads/main"), (0, 0))
    ran = cli("doctor")
    assert ran.code == 1 and "delete reftable/tables.list.lock" in ran.out
