"""A task's work is all that it changed and nothing else, and the report knows where it is."""

import shutil

import pytest

from tests.support.anthropic_server import turn_of, use
from tests.support.cli import by_task
from tests.support.processes import eventually


@pytest.fixture
def as_user(cli):
    def run(tasks, **settings):
        return cli.unprivileged("run", "--plan", cli.plan(tasks, **settings), "--json", "--jobs", 1)

    return run


@pytest.mark.parametrize("lock", ["chmod 000 u", "chmod 000 u/f", "chmod -R a-w .", "chmod 000 ."])
def test_files_that_a_task_locked_are_saved_and_trouble_nobody(as_user, repo, lock):
    ran = as_user({"a": f"mkdir u; echo precious > u/f; {lock}", "b": "touch b"}, check="true")
    assert ran.statuses == {"a": "merged", "b": "merged"}
    assert repo.read(ran.json["head"], "u/f") == "precious"


def test_a_read_only_folder_that_a_check_leaves_troubles_nobody(as_user):
    check = "mkdir out out/ro && touch out/ro/f && chmod -R a-w out"
    tasks = {"a": "touch a", "b": {"command": "touch b", "needs": "a"}}
    assert as_user(tasks, check=check).code == 0


@pytest.mark.parametrize(
    "delete", ['cd ..; rm -rf "$OLDPWD"', "rm -rf .git ./*", 'rm -rf "$PWD"; mkdir "$PWD"']
)
def test_a_task_whose_worktree_vanishes_is_not_done(cli, delete):
    ran = cli.run({"a": f"touch a; {delete}", "b": "touch b"}, "--jobs", 1)
    assert ran.statuses == {"a": "failed", "b": "merged"}
    assert "worktree was deleted" in ran.tasks["a"]["reason"]


@pytest.fixture
def crashed(cli, anthropic, tmp_path):
    """A run that was killed after its coder had written the first of two files."""
    hang = f"test -e {tmp_path}/began || {{ touch {tmp_path}/began; sleep 1000; }}"
    steps = ["touch one", hang, "touch two"]
    anthropic.script = by_task(a=[*(use("bash", command=step) for step in steps), "Done."])
    process = cli.spawn("run", "--plan", cli.plan({"a": {"prompt": "Write both."}}))
    eventually((tmp_path / "began").exists)
    process.kill()
    cli.finish(process)


def test_a_repository_that_has_moved_finds_its_slots(cli, repo, anthropic, crashed, monkeypatch):
    monkeypatch.chdir(repo.path.rename(repo.path.with_name("renamed")))
    ran = cli("resume", "--json")
    assert (ran.tasks["a"]["files"], ran.json["warnings"]) == (["one", "two"], [])
    assert turn_of(anthropic.requests[2]) == 1


def test_a_task_whose_files_went_with_the_cache_starts_over(cli, home, anthropic, crashed):
    shutil.rmtree(home / ".cache")
    ran = cli("resume", "--json")
    assert (ran.tasks["a"]["files"], turn_of(anthropic.requests[2])) == (["one", "two"], 0)
    assert "started over" in ran.json["warnings"][0]


def test_a_repository_that_moves_during_a_run_blames_no_task(cli, repo, tmp_path, monkeypatch):
    moved = repo.path.with_name("moved")
    ran = cli.run({"a": f"touch a; test -e {moved} || mv {repo.path} {moved}"})
    assert ran.code != 0
    monkeypatch.chdir(moved)
    assert cli("resume", "--json").statuses == {"a": "merged"}


CHAIN = {"a": "touch a", "b": {"command": "touch b", "needs": "a"}}


@pytest.mark.parametrize(("back", "statuses"), [(1, ["merged", "stopped"]), (2, ["stopped"] * 2)])
def test_a_task_is_merged_only_while_it_is_on_the_branch(cli, repo, back, statuses):
    branch = cli.run(CHAIN, check="true").json["branch"]
    repo.git("branch", "-f", branch, f"{branch}~{back}")
    ran = cli("status", "--json")
    assert list(ran.statuses.values()) == statuses and ran.json["status"] != "done"
    assert "no longer on the branch" in ran.tasks["b"]["reason"]
    assert cli("resume").code == 0
    assert repo.files(branch) == ["README.md", "a", "b"]


def test_nor_is_it_once_the_branch_has_been_deleted_with_its_work_nowhere_else(cli, repo):
    report = cli.run(CHAIN).json
    repo.git("branch", "-D", report["branch"])
    assert cli("status", "--json").statuses == {"a": "stopped", "b": "stopped"}
    repo.git("merge", report["head"])
    assert cli("status", "--json").statuses == {"a": "merged", "b": "merged"}


def test_a_commit_that_was_amended_is_still_on_the_branch(cli, repo):
    branch = cli.run(CHAIN, check="true").json["branch"]
    repo.git("switch", "-q", branch)
    repo.git("commit", "-q", "--amend", "--no-edit", "--date=2001-01-01T00:00")
    ran = cli("status", "--json")
    assert ran.statuses == {"a": "merged", "b": "merged"}


def test_work_does_not_bring_back_a_task_that_was_taken_off_beneath_it(cli, repo, tmp_path):
    after_a = 'until git ls-tree "braidwork/$BRAIDWORK_RUN" a | grep -q a; do sleep 0.05; done'
    tasks = {"a": "touch a", "gate": after_a, "b": {"command": "touch b", "needs": "gate"}}
    check = f"test ! -e a || test ! -e {tmp_path}/strict"
    branch = cli.run(tasks, check=check, max_repairs=0).json["branch"]
    repo.git("branch", "-f", branch, "main")
    (tmp_path / "strict").touch()
    ran = cli("resume", "--json")
    assert ran.statuses == {"a": "check_failed", "gate": "empty", "b": "merged"}
    assert repo.files(branch) == ["README.md", "b"]


@pytest.mark.parametrize(("second_try", "status"), [("true", "conflict"), ("echo 3 > f", "merged")])
def test_a_repair_that_leaves_markers_is_never_the_tasks_work(
    cli, repo, anthropic, second_try, status
):
    repo.commit({"f": "0\n"})
    wait = 'until git show "braidwork/$BRAIDWORK_RUN:f" | grep -q 1; do sleep 0.05; done'
    first, repair = use("bash", command=f"{wait}; echo 2 > f"), use("bash", command=second_try)
    anthropic.script = by_task(b=[first, "Done.", "I left it.", repair, "Done."])
    task = cli.run({"a": "echo 1 > f", "b": {"prompt": "Go."}}, max_repairs=2).tasks["b"]
    assert (task["status"], repo.read(task["ref"], "f")) == (
        status,
        "2" if second_try == "true" else "3",
    )
    assert "left conflict markers in f" in str(anthropic.requests[3]["messages"][-1])


def test_an_included_file_never_replaces_one_that_the_base_tracks(cli, repo):
    base = repo.commit({".env": "placeholder\n"})
    repo.commit({".env": None, ".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": "secret\n"})
    ran = cli.run({"a": "cp .env seen"}, "--base", base)
    assert ran.tasks["a"]["files"] == ["seen"]
    assert repo.read(ran.json["head"], "seen") == "placeholder"


@pytest.mark.parametrize(
    ("command", "files"),
    [("true", []), ("touch dos; git add -A", []), ("printf 'b\\r\\n' >> dos", ["dos"])],
)
def test_a_file_that_git_would_renormalise_is_work_only_if_it_was_changed(
    cli, repo, command, files
):
    repo.commit({"dos": "a\r\n"})
    repo.write({".gitattributes": "dos text eol=lf\n"})
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "Attributes")
    assert cli.run({"a": command}).tasks["a"]["files"] == files


@pytest.mark.parametrize(
    "command",
    [
        'rm -rf "$(git rev-parse --git-common-dir)"',
        "rm -rf {objects}/*",
        "chmod -R u+w {objects}; find {objects} -type f -exec truncate -s 0 {{}} +",
        "git reflog expire --expire=now --all; git gc --prune=now; git prune",
    ],
)
def test_in_the_sandbox_no_command_harms_the_users_objects(cli, repo, backend, command):
    repo.git("gc", "-q")
    repo.commit({"loose": "unpushed\n"})
    objects = repo.path / ".git/objects"
    before = {file: file.read_bytes() for file in objects.rglob("*") if file.is_file()}
    commit = "touch b; git add b; git commit -qm Mine; git show --stat HEAD"
    ran = cli.run({"a": command.format(objects=objects), "b": commit}, "--jobs", 1)
    assert {file: file.read_bytes() for file in before} == before
    assert ran.tasks["b"]["files"] == ["b"]
    repo.git("fsck", "--strict")


def test_in_the_sandbox_a_pop_cannot_take_the_users_stash(cli, repo, backend):
    repo.write({"README.md": "private\n"})
    repo.git("stash")
    repo.git("pack-refs", "--all")
    assert cli.run({"a": "git stash; git stash pop; touch a"}).tasks["a"]["files"] == ["a"]


def test_in_the_sandbox_a_cherry_pick_from_a_packed_branch_ends_cleanly(cli, repo, backend):
    repo.branch("other", {"picked": ""})
    repo.git("pack-refs", "--all")
    ran = cli.run({"a": "git cherry-pick other && git commit --amend -m Mine"})
    assert (ran.code, ran.tasks["a"]["files"]) == (0, ["picked"])


@pytest.mark.parametrize(
    ("command", "files"),
    [("echo edited > made", ["made"]), ("echo as made > made; echo edited > .env; git add -A", [])],
)
def test_a_file_of_setups_is_work_once_a_task_has_edited_it(cli, repo, command, files):
    repo.commit({".worktreeinclude": ".env\n"})
    repo.write({".env": "secret\n"})
    assert cli.run({"a": command}, setup="echo as made > made").tasks["a"]["files"] == files


def test_the_review_says_when_a_task_has_taken_out_an_earlier_one(cli):
    cli.run(
        {"a": "touch a", "b": {"command": "git reset --hard main; touch b", "needs": "a"}},
        check="true",
    )
    (concern,) = cli("review", "--json").json["attention"]
    assert (concern["kind"], concern["path"]) == ("undone", "a")


def test_with_no_sandbox_a_task_that_uses_the_stash_is_named(cli):
    own_repository = "cd $(mktemp -d); git init -q; git stash; true"
    tasks = {"a": "echo a >> README.md; git stash; git stash pop", "b": own_repository}
    (warning,) = cli.run(tasks).json["warnings"]
    assert warning.startswith("Task a:") and "git stash" in warning
