"""Stopping in every way, and going on."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from braidwork.orchestrator.storage.journal import Journal
from tests.support.anthropic_server import Rejection, Reply, turn_of, use
from tests.support.cli import by_task, said_last, speaker_of
from tests.support.processes import eventually
from tests.support.repos import Repo


def hang_once(flag):
    """A command that hangs the first time, and says so by making a file."""
    return f"test -e {flag} || {{ touch partial {flag}; sleep 1000; }}"


def journal_of(repo):
    (path,) = repo.path.glob(".git/braidwork/runs/*/journal.sqlite")
    return path


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL", "stop"])
def test_a_stopped_run_goes_on_where_it_was(cli, repo, anthropic, tmp_path, how):
    anthropic.script = by_task(
        coder=[
            use("write", path="first", content="kept"),
            use("bash", command=f"touch second; {hang_once(tmp_path / 'coder')}"),
            use("bash", command="cp first third"),
            "Done.",
        ]
    )
    tasks = {
        "early": f"echo ran >> {tmp_path}/early; touch early",
        "coder": {"prompt": "Write.", "needs": "early"},
        "command": {
            "command": f"echo x >> log; {hang_once(tmp_path / 'command')}",
            "needs": "early",
        },
        "last": {"command": "touch last", "needs": ["coder", "command"]},
    }
    process = cli.spawn("run", "--plan", cli.plan(tasks, check="true"), "--json")
    eventually(lambda: (tmp_path / "coder").exists() and (tmp_path / "command").exists())
    assert cli("status", "--json").json["status"] == "running"
    assert cli("resume").code == 2

    if how == "stop":
        assert cli("stop", "--json").json["status"] == "stopped"
    else:
        process.send_signal(getattr(signal, how))
    ended = cli.finish(process)
    stopped = cli("status", "--json")
    assert stopped.json["status"] == "stopped"
    assert list(stopped.statuses.values()) == ["merged", "stopped", "stopped", "stopped"]
    if how != "SIGKILL":
        assert (ended.code, ended.json) == (130, stopped.json)
        assert stopped.tasks["coder"]["files"] == ["first", "partial", "second"]

    ran = cli("resume", "--json")
    head, run = ran.json["head"], ran.json["run"]
    assert (ran.code, anthropic.invalid, len(anthropic.requests)) == (0, [], 5)
    assert turn_of(anthropic.requests[2]) == 1 and "touch second" in said_last(
        anthropic.requests[2]
    )
    assert (tmp_path / "early").read_text() == "ran\n"
    assert (repo.read(head, "third"), repo.read(head, "log")) == ("kept", "x")
    assert "second" in repo.files(head) and ran.tasks["command"]["files"] == ["log"]
    assert "partial" in repo.files(f"refs/braidwork-attempts/{run}/command/1")
    assert ran.json["usage"]["input_tokens"] == anthropic.input_tokens


def test_the_second_ctrl_c_leaves_at_once_and_still_loses_nothing(cli, repo, tmp_path):
    stubborn = f"trap '' TERM; echo draft > a; {hang_once(tmp_path / 'began')}"
    process = cli.spawn("run", "--plan", cli.plan({"a": stubborn}))
    eventually((tmp_path / "began").exists)
    process.send_signal(signal.SIGINT)
    while "Stopping" not in process.stderr.readline():
        pass
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).code == 130

    run = cli("resume", "--json").json["run"]
    assert repo.read(f"refs/braidwork-attempts/{run}/a/1", "a") == "draft"


def test_one_task_can_be_stopped_while_the_run_goes_on(cli, tmp_path):
    tasks = {"a": hang_once(tmp_path / "a"), "b": "touch b", "c": "touch c"}
    process = cli.spawn("run", "--plan", cli.plan(tasks), "--jobs", 1, "--json")
    eventually((tmp_path / "a").exists)
    assert cli("stop", "--task", "c", "--json").statuses == {
        "a": "running",
        "b": "pending",
        "c": "stopped",
    }
    cli("stop", "--task", "a")
    assert cli.finish(process).statuses == {"a": "stopped", "b": "merged", "c": "stopped"}
    assert cli("resume").code == 0


def test_spend_carries_over_and_a_flag_raises_the_limit(cli, anthropic):
    turns = [use("write", path=f"f{n}", content="word " * 400) for n in range(12)]
    anthropic.script = by_task(a=[*turns, "Done."])
    first = cli.run({"a": {"prompt": "Write."}}, "--max-tokens", 12_000)
    assert (first.code, first.json["status"], first.tasks["a"]["stop"]) == (1, "stopped", "budget")
    assert "12,000 tokens" in first.json["reason"] and first.tasks["a"]["files"]

    assert cli("resume", "--json").json["status"] == "stopped" and anthropic.billed <= 12_000
    ran = cli("resume", "--max-tokens", 500_000, "--json")
    assert (ran.code, len(ran.tasks["a"]["files"]), len(anthropic.requests)) == (0, 12, 13)
    assert (
        ran.json["usage"]["input_tokens"] + ran.json["usage"]["output_tokens"] == anthropic.billed
    )


def test_a_call_under_way_at_a_crash_is_charged_its_worst_case(cli, anthropic):
    anthropic.script = lambda body: Reply(["Thinking"], fault="hang")
    process = cli.spawn("run", "--plan", cli.plan({"a": {"prompt": "Look.", "read_only": True}}))
    eventually(lambda: anthropic.billed)
    process.kill()
    process.wait()
    anthropic.script = lambda body: "Seen."
    usage = cli("resume", "--json").json["usage"]
    assert usage["estimated"] and usage["input_tokens"] + usage["output_tokens"] > anthropic.billed


def test_the_planner_takes_up_its_plan_after_a_spent_quota(cli, anthropic):
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Write a."}])
    anthropic.script = by_task(planner=[plan], a=[Rejection(402, "billing_error")])
    assert cli("run", "Go", "--json").json["status"] == "stopped"

    anthropic.script = by_task(
        planner=[None, "Finished."], a=[use("bash", command="touch a"), "Done."]
    )
    ran = cli("resume", "--json")
    assert (ran.code, ran.json["summary"], anthropic.invalid) == (0, "Finished.", [])
    *_, planner, _verifier = anthropic.requests
    assert "1 of 1 tasks are done" in said_last(planner)


def test_failed_tasks_run_again_only_when_asked(cli, tmp_path):
    tasks = {"a": f"cp {tmp_path}/input a", "b": {"command": "touch b", "needs": "a"}}
    cli.run(tasks)
    (tmp_path / "input").touch()
    assert cli("resume", "--json").statuses == {"a": "failed", "b": "skipped"}
    assert cli("resume", "--retry-failed", "--json").statuses == {"a": "merged", "b": "merged"}


def test_a_mistyped_check_is_mended_by_a_flag(cli):
    assert cli.run({"a": "touch a"}, check="ture").json["status"] == "stopped"
    assert cli("resume", "--check", "true", "--json").json["check"] == "passed"


def test_resume_leaves_a_checked_out_branch_alone(cli, repo):
    repo.git("switch", "-q", cli.run({"a": "false"}).json["branch"])
    ran = cli("resume", "--retry-failed")
    assert ran.code == 2 and "checked out" in ran.err


def test_a_lock_that_a_crash_left_on_the_branch_does_not_block_resume(cli, repo):
    if (repo.path / ".git/reftable").exists():
        pytest.skip("reftable has one lock for all refs, which is not ours to remove")
    branch = cli.run({"a": "touch a"}, check="false").json["branch"]
    repo.write({f".git/refs/heads/{branch}.lock": ""})
    assert cli("resume", "--check", "true").code == 0


def test_a_full_disk_gives_a_clear_error_and_resume_works(cli, monkeypatch):
    opened = Journal.__init__

    def with_no_room(journal, path):
        opened(journal, path)
        if "draft" not in path.parent.name:
            journal._db.execute("PRAGMA max_page_count = 1")  # SQLite keeps the pages that it has

    tasks = {f"t{n}": f"touch t{n}; seq 400" for n in range(12)}
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "__init__", with_no_room)
        ran = cli.run(tasks)
    assert ran.code == 1 and "disk is full" in ran.out + ran.err
    assert set(cli("resume", "--json").statuses.values()) == {"merged"}


def test_a_torn_last_write_is_dropped(cli, repo, tmp_path):
    tasks = {"a": "touch a", "b": {"command": hang_once(tmp_path / "b"), "needs": "a"}}
    process = cli.spawn("run", "--plan", cli.plan(tasks))
    eventually((tmp_path / "b").exists)
    process.kill()
    process.wait()
    log = Path(f"{journal_of(repo)}-wal")
    log.write_bytes(log.read_bytes()[:-5000])
    Path(f"{journal_of(repo)}-shm").unlink()

    ran = cli("resume", "--json")
    assert ran.statuses == {"a": "merged", "b": "empty"}
    assert repo.git("rev-list", "--count", f"main..{ran.json['head']}") == "1"


def test_a_journal_of_a_newer_format_is_refused(cli, repo):
    cli.run({"a": "true"})
    with contextlib.closing(sqlite3.connect(journal_of(repo))) as db:
        db.execute("PRAGMA user_version = 999")
    ran = cli("status")
    assert ran.code == 2 and "format 999" in ran.err and "Upgrade" in ran.err
    cli.run({"b": "true"})
    ran = cli("status")
    assert ran.code == 0 and "unreadable" in ran.out


def test_with_30_percent_of_requests_failing_no_tool_runs_twice(
    cli, repo, anthropic, quick_retries
):
    tries, faults = Counter(), Counter()

    def script(body):
        me, turn = speaker_of(body), turn_of(body)
        reply = use("bash", command=f"echo {turn} >> {me}") if turn < 3 else "Done."
        tries[me, turn] += 1
        dice = random.Random(f"{me} {turn} {tries[me, turn]}")
        if dice.random() >= 0.3:
            return reply
        faults[fault := dice.choice([429, 529, "error", "cut"])] += 1
        return Rejection(fault, "error") if isinstance(fault, int) else Reply([reply], fault=fault)

    anthropic.script = script
    ran = cli.run({f"t{n}": {"prompt": "Count."} for n in range(20)})
    assert (ran.json["status"], len(faults), anthropic.invalid) == ("done", 4, [])
    assert faults.total() > 0.25 * len(anthropic.requests)
    assert {repo.read(ran.json["head"], id) for id in ran.tasks} == {"0\n1\n2"}


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [path.parent.name] * (marker.encode() in path.read_bytes())
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is promised no orphans")
@pytest.mark.timeout(0)
def test_killed_at_random_moments_a_run_still_ends_right(
    cli, anthropic, tmp_path, request, monkeypatch
):
    monkeypatch.delenv("BRAIDWORK_SANDBOX", raising=False)
    dice, kills = random.Random(5), request.config.getoption("--kills")
    script = [
        use("write", path="coded", content="1"),
        use("write", path="more", content="2"),
        "Done.",
    ]
    anthropic.script = lambda body: script[min(turn_of(body), 2)]
    tasks = {f"t{n}": f"setsid sleep 1000 & sleep 0.{n}; echo {n} >> f{n}" for n in range(5)}
    tasks["coder"] = {"prompt": "Write.", "needs": "t0"}
    tasks["sum"] = {"command": "cat f? coded more >> sum", "needs": list(tasks)}
    plan = cli.plan(tasks, check="sleep 0.05", jobs=3)

    while kills > 0:
        repo = Repo.make(tmp_path / f"round-{kills}")
        marker = f"MARKER={repo.path}"
        while True:
            begun = any(repo.path.glob(".git/braidwork/runs/[0-9]*"))
            arguments = ["resume"] if begun else ["run", "--plan", plan]
            env = os.environ | {"MARKER": str(repo.path)}
            process = cli.spawn(*arguments, "-C", repo.path, "--json", env=env)
            if kills > 0:  # after some lines of progress, and a little more
                for _ in range(dice.randint(1, 16)):
                    process.stderr.readline()
                time.sleep(dice.random() * 0.15)
                process.kill()
            ran = cli.finish(process)
            eventually(lambda marker=marker: not processes_with(marker), seconds=2)
            if ran.code != -signal.SIGKILL:
                break
            kills -= 1

        assert ran.code == 0, ran.out + ran.err
        head = ran.json["head"]
        assert repo.read(head, "sum") == "0\n1\n2\n3\n4\n12" and len(repo.files(head)) == 9
        trailers = repo.git("log", "--format=%(trailers:key=Braidwork-Task,valueonly)", head)
        assert sorted(trailers.split()) == sorted(tasks)
        fsck = ["git", "fsck", "--no-dangling", "--no-progress"]
        assert subprocess.check_output(fsck, cwd=repo.path, stderr=subprocess.STDOUT) == b""


def test_dollars_that_are_known_count_though_another_call_had_no_price(cli, anthropic, tmp_path):
    write = [use("bash", command='touch "$BRAIDWORK_TASK"'), "Done."]
    anthropic.script = by_task(dear=write, unpriced=write, late=write)
    tasks = {
        "dear": {"prompt": "Go."},
        "unpriced": {"prompt": "Go.", "model": "anthropic:unlisted"},
        "gate": {"command": f"test -e {tmp_path}/open", "needs": ["dear", "unpriced"]},
        "late": {"prompt": "Go.", "needs": "gate", "model": "anthropic:cheap"},
    }
    prices = {
        "anthropic:dear": {"input": 1e4, "output": 1e4},
        "anthropic:cheap": {"input": 1, "output": 1},
    }
    assert (
        cli.run(tasks, model="anthropic:dear", prices=prices).tasks["dear"]["usage"]["cost_usd"] > 1
    )
    (tmp_path / "open").touch()
    ran = cli("resume", "--retry-failed", "--max-budget-usd", 1, "--json")
    assert "budget of $1" in ran.json["reason"] and len(anthropic.requests) == 4
