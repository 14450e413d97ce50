"""Repositories as people really have them, with the default sandbox."""

import os
import re

import pytest

from tests.support.repos import Repo

TASK = {"a": "echo new > new"}


@pytest.fixture(autouse=True)
def default_sandbox(monkeypatch):
    monkeypatch.setenv("BRAIDWORK_SANDBOX", "auto")


def lands(cli, repo, tasks=TASK, **settings):
    """Run from a checkout, accept, and see that the work arrived and nothing else changed."""
    base = repo.git("rev-parse", "HEAD")
    ran = cli.run(tasks, **{"check": "true"} | settings)
    assert (ran.code, ran.json["base"], ran.json["warnings"]) == (0, base, []), ran.out
    accepted = cli("accept")
    assert accepted.code == 0, accepted.err
    assert repo.git("rev-parse", "HEAD") == ran.json["head"] != base
    assert repo.git("status", "--porcelain") == ""
    return ran


def test_from_a_subfolder(cli, repo, monkeypatch):
    repo.commit({"deep/er/file": ""})
    monkeypatch.chdir(repo.path / "deep/er")
    lands(cli, repo)
    assert (repo.path / "new").exists()


def test_from_a_linked_worktree(cli, repo, tmp_path, monkeypatch):
    repo.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    side = Repo(tmp_path / "side")
    side.commit({"on-side": ""})
    monkeypatch.chdir(side.path)
    lands(cli, side, check="test -e on-side")
    assert repo.files("main") == ["README.md"]


def test_from_a_worktree_of_a_bare_repository(cli, repo, tmp_path, monkeypatch):
    repo.git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    Repo(tmp_path / "bare.git").git("worktree", "add", "-q", tmp_path / "main", "main")
    monkeypatch.chdir(tmp_path / "main")
    lands(cli, Repo(tmp_path / "main"), {"a": "touch new; git add new"})


def test_from_a_detached_head(cli, repo):
    later = repo.commit({"later": ""})
    repo.git("switch", "-q", "--detach", "HEAD~")
    lands(cli, repo, check="test ! -e later")
    assert repo.git("rev-parse", "main") == later


@pytest.mark.parametrize("option", ["--depth=1", "--sparse"])
def test_from_a_shallow_or_sparse_clone(cli, repo, tmp_path, monkeypatch, option):
    repo.commit({"far/file": "old\n"})
    repo.git("clone", "-q", option, f"file://{repo.path}", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    monkeypatch.chdir(clone.path)
    tasks = {"a": "echo new >> far/file && git add far/file", "b": "touch b"}
    lands(cli, clone, tasks, check="test -e far/file")
    assert clone.read("HEAD", "far/file") == "old\nnew"
    assert (clone.path / "far").exists() == (option != "--sparse")


def test_uncommitted_changes_are_named_and_not_seen(cli, repo):
    repo.write({"README.md": "draft\n", "notes": ""})
    ran = cli.run({"a": "cat *"})
    assert "Workers will not see your uncommitted changes to README.md, notes." in ran.err
    assert ran.tasks["a"]["summary"] == "hello"


def test_braidwork_runs_no_hook(cli, repo, tmp_path):
    hooks = ("post-checkout", "pre-commit", "post-merge", "reference-transaction")
    for hook in hooks:
        repo.write({tmp_path / "hooks" / hook: f"#!/bin/sh\ntouch {tmp_path}/ran; exit 1\n"})
        (tmp_path / "hooks" / hook).chmod(0o755)
    repo.git("config", "core.hooksPath", tmp_path / "hooks")
    lands(cli, repo)
    assert not (tmp_path / "ran").exists()


def test_signing_and_no_identity_stop_nobody(cli, repo):
    repo.git("config", "--remove-section", "user")
    for key, value in {
        "user.useConfigOnly": 1,
        "commit.gpgSign": 1,
        "gpg.program": "false",
    }.items():
        repo.git("config", key, value)
    elsewhere = "git init -q t && ! git -C t config user.name && rm -rf t"
    ran = cli.run({"a": f"touch new && git add new && git commit -qm x && {elsewhere}"})
    assert ran.statuses == {"a": "merged"}
    assert repo.git("log", "-1", "--format=%an", ran.json["head"]) == "braidwork"


def test_autocrlf_changes_only_what_the_task_did(cli, repo):
    repo.commit({"other": "1\n2\n"})
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "core.safecrlf", "true")
    ran = lands(cli, repo, {"a": r"printf 'more\r\n' >> README.md; echo lf > new; touch other"})
    assert ran.tasks["a"]["files"] == ["README.md", "new"]
    assert repo.read("HEAD", "README.md") == "hello\nmore"


def test_git_dir_from_a_hook_and_another_locale(cli, repo, tmp_path, monkeypatch):
    other = Repo.make(tmp_path / "other")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(other.path / ".git"))
        patch.setenv("GIT_WORK_TREE", str(other.path))
        patch.setenv("GIT_INDEX_FILE", str(other.path / ".git/index"))
        patch.setenv("LANGUAGE", "de")
        patch.setenv("LC_ALL", "C.UTF-8")
        ran = cli.run(
            {"a": "echo $LANGUAGE > new; git add new", "b": "echo b > new"}, max_repairs=0
        )
        outside = cli("run", "Goal", "-C", tmp_path)
    assert sorted(ran.statuses.values()) == ["conflict", "merged"]
    assert repo.read(ran.tasks["a"]["ref"], "new") == "de"
    assert "is not in a git repository" in outside.err
    assert other.refs("refs") == ["refs/heads/main"] and other.git("status", "-s") == ""


@pytest.mark.parametrize("folder", ["my [own] project", os.fsdecode(b"caf\xe9")])
def test_odd_names_are_carried_exactly_into_the_checkout(cli, tmp_path, monkeypatch, folder):
    repo = Repo.make(tmp_path / folder, {"old": "moved\n", "tool": ""})
    monkeypatch.chdir(repo.path)
    script = r"""for name in 'a b' -dash "$(printf 'new\nline')" "$(printf 'caf\351')"; do
        printf '\000\377' > "./$name"; done; git mv old new; chmod +x tool; ln -s nowhere link"""
    lands(cli, repo, {"a": script}, setup=r"""touch "$(printf 'made\351')" """)
    for name in ("a b", "-dash", "new\nline", os.fsdecode(b"caf\xe9")):
        assert (repo.path / name).read_bytes() == b"\0\xff"
    assert (repo.path / "new").read_text() == "moved\n" and len(repo.files("HEAD")) == 7
    assert os.access(repo.path / "tool", os.X_OK)
    assert (repo.path / "link").readlink().name == "nowhere"


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_large_files_are_real_in_slots_and_pointers_in_commits(cli, repo, need, mode, monkeypatch):
    need("git-lfs")
    monkeypatch.setenv("BRAIDWORK_SANDBOX", mode)
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old\n"})
    tasks = {"a": "cat old.bin old.bin > a.bin", "b": "echo b > b.bin && git add b.bin"}
    ran = lands(cli, repo, tasks, check="! grep git-lfs *.bin")
    assert [task["files"] for task in ran.tasks.values()] == [["a.bin"], ["b.bin"]]
    assert repo.read("HEAD", "a.bin").startswith("version ")
    assert (repo.path / "a.bin").read_text() == "old\nold\n"


@pytest.mark.parametrize(
    ("case", "cause"),
    [("plain", "is not in a git"), ("old", "2.30.1 is too old")],
)
def test_what_cannot_be_worked_in_is_refused_briefly(cli, repo, tmp_path, monkeypatch, case, cause):
    (place := tmp_path / case).mkdir()
    if case == "old":
        repo.write({place / "git": "#!/bin/sh\necho git version 2.30.1\n"})
        (place / "git").chmod(0o755)
        monkeypatch.setenv("PATH", f"{place}:{os.environ['PATH']}")
    ran = cli.run(TASK, "-C", place)
    assert ran.code == 2 and cause in ran.err and len(ran.err.strip().split("\n")) <= 2


@pytest.fixture
def library(repo, tmp_path):
    """A submodule at vendor/lib with another inside it. Where they came from is gone."""
    local = ("-c", "protocol.file.allow=always", "submodule", "--quiet")
    inner = Repo.make(tmp_path / "origins/inner", {"deep": "deep\n"})
    outer = Repo.make(tmp_path / "origins/outer", {"code": "1\n"})
    outer.git(*local, "add", inner.path, "inner")
    outer.commit({})
    outer.git("tag", "v2", outer.branch("next", {"code": "2\n"}))
    repo.git(*local, "add", outer.path, "vendor/lib")
    repo.git(*local, "update", "--init", "--recursive")
    repo.commit({})
    (tmp_path / "origins").rename(tmp_path / "gone")
    return Repo(repo.path / "vendor/lib")


def test_submodules_are_there_for_workers_setup_and_checks(cli, repo, library):
    configs = {file: file.read_bytes() for file in repo.path.glob(".git/**/config")}
    setup = "git submodule update --init --recursive && touch vendor/lib/built"
    tasks = {"a": "cat vendor/lib/code vendor/lib/inner/deep > a", "b": "git status --short > b"}
    check = "test -e vendor/lib/inner/deep -a -e vendor/lib/built"
    ran = lands(cli, repo, tasks, setup=setup, check=check, jobs=1)
    assert [task["files"] for task in ran.tasks.values()] == [["a"], ["b"]]
    assert repo.read("HEAD", "a") == "1\ndeep"
    assert {file: file.read_bytes() for file in configs} == configs


@pytest.mark.parametrize(
    ("folder", "then"),
    [
        ("vendor/lib", "true"),
        ("vendor/lib", "git add -A && git -c user.name=a -c user.email=a@b commit -qm x"),
        ("vendor/lib/inner", "true"),
    ],
)
def test_a_change_inside_a_submodule_fails_its_task_and_is_kept(cli, repo, library, folder, then):
    script = f"touch outside; cd {folder} && echo mine > added && {then}"
    ran = cli.run({"a": script, "b": f"test ! -e {folder}/added"}, jobs=1)
    assert ran.statuses == {"a": "failed", "b": "empty"}
    assert ran.tasks["a"]["files"] == ["outside"]
    ref = re.search(rf"submodule {folder},.* kept at (\S+)", ran.tasks["a"]["reason"])[1]
    assert Repo(repo.path / folder).read(ref, "added") == "mine"
    assert repo.git("status", "--porcelain") == ""


def test_a_submodule_can_be_moved_to_another_commit(cli, repo, library):
    after = {"command": "cp vendor/lib/code b", "needs": "a"}
    ran = cli.run({"a": "git -C vendor/lib checkout -q v2", "b": after}, check="true")
    head = ran.json["head"]
    assert repo.git("rev-parse", f"{head}:vendor/lib") == library.git("rev-parse", "v2")
    assert repo.read(head, "b") == "2"


def test_a_submodule_that_the_user_never_fetched_is_said_to_be_empty(
    cli, repo, library, tmp_path, monkeypatch
):
    repo.git("clone", "-q", ".", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    ran = cli.run({"a": "echo mine > vendor/lib/added", "b": "ls vendor/lib > b"}, jobs=1)
    assert "Workers will find vendor/lib empty" in ran.err
    assert ran.statuses == {"a": "failed", "b": "merged"}
    clone, ref = Repo(tmp_path / "clone"), re.search(r"kept at (\S+)", ran.tasks["a"]["reason"])[1]
    assert (clone.read(ref, "added"), clone.read(ran.json["head"], "b")) == ("mine", "")
