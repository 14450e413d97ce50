"""`accept` moves the branch that it named, with its checkout, wholly or not at all."""

import os
import resource
import shutil
import signal
import subprocess

import pytest

from tests.support.processes import eventually, is_alive
from tests.support.repos import Repo

# Git writes in the order of the names, so it meets the filtered file when it is half done.
CHANGES = """
echo new > a.txt; echo new > m.dat; echo new > z.txt; rm gone; chmod +x b.sh
mkdir -p added/deep; echo new > added/deep/file; echo new > "$(printf 'c\\nd*')"
rm -r folder; ln -s kept folder; rm file; mkdir file; echo new > file/inner
"""
OLD = (
    "a.txt",
    "b.sh",
    "m.dat",
    "z.txt",
    "gone",
    "folder/one",
    "kept/one",
    "file",
    "mine",
    "staged",
)
MINE = " M mine\nM  staged\n?? untracked"


def contents(repo):
    """Everything in the checkout, with its mode, and the index."""
    found = {"index": repo.git("ls-files", "--stage", "-t")}
    for path in repo.path.rglob("*"):
        if ".git" not in path.parts:
            text = path.read_bytes() if path.is_file() and not path.is_symlink() else None
            found[path] = path.lstat().st_mode, text
    return found


def smudge(repo, command):
    repo.git("config", "filter.big.smudge", command)


@pytest.fixture
def report(cli, repo):
    for name, value in {"clean": "cat", "smudge": "cat", "required": "true"}.items():
        repo.git("config", f"filter.big.{name}", value)
    files = {".gitattributes": "*.dat filter=big\n", ".gitignore": "*.log\n"}
    repo.commit(files | dict.fromkeys(OLD, "old\n"))
    ran = cli.run({"a": CHANGES}).json
    repo.write(dict.fromkeys(("mine", "staged", "untracked", "ignored.log"), "mine\n"))
    repo.git("add", "staged")
    return ran


def finishes(cli, repo, report):
    smudge(repo, "cat")
    ran = cli("accept")
    assert ran.code == 0, ran.err
    assert repo.git("rev-parse", "main") == report["head"]
    assert repo.git("status", "--short") == MINE
    assert (repo.path / "ignored.log").read_text() == "mine\n"
    assert [path.name for path in repo.path.glob(".git/index*")] == ["index"]
    status = cli("status", "--json").json
    assert (status["accepted"], status["reason"]) == (report["head"], "")


def interrupt(cli, repo, number):
    """Send `accept` a signal while git waits for the filter."""
    mark = cli.scratch / "filter"
    smudge(repo, f"echo $$ > {mark}; sleep 300")
    process = cli.spawn("accept")
    pid = int(eventually(lambda: mark.exists() and mark.read_text()))
    assert (repo.path / "a.txt").read_text() == "new\n"
    process.send_signal(number)
    ran = cli.finish(process)
    eventually(lambda: not is_alive(pid))
    smudge(repo, "cat")
    return ran


@pytest.mark.parametrize("command", ["false", "kill -9 $PPID"], ids=["fails", "kills git"])
@pytest.mark.parametrize("links", [True, False], ids=["hard links", "copies"])
def test_a_failing_filter_changes_nothing(cli, repo, report, command, links, monkeypatch):
    def refuse(*args, **options):
        raise OSError("Invalid cross-device link")

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    before = contents(repo)
    smudge(repo, command)
    ran = cli("accept")
    assert ran.code == 2 and "Nothing was changed" in ran.err
    assert (contents(repo), repo.git("rev-parse", "main")) == (before, report["base"])
    assert cli("status", "--json").json["accepted"] is None
    finishes(cli, repo, report)


def test_a_file_that_does_not_fit_changes_nothing(cli, repo):
    repo.commit({"big": "old\n"})
    head = cli.run({"a": "echo new > README.md; seq 500000 > big; touch z"}).json["head"]
    before = contents(repo)
    limit = resource.RLIMIT_FSIZE, (300_000, 300_000)
    ran = cli.finish(cli.spawn("accept", preexec_fn=lambda: resource.setrlimit(*limit)))
    assert ran.code == 2 and "Nothing was changed" in ran.err and contents(repo) == before
    assert cli("accept").code == 0
    assert (repo.git("rev-parse", "main"), repo.git("status", "--short")) == (head, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda one: one.name)
def test_a_signal_changes_nothing(cli, repo, report, number):
    before = contents(repo)
    ran = interrupt(cli, repo, number)
    assert ran.code == 130 and "Nothing was accepted" in ran.err and contents(repo) == before
    finishes(cli, repo, report)


@pytest.mark.parametrize("meanwhile", ["nothing", "unlock and stage", "move the repository"])
def test_after_a_kill_a_second_accept_finishes(cli, repo, report, meanwhile, monkeypatch):
    interrupt(cli, repo, signal.SIGKILL)
    assert "An accept was interrupted" in cli("status").out
    assert cli("clean", "--force", "--json").json["runs"] == []
    if meanwhile == "unlock and stage":
        (repo.path / ".git/index.lock").unlink()
        repo.git("add", "a.txt", "added", "gone")
    elif meanwhile == "move the repository":
        repo = Repo(repo.path.rename(repo.path.with_name("moved")))
        monkeypatch.chdir(repo.path)
    finishes(cli, repo, report)


def test_after_a_kill_discard_restores_the_checkout(cli, repo, report):
    before = contents(repo)
    interrupt(cli, repo, signal.SIGKILL)
    assert cli("discard").code == 0 and contents(repo) == before
    assert not (repo.path / ".git/index.lock").exists()


@pytest.mark.parametrize("name", ["a.txt", "m.dat", "z.txt", "gone", "added/deep/file"])
def test_what_the_user_writes_after_a_kill_is_kept(cli, repo, report, name):
    interrupt(cli, repo, signal.SIGKILL)
    repo.write({name: "my own\n"})
    ran = cli("accept")
    assert ran.code == 2 and f"changes {name}, where" in ran.err
    assert (repo.path / name).read_text() == "my own\n"


def test_a_read_only_folder_changes_nothing(cli, repo):
    repo.commit({"locked/gone": ""})
    head = cli.run({"a": "echo new > README.md; rm locked/gone; touch z"}).json["head"]
    (folder := repo.path / "locked").chmod(0o555)
    before = contents(repo)
    ran = cli.unprivileged("accept")
    assert ran.code == 2 and "Nothing was changed" in ran.err and contents(repo) == before
    folder.chmod(0o755)
    assert cli("accept").code == 0
    assert (repo.git("rev-parse", "main"), repo.git("status", "--short")) == (head, "")


def test_a_lock_of_another_git_is_respected(cli, repo, report):
    before, lock = contents(repo), repo.path / ".git/index.lock"
    lock.touch()
    ran = cli("accept")
    assert ran.code == 2 and "index.lock exists" in ran.err
    assert lock.exists() and contents(repo) == before


def test_a_ref_that_cannot_move_takes_the_index_back_too(cli, repo, report):
    before, lock = contents(repo), repo.ref_lock("refs/heads/main")
    lock.touch()
    ran = cli("accept")
    assert ran.code == 2 and "Nothing was changed" in ran.err and contents(repo) == before
    lock.unlink()
    finishes(cli, repo, report)


def test_if_it_cannot_restore_the_checkout_it_says_so(cli, repo):
    repo.commit({".gitattributes": "*.dat filter=big\n"})
    head = cli.run({"a": "echo new > a.dat; echo new > b.dat"}).json["head"]
    smudge(repo, "test %f = a.dat && cat")
    repo.git("config", "filter.big.required", "true")  # with no clean filter, a.dat cannot be read
    ran = cli("accept")
    assert ran.code == 2 and "partly updated" in ran.err and "Nothing was changed" not in ran.err
    repo.git("config", "--remove-section", "filter.big")
    assert cli("accept").code == 0
    assert (repo.git("rev-parse", "main"), repo.git("status", "--short")) == (head, "")


def test_a_switch_while_files_are_written_moves_no_branch(cli, repo, report):
    before = contents(repo)
    smudge(repo, "git branch other; git symbolic-ref HEAD refs/heads/other; cat")
    ran = cli("accept")
    assert ran.code == 2 and "switched away from main" in ran.err and contents(repo) == before
    assert repo.git("rev-parse", "main", "other").split() == [report["base"]] * 2


def accept_while(cli, repo, command):
    """Accept a run whose check, when `accept` runs it again, does something in the checkout."""
    cli.run(
        {"a": "echo a > a.log; git add -f a.log"},
        check=f"! ls moved || (cd {repo.path}; {command})",
    )
    mine = repo.commit({"moved": "", ".gitignore": "*.log\n"})
    return cli("accept"), mine


def test_a_switch_during_the_check_still_moves_the_named_branch(cli, repo):
    ran, mine = accept_while(cli, repo, "git switch -qc feature")
    assert ran.code == 0 and "a.log" in repo.files("main")
    assert repo.git("rev-parse", "feature") == mine and not (repo.path / "a.log").exists()


def test_a_detached_head_that_became_a_branch_is_left_alone(cli, repo):
    repo.git("switch", "-q", "--detach")
    ran, mine = accept_while(cli, repo, "git switch -qc feature")
    assert ran.code == 2 and repo.git("rev-parse", "feature") == mine


@pytest.mark.parametrize(
    ("command", "said"),
    [("git commit -q --allow-empty -m more", "moved meanwhile"), ("echo mine > a.log", "a.log")],
)
def test_work_done_during_the_check_is_kept(cli, repo, command, said):
    ran, _ = accept_while(cli, repo, command)
    assert ran.code == 2 and said in ran.err and "a.log" not in repo.files("main")


@pytest.mark.parametrize("name", ["folder/mine.log", "added/deep/file/mine.log", "added"])
def test_an_ignored_file_above_or_below_a_new_path_is_kept(cli, repo, report, name):
    repo.write({".git/info/exclude": "added\n", name: "mine\n"})
    before = contents(repo)
    ran = cli("accept")
    assert ran.code == 2 and name in ran.err and contents(repo) == before


def test_a_merge_in_progress_is_refused(cli, repo):
    repo.branch("side", {"side": ""})
    base = cli.run({"a": "touch a"}).json["base"]
    repo.git("merge", "--no-ff", "--no-commit", "side")
    assert "middle of a merge" in cli("accept").err and repo.git("rev-parse", "main") == base


def test_unresolved_conflicts_are_refused(cli, repo):
    cli.run({"a": "touch a"})
    repo.write({"README.md": "stashed\n"})
    repo.git("stash")
    mine = repo.commit({"README.md": "committed\n"})
    assert subprocess.run(["git", "stash", "pop", "-q"], cwd=repo.path, check=False).returncode
    assert "unresolved conflicts" in cli("accept").err and repo.git("rev-parse", "main") == mine


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_status_hides_is_kept(cli, repo, report, flag):
    repo.git("update-index", flag, "z.txt")
    repo.write({"z.txt": "my own\n"})
    before = contents(repo)
    ran = cli("accept")
    assert ran.code == 2 and "z.txt" in ran.err and contents(repo) == before


def test_git_can_undo_it_as_it_would_a_merge(cli, repo, report):
    shutil.rmtree(repo.path / "kept")  # the run does not touch it
    assert cli("accept").code == 0 and not (repo.path / "kept").exists()
    assert (
        repo.git("rev-parse", "ORIG_HEAD", "HEAD@{1}", "main@{1}").split() == [report["base"]] * 3
    )
