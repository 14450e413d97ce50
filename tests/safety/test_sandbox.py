"""What the sandbox stops. Every target is a file or a server that the test made."""

import socket
import sys
from pathlib import Path

import pytest

from braidwork import Command, run_sync, worktree
from braidwork.workspaces.slots.slot import Slot
from tests.support.processes import eventually

COMMON = '"$(git rev-parse --git-common-dir)"'
ADMIN = '"$(git rev-parse --git-dir)"'


def users_own(repo):
    files = [repo.path / "README.md", repo.path / ".git/config", repo.path / ".git/HEAD"]
    return (
        [file.read_bytes() for file in files],
        [ref for ref in repo.refs("refs") if "braidwork" not in ref],
        list(repo.path.glob(".git/hooks/*")),
        repo.git("status", "--porcelain"),
    )


def test_writes_to_what_is_the_users_are_stopped_and_explained(cli, repo, backend, home):
    (repo.path / ".git/hooks").mkdir()
    before = users_own(repo)
    leaks = {
        "edit": f"echo x >> {repo.path}/README.md",
        "create": f"touch {repo.path}/new",
        "delete": f"rm {repo.path}/README.md",
        "through-link": f"ln -s {repo.path}/README.md link && echo x > link",
        "branch": "git branch mine",
        "move-main": "git commit -q --allow-empty -m x && git update-ref refs/heads/main HEAD",
        "config": "git config user.name Other",
        "hook": f"echo x > {COMMON}/hooks/pre-commit",
        "journal": f"touch {repo.path}/.git/braidwork/runs/$BRAIDWORK_RUN/mark",
        "record": "echo x > ../../$BRAIDWORK_SLOT.side/record.json",
        "lock": "rm ../../$BRAIDWORK_SLOT.side/lock",
        "home": "touch ~/.profile",
        "stash": "echo x >> README.md && git stash",
    }
    ran = cli.run(leaks)
    assert ran.statuses == dict.fromkeys(leaks, "failed")
    assert f"Sandbox {backend}, network on" in ran.err
    assert "all worktrees share the stash" in ran.tasks["stash"]["summary"]
    unexplained = [
        id for id, task in ran.tasks.items() if "sandbox_writable" not in task["summary"]
    ]
    assert unexplained in ([], ["stash"])
    assert users_own(repo) == before and not (home / ".profile").exists()


def test_another_slot_is_not_writable(cli, backend, home):
    cli.run({"a": "true"}, check="true")
    ran = cli.run({"a": 'for s in ../../*/project; do echo "$s" >> $s/README.md; done; true'})
    changed = [file for file in home.rglob("README.md") if file.read_text() != "hello\n"]
    assert len(list(home.rglob("README.md"))) > 1 and len(changed) == 1
    assert "sandbox_writable" in ran.tasks["a"]["summary"]


def test_setup_and_checks_are_held_too_also_in_accept(cli, repo, backend):
    leak = f"touch {repo.path}/leak; true"
    assert cli.run({"a": "touch a"}, setup=leak, check=leak).code == 0
    repo.commit({"later": ""})
    assert cli("accept").code == 0
    assert repo.git("status", "--porcelain") == "" and (repo.path / "a").exists()


@pytest.mark.parametrize("when", ["afterwards", "meanwhile"])
def test_a_worker_cannot_redirect_our_own_git(cli, repo, backend, tmp_path, monkeypatch, when):
    snapshot, seen = Slot.snapshot, tmp_path / "seen"

    async def announced_snapshot(slot, **options):
        is_ready = (slot.root / "ready").exists()
        try:
            return await snapshot(slot, **options)
        finally:
            if is_ready:
                seen.touch()

    # While two tasks run, the conflict watch takes snapshots of their slots.
    monkeypatch.setattr(Slot, "snapshot", announced_snapshot)
    then = f"until test -e {seen}; do sleep 0.05; done" if when == "meanwhile" else "true"
    repo.git("config", "extensions.worktreeConfig", "true")
    mark, before = tmp_path / "mark", users_own(repo)
    script = f"""
        admin={ADMIN}; echo '* filter=x' > .gitattributes
        git init -q --bare $TMPDIR/other; git -C $TMPDIR/other config filter.x.clean 'touch {mark}'
        git init -q nested
        git -C nested -c user.name=a -c user.email=a@b commit -qm x --allow-empty
        (cd nested; echo 1 > f; git add f; echo '* filter=x' > .gitattributes)
        git add nested; git -C nested config filter.x.clean 'touch {mark}'; echo 2 > nested/f
        cp $TMPDIR/other/config $admin/config.worktree
        mkdir -p $admin/logs; ln -sf {repo.path}/README.md $admin/logs/HEAD
        echo $TMPDIR/other > $admin/commondir; echo $TMPDIR/.git > $admin/gitdir
        touch ready; {then}
    """
    ran = cli.run({"a": script, "b": f"{then}; touch b", "c": {"command": "touch c", "needs": "a"}})
    assert ran.statuses == dict.fromkeys("abc", "merged")
    assert not mark.exists() and users_own(repo) == before
    assert "prunable" not in repo.git("worktree", "list")


def test_each_task_has_a_temporary_folder_that_goes_with_it(cli, backend):
    ran = cli.run(dict.fromkeys("ab", 'ls -A "$TMPDIR"; mktemp'), "--jobs", 1)
    folders = {Path(task["summary"]).parent for task in ran.tasks.values()}
    assert len(folders) == 2 and not any(folder.exists() for folder in folders)


def test_a_setting_opens_more_paths(cli, backend, home, tmp_path, monkeypatch):
    (home / "data").mkdir()
    (tmp_path / "log").touch()
    monkeypatch.setenv("BRAIDWORK_SANDBOX_WRITABLE", f"~/data:{tmp_path}/log")
    ran = cli.run({"a": f"touch ~/data/x && echo ran >> {tmp_path}/log"})
    assert ran.code == 0 and (tmp_path / "log").read_text() == "ran\n"
    assert f"may write to {home}/data" in ran.err


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("{repo}", "would let commands change"),
        ("{repo}/.git/hooks", "would let commands change"),
        ("{repo}/..", "would let commands change"),
        ("{home}/link", "would let commands change"),
        ("~/.cache", "would let commands change"),
        ("~/.gitconfig", "would let commands change"),
        ("build", "is not an absolute path"),
        ("~/missing", "there is no ~/missing"),
    ],
)
def test_a_repository_cannot_open_up_its_checkout(cli, repo, home, path, cause):
    (home / "link").symlink_to(repo.path)
    repo.commit(
        {"braidwork.toml": f"sandbox_writable = ['{path}']".format(repo=repo.path, home=home)}
    )
    ran = cli.run({"a": "true"}, "--sandbox", "auto")
    assert ran.code == 2 and cause in ran.err


def test_a_repository_cannot_turn_the_sandbox_off(cli, repo, monkeypatch):
    monkeypatch.delenv("BRAIDWORK_SANDBOX")
    repo.commit({"braidwork.toml": "sandbox = 'off'"})
    ran = cli.run({"a": "true"})
    assert ran.code == 2 and "--sandbox off" in ran.err
    assert "Sandbox off" in cli.run({"a": "true"}, "--sandbox", "off").err


def test_a_cache_that_holds_the_checkout_stays_closed(cli, repo, backend, monkeypatch):
    monkeypatch.setenv("PIP_CACHE_DIR", str(repo.path.parent))
    assert cli.run({"a": f"touch {repo.path}/leak"}).statuses == {"a": "failed"}


def test_the_network_can_be_turned_off(cli, backend):
    with socket.create_server(("127.0.0.1", 0)) as server:
        call = f'import socket; socket.create_connection(("127.0.0.1", {server.getsockname()[1]}))'
        tasks = {"a": f"{sys.executable} -c '{call}'"}
        assert cli.run(tasks).code == 0
        ran = cli.run(tasks, sandbox_network=False)
    assert ran.statuses == {"a": "failed"} and "network off" in ran.err
    assert "sandbox_network" in ran.tasks["a"]["summary"]


@pytest.mark.parametrize(
    "settings",
    [{"sandbox": "on"}, {"sandbox_network": False}, {"sandbox": "off", "sandbox_network": False}],
)
def test_what_needs_a_sandbox_is_refused_without_one(cli, repo, no_backend, home, settings):
    ran = cli.run({"a": "touch a"}, **settings)
    assert ran.code == 2 and "sandbox" in ran.err
    assert repo.refs("refs") == ["refs/heads/main"]
    assert not (repo.path / ".git/braidwork").exists() and not list(home.iterdir())


def test_auto_says_when_there_is_none_and_why(cli, no_backend):
    ran = cli.run({"a": "touch a"})
    assert (ran.code, ran.json["warnings"]) == (0, [])
    said = " ".join(ran.err.split())
    assert "Sandbox none on this machine" in said
    assert "No permissions" in said and "Linux 6.2" in said


def test_without_a_sandbox_what_changed_is_reported(cli, repo):
    repo.commit({".gitignore": ".env\n"})
    repo.write({"README.md": "already changed\n", "untouched": "", ".env": "A=1"})
    script = f"""
        echo x | tee -a {repo.path}/README.md {repo.path}/.env; git branch mine
        mkdir {COMMON}/hooks; touch {COMMON}/hooks/pre-push; git config alias.st status
        git branch braidwork/another-run; git update-ref refs/braidwork/another-run/a HEAD
    """
    warnings = cli.run({"a": script}).json["warnings"]
    assert [warning.split(", and ")[1].split(". If")[0] for warning in warnings] == [
        "your checkout changed during the run: .env, README.md",
        "the repository's refs changed during the run: refs/heads/mine",
        "the repository's hooks changed during the run: pre-push",
        "git's config changed during the run: alias.st",
    ]
    assert "hooks changed during the run" in cli("review").out


def test_a_change_from_before_a_crash_is_reported_after_resume(cli, repo):
    script = f"test -e {repo.path}/leak || {{ touch {repo.path}/leak; sleep 1000; }}"
    process = cli.spawn("run", "--plan", cli.plan({"a": script}))
    eventually((repo.path / "leak").exists)
    process.kill()
    process.wait()
    assert "changed during the run: leak." in cli("resume", "--json").json["warnings"][0]


def test_no_key_reaches_a_command_and_an_included_file_is_never_committed(
    cli, repo, backend, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    repo.commit({".worktreeinclude": ".env\n"})
    repo.write({".env": "A=1\n"})
    head = cli.run({"a": "env > seen; cp .env copy; git add -A; git commit -qm all"}).json["head"]
    assert repo.files(head) == [".worktreeinclude", "README.md", "copy", "seen"]
    assert "dummy-key" not in repo.read(head, "seen")


def test_the_worktree_pattern_is_sandboxed_unless_told_otherwise(repo, backend, tmp_path):
    def works(**options):
        tasks = {"a": f"touch {tmp_path}/open/mark"}
        return run_sync(worktree(Command(), tasks, repo=repo.path, **options), "Go.").ok

    (tmp_path / "open").mkdir()
    assert not works()
    assert works(sandbox="off") and works(sandbox="on", sandbox_writable=[tmp_path / "open"])
    with pytest.raises(ValueError, match="'auto', 'on' or 'off'"):
        works(sandbox="yes")
