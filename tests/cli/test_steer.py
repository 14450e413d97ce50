"""Changing a run, live or ended, and finishing its work by hand."""

import json
import time
from pathlib import Path

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import by_task, said_last
from tests.support.processes import eventually
from tests.support.repos import Repo

CLASH = {"a": "echo a > README.md", "b": "echo b > README.md"}


def opened(cli, *task):
    return Repo(Path(cli("open", *task).out.strip()))


@pytest.mark.parametrize("kills", [False, True])
def test_a_whole_day(cli, repo, anthropic, github, tmp_path, kills):
    """With `kills`, the run's process gets a SIGKILL after each step, and is then resumed."""
    gate, processes = tmp_path / "gate", []

    def coder(body):
        said = json.dumps(body["messages"])
        if "Wrote greeting." in said:
            return "Done."
        if "in French" in said:
            return use("write", path="greeting", content="bonjour\n")
        time.sleep(0.2)
        return use("bash", command="echo $$")

    def status():
        return cli("status", "--json")

    def step(*words, until=lambda statuses: True):
        assert cli(*words).code == 0
        if kills:
            processes[-1].kill(), processes[-1].wait()
            processes.append(cli.spawn("resume"))
        eventually(lambda: (now := status()).json["status"] != "stopped" and until(now.statuses))

    anthropic.script = coder
    tasks = {"greet": {"prompt": "Greet."}, "old": "touch old", "mine": "echo mine > README.md"}
    tasks["busy"] = f"until test -e {gate}; do sleep 0.1; done"
    plan = cli.plan(tasks, check="test ! -e broken", max_repairs=0, max_turns=900)
    processes.append(cli.spawn("run", "--plan", plan))
    eventually(lambda: cli("status").code == 0 and status().statuses["old"] == "merged")

    step("add", "--task", "more", "--command", "echo once >> more", "--needs", "greet")
    step(
        "tell", "--task", "greet", "-m", "Say it in French.", until=lambda s: s["more"] == "merged"
    )
    step("drop", "--task", "old", until=lambda s: (s["old"], s["mine"]) == ("dropped", "merged"))
    main = repo.commit({"README.md": "theirs\n", "new": ""})
    assert "braidwork sync" in cli("accept").err
    step("sync", until=lambda s: s["sync"] == "conflict")
    step("add", "--task", "last", "--command", "cp README.md last", "--needs", "sync")
    worktree = opened(cli, "--task", "sync")
    assert "<<<<<<<" in (worktree.path / "README.md").read_text()
    worktree.write({"README.md": "both\n"})
    step("submit", "--task", "sync", until=lambda s: s["last"] == "merged")
    gate.touch()
    assert cli.finish(processes[-1]).code == 0

    assert cli("pr").code == 0 and len(github.pulls) == 1
    branch, remote = status().json["branch"], github.remote
    files = {path: remote.read(branch, path) for path in remote.files(branch)}
    assert files == {
        "README.md": "both",
        "last": "both",
        "greeting": "bonjour",
        "more": "once",
        "new": "",
    }
    assert remote.git("merge-base", branch, main) == main
    assert json.dumps(anthropic.requests[-1]).count("in French") == 1
    assert repo.files(status().tasks["old"]["ref"]) == ["README.md", "old"]
    assert cli("accept").code == 0 and repo.files("main") == sorted(files)


def test_an_agent_that_reads_no_messages_is_sent_back_before_its_work_lands(cli, repo, tmp_path):
    waits = f"touch {tmp_path}/started; until test -e {tmp_path}/go; do sleep 0.05; done"
    agent = {"command": f"sh -c '{waits}; if grep -q French; then echo fr; else echo en; fi > a'"}
    plan = cli.plan({"a": {"prompt": "Go.", "worker": "x"}}, workers={"x": agent})
    process = cli.spawn("run", "--plan", plan, "--json")
    eventually((tmp_path / "started").exists)
    cli("tell", "--task", "a", "--message", "In French.")
    (tmp_path / "go").touch()
    ran = cli.finish(process)
    assert (ran.statuses, repo.read(ran.json["head"], "a")) == ({"a": "merged"}, "fr")


def test_an_added_task_uses_none_of_the_planners_rounds(cli, anthropic, monkeypatch, tmp_path):
    monkeypatch.setenv("BRAIDWORK_MAX_REPLANS", "0")

    def plans_once_a_task_is_added(body):
        eventually((tmp_path / "added").exists)
        return use("run_plan", tasks=[{"id": "a", "prompt": "Go."}])

    monkeypatch.setattr("braidwork.orchestrator.steering.PATIENCE_SECONDS", 0)
    writes = [use("write", path="a", content=""), "Done."]
    anthropic.script = by_task(planner=[plans_once_a_task_is_added, "Done."], a=writes)
    process = cli.spawn("run", "Go.", "--json")
    eventually(lambda: anthropic.requests)
    assert "is stored" in cli("add", "--task", "b", "--command", "touch b").err
    assert "already" in cli("add", "--task", "b", "--command", "true").err
    assert cli("add", "--task", "a", "--command", "true").code == 0
    (tmp_path / "added").touch()
    ran = cli.finish(process)
    assert (ran.code, ran.statuses) == (0, {"a": "merged", "b": "merged"})
    assert "`add` came too late" in ran.json["warnings"][0]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("add --task a --command true", "has a task 'a' already"),
        ("add --task x --command true --needs y", "there is no such task"),
        ("add --task x --from nowhere", "neither a branch nor a worktree"),
        ("add --task x", "one of a prompt, a command and a branch"),
        ("add --task a/b --command true", "clash"),
        ("drop --task aa", "Did you mean 'a'?"),
        ("submit --task a", "braidwork open"),
        ("sync --from nowhere", "There is no commit 'nowhere'"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(cli, words, said):
    before = cli.run({"a": "touch a"}).json
    refused = cli(*words.split())
    assert (refused.code, said in refused.err) == (2, True), refused.err
    assert cli("status", "--json").json == before


def test_a_task_that_cannot_be_taken_off_keeps_the_run_from_being_done(cli, repo):
    cli.run({"a": "touch a", "b": "touch b"}, jobs=1, check="test -e a -o ! -e b")
    cli("drop", "--task", "a")
    ran = cli("resume", "--json")
    assert (ran.code, ran.json["check"], ran.tasks["a"]["done"]) == (1, "passed", False)
    assert "could not be taken off" in ran.tasks["a"]["reason"]
    assert cli("accept").code == 1 and repo.files("main") == ["README.md"]

    cli("drop", "--task", "b")
    ran = cli("resume", "--retry-failed", "--json")
    assert ran.statuses == {"a": "dropped", "b": "dropped"}
    assert repo.files(ran.json["head"]) == ["README.md"]


def test_a_task_that_was_accepted_and_is_dropped_leaves_with_the_next_accept(cli, repo):
    cli.run({"a": "touch a", "b": "touch b"})
    cli("accept"), cli("drop", "--task", "a")
    assert cli("resume").code == 0 and "no task made" not in cli("review").out
    assert "Reverted by" in cli("review", "--task", "a").out
    assert "taken out again: a." in cli("accept").out
    assert repo.files("main") == ["README.md", "b"]


def test_a_task_that_was_merged_by_hand_and_is_dropped_leaves_too(cli, repo):
    branch = cli.run({"a": "touch a", "b": "touch b"}).json["branch"]
    repo.git("merge", "--no-ff", "-m", "Merge", branch)
    cli("drop", "--task", "a"), cli("add", "--task", "c", "--command", "touch c"), cli("resume")
    assert cli("accept").code == 0 and repo.files("main") == ["README.md", "b", "c"]


def test_a_sync_that_has_merged_cannot_be_dropped(cli, repo):
    cli.run({"a": "touch a"})
    repo.commit({"mine": "mine"})
    cli("sync"), cli("resume")
    refused = cli("drop", "--task", "sync")
    assert refused.code == 2 and "would undo commits of the target" in refused.err


def test_a_dropped_branch_comes_back_only_whole(cli, repo):
    cli.run({"a": "touch a"})
    repo.branch("feat", {"one": "1"})
    cli("add", "--task", "f", "--from", "feat"), cli("resume")
    cli("drop", "--task", "f"), cli("resume")
    refused = cli("add", "--task", "g", "--from", "feat")
    assert refused.code == 2 and "git rebase --no-ff" in refused.err
    fork = refused.err.split("--no-ff ")[1][:12]
    repo.git("-c", "user.name=Later", "rebase", "--no-ff", fork, "feat")
    repo.git("switch", "-q", "main")
    assert cli("add", "--task", "g", "--from", "feat").code == 0
    assert repo.files(cli("resume", "--json").json["head"]) == ["README.md", "a", "one"]


@pytest.mark.parametrize("first", ["touch a", "touch a; false"], ids=["done", "failed"])
def test_each_submit_lands_the_worktree_as_it_is_now(cli, repo, first):
    cli.run({"a": first}, check="test ! -e bad")
    worktree = opened(cli, "--task", "a").path

    def submit(new, old=None):
        (worktree / new).touch()
        if old:
            (worktree / old).unlink()
        assert cli("submit", "--task", "a").code == 0
        ran = cli("resume", "--json")
        return ran.code, repo.files(ran.json["head"])

    assert submit("debug") == (0, ["README.md", "a", "debug"])
    assert submit("bad", "debug") == (1, ["README.md", "a", "debug"])
    assert submit("good", "bad") == (0, ["README.md", "a", "good"])


def test_hand_made_work_lands_with_no_key_and_frees_what_needs_it(cli, repo):
    tasks = CLASH | {"after": {"command": "cp README.md after", "needs": "b"}}
    tasks["b"] = (
        'until git log "braidwork/$BRAIDWORK_RUN" | grep -q "Task: a"; do sleep 0.05; done; '
    )
    tasks["b"] += CLASH["b"]
    run = cli.run(tasks, max_repairs=0, setup="echo made > built").json["run"]
    assert f"braidwork open {run} --task b" in cli("status").out
    cli("tell", "--task", "b", "-m", "Keep both.")
    assert "ANTHROPIC_API_KEY" in cli("resume").err

    worktree = opened(cli, "--task", "b")
    assert (worktree.path / "built").read_text() == "made\n"
    assert "conflict markers in README.md" in cli("submit", "--task", "b").err
    worktree.write({"README.md": "a and b\n"})
    worktree.git("commit", "-qam", "Resolve")
    assert "not submitted" in cli("clean", run, "--force").out
    assert opened(cli, "--task", "b").read("HEAD", "README.md") == "a and b"

    cli("submit", "--task", "b")
    ran = cli("resume", "--json")
    assert (ran.code, repo.read(ran.json["head"], "after")) == (0, "a and b")
    assert "built" not in repo.files(ran.json["head"])
    assert (opened(cli).path / "after").exists()
    cli("accept")
    assert cli("clean", "--json").json["runs"] == [run] and not worktree.path.exists()


def test_a_branch_that_was_sent_back_and_then_fixed_lands_with_no_key(cli, repo):
    for name in "ab":
        repo.branch(name, {"README.md": f"{name}\n"})
    cli("merge", "a"), cli("add", "--task", "late", "--from", "b")
    assert cli("resume", "--json").statuses["late"] == "conflict"
    cli("tell", "--task", "late", "-m", "Keep both.")
    repo.git("switch", "-q", "b"), repo.git("merge", "-q", "--strategy=ours", "a", "-m", "Merge")
    repo.git("switch", "-q", "main")
    assert cli("resume", "--json").statuses == {"a": "merged", "late": "merged"}


def test_a_coder_repairs_a_sync_which_may_change_protected_files(cli, repo, anthropic):
    repo.commit({"tests/t": "old\n"})
    anthropic.script = by_task(
        a=[use("write", path="README.md", content="a\n"), "Done."],
        sync=[use("write", path="README.md", content="both\n"), "Both."],
    )
    cli.run({"a": {"prompt": "Go."}}, protect=["tests/**"])
    assert "already has all" in cli("sync").err
    repo.commit({"README.md": "main\n", "tests/t": "new\n"})
    repo.write({"private": ""})
    cli("sync")
    ran = cli("resume", "--json")
    assert ran.statuses == {"a": "merged", "sync": "merged"}
    assert "first side is from a" in said_last(anthropic.requests[2])
    assert cli("accept").code == 0 and repo.git("rev-parse", "main") == ran.json["head"]
    assert repo.files("main") == ["README.md", "tests/t"]


def test_accept_honours_ff_only_takes_a_message_and_mentions_the_upstream(cli, repo):
    cli.run({"a": "touch a"})
    repo.commit({"later": ""})
    repo.branch("upstream", {"theirs": ""})
    repo.git("branch", "--set-upstream-to", "upstream"), repo.git("config", "merge.ff", "only")
    refused = cli("accept")
    assert (refused.code, "braidwork sync" in refused.err) == (2, True)
    accepted = cli("accept", "-m", "Add a\n\nAnd why.")
    assert repo.git("log", "-1", "--format=%B").startswith("Add a\n\nAnd why.")
    assert "upstream has 1 commit that main lacks" in accepted.err
    assert repo.git("rev-list", "--merges", "main") == ""


def test_what_has_merged_is_accepted_while_the_rest_runs(cli, repo, tmp_path):
    late = f"until test -e {tmp_path}/go; do sleep 0.05; done; touch b"
    process = cli.spawn("run", "--plan", cli.plan({"a": "touch a", "b": late}))
    eventually(lambda: "merged" in cli("status").out)
    assert cli("accept", "--json").json["tasks"] == ["a"]
    (tmp_path / "go").touch()
    assert cli.finish(process).code == 0
    assert cli("accept", "--json").json["tasks"] == ["b"]
    assert repo.files("main") == ["README.md", "a", "b"]


def test_notify_gets_the_report_when_the_run_waits_and_when_it_ends(cli, anthropic, tmp_path):
    log = tmp_path / "log"
    anthropic.script = by_task(a=[use("bash", command="touch a"), "Done."])
    rules, notify = {"coder": {"ask": "touch *"}}, f"(cat; echo) >> {log}; exit 7"
    assert cli.run({"a": {"prompt": "Go."}}, "--notify", notify, workers=rules).code == 3
    cli("approve")
    ran = cli("resume")
    assert (ran.code, "The notify command exited 7" in ran.err) == (0, True)
    waiting, done = map(json.loads, log.read_text().splitlines())
    assert (waiting["questions"][0]["command"], done["status"]) == ("touch a", "done")


def test_an_added_plan_is_described_as_in_a_dry_run(cli, repo):
    cli.run({"a": "touch a"})
    repo.write({"more.md": "# More\n\n### Task 1: One\n\nDo one.\n\n### Task 2: Two\n\nDo two.\n"})
    dry = cli("run", "--plan", "more.md", "--dry-run", "--json").err
    assert "Read as" in dry and dry in cli("add", "--plan", "more.md").err
