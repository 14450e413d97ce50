"""`--detach`, and following a run from another process."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import by_task
from tests.support.processes import eventually, is_alive


def test_a_detached_run_is_running_at_once_and_watch_exits_as_it_does(cli, repo, gate):
    repo.write({"trio.py": "raise SystemExit('a file of the project was imported')"})
    tasks = {"a": f"{gate.wait}; touch a", "b": "sleep 1000", "c": "exit 1"}
    started = cli.run(tasks, "--detach")
    id, pid = started.json["run"], started.json["pid"]
    assert (started.code, cli("status", id, "--json").json["status"]) == (0, "running")
    assert os.getsid(pid) == pid

    assert cli("stop", id, "--task", "b", "--json").json["status"] == "running"
    gate.open()
    watched = cli("status", id, "--watch", "--json")
    assert (watched.code, watched.statuses) == (1, {"a": "merged", "b": "stopped", "c": "failed"})
    eventually(lambda: not is_alive(pid))
    assert "c failed: The command exited 1." in Path(started.json["log"]).read_text()


def test_stop_watch_and_resume_work_on_a_run_in_the_background(cli, gate):
    id = cli("run", "--plan", cli.plan({"a": f"{gate.wait}; touch a"}), "--detach").out.strip()
    watcher = cli.spawn("status", id, "--watch")
    assert "a started" in watcher.stderr.readline() + watcher.stderr.readline()
    assert cli("stop", id, "--json").json["status"] == "stopped"
    watched = cli.finish(watcher)
    assert watched.code == 130 and f"Run {id}: stopped" in watched.out

    assert cli("resume", "--detach").out == f"{id}\n"
    assert cli("status", "--json").json["status"] == "running"
    assert cli("resume", "--detach").code == 2
    gate.open()
    assert cli("status", "--watch").code == 0


def test_watch_ends_when_the_runs_process_dies(cli, gate):
    pid = cli.run({"a": gate.wait}, "--detach").json["pid"]
    os.kill(pid, signal.SIGKILL)
    watched = cli("status", "--watch", "--json")
    assert (watched.code, watched.json["reason"]) == (1, "Its process died.")


def test_a_merge_goes_to_the_background_and_its_records_can_be_streamed_later(cli, repo):
    repo.branch("side", {"side": "x"})
    assert cli("merge", "side", "--check", "true", "--detach").code == 0
    watched = cli("status", "--watch", "--output-format", "stream-json")
    *records, report = map(json.loads, watched.out.splitlines())
    assert [one["status"] for one in records if one["type"] == "task_changed"] == ["merged"]
    assert (watched.code, report["status"]) == (0, "done")


@pytest.mark.parametrize(
    ("task", "cause"),
    [({"command": "true", "needs": "b"}, "'b'"), ({"prompt": "Go."}, "ANTHROPIC_API_KEY")],
)
def test_bad_input_is_refused_in_the_foreground(cli, task, cause):
    refused = cli.run({"a": task}, "--detach")
    assert (refused.code, refused.out) == (2, "") and cause in refused.err
    assert "There is no run" in cli("status", "--watch").err


def test_a_process_that_dies_on_its_way_up_is_reported(cli, monkeypatch):
    plan = cli.plan({"a": "touch a"})
    with monkeypatch.context() as patch:
        patch.setattr("braidwork.cli.background.PROGRAM", ["false"])
        failed = cli("run", "--plan", plan, "--detach")
    assert (failed.code, failed.out) == (1, "") and "braidwork resume" in failed.err
    assert cli("resume").code == 0


def test_status_lists_the_runs_with_the_newest_first(cli):
    first, second = (cli.run({id: "touch $BRAIDWORK_TASK"}).json["run"] for id in "ab")
    cli("discard", first)
    rows = [row.split() for row in cli("status").out.partition("Runs\n")[2].splitlines()]
    assert sorted(rows, reverse=True) == rows
    assert sorted(rows, key=lambda row: row[-1]) == [
        [first, "discarded", "1/1", "a"],
        [second, "done", "1/1", "b"],
    ]


def test_a_goal_sent_to_the_background_says_that_its_plan_will_not_be_shown(cli, anthropic):
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Look.", "read_only": True}])
    anthropic.script = by_task(planner=[plan, "Done."], a=["Seen."])
    assert "plan runs without being shown" in cli("run", "Look", "--detach").err
    assert cli("status", "--watch").code == 0
    eventually(lambda: "is not running" in cli("stop").err)
    resumed = cli("resume", "--detach")
    assert (resumed.code, "without being shown" in resumed.err) == (0, False)
