"""Workers die, freeze and leave, the server restarts, and the command that started it all goes."""

import signal

import pytest

from braidwork.orchestrator.temporal import client
from tests.support.anthropic_server import turn_of, use
from tests.support.cli import by_task, said_last
from tests.support.fleet import held_at, holder, merges
from tests.support.processes import eventually


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 4.0)


def test_workers_killed_mid_task_and_mid_landing_are_taken_over(
    cli, repo, remote, afar, own_fleet, model, tmp_path
):
    working, landing = tmp_path / "working", tmp_path / "landing"
    model.script = by_task(
        a=[use("write", path="a", content="a\n"), use("bash", command=held_at(working)), "Done."]
    )
    own_fleet.add(), own_fleet.add()
    tasks = {"a": {"prompt": "Go."}, "b": {"command": "touch b", "needs": ["a"]}}
    plan = cli.plan(tasks, check=f"if test -e b; then {held_at(landing)}; fi", max_tokens=10**6)
    run = cli("run", "--plan", plan, "--detach", *afar).out.strip()

    first = holder(own_fleet, working)
    eventually(lambda: cli("status", "--json").json["usage"]["turns"] == 2)  # it has saved
    first.kill()
    second = holder(own_fleet, landing)
    second.kill()
    own_fleet.add(home=first.home)
    ran = cli("status", "--watch", "--json")

    assert (ran.code, ran.json["check"], merges(repo, ran.json)) == (0, "passed", ["a", "b"])
    assert remote.git("rev-parse", f"braidwork/{run}") == ran.json["head"]
    assert repo.read(ran.json["head"], "a") == "a"
    assert "You were interrupted" in said_last(model.requests[2])
    assert turn_of(model.requests[2]) == 1  # it went on, and did not start again
    assert "had a was lost. The rest of its share, 49" in ran.json["warnings"][0]
    assert "had the merge queue was lost" in ran.json["warnings"][1]
    assert any("/a/rescued-" in ref for ref in remote.refs("refs/braidwork-attempts"))


def test_a_worker_that_wakes_too_late_overwrites_nothing_and_one_that_leaves_hands_back(
    cli, repo, remote, afar, own_fleet, tmp_path
):
    freezing, leaving = tmp_path / "freezing", tmp_path / "leaving"
    own_fleet.add(jobs=1), own_fleet.add(jobs=1)
    tasks = {
        "a": f'{held_at(freezing)}; echo "$HOME" > a',
        "b": {"command": f"{held_at(leaving)}; touch b", "needs": ["a"]},
    }
    run = cli("run", "--plan", cli.plan(tasks), "--detach", *afar).out.strip()
    frozen = holder(own_fleet, freezing)
    frozen.send_signal(signal.SIGSTOP)
    freezing.with_suffix(".go").touch()
    leaver = holder(own_fleet, leaving)
    assert "had a was lost" in cli("status").out
    before = remote.git("for-each-ref", "refs/heads", f"refs/braidwork/{run}")

    frozen.send_signal(signal.SIGCONT)
    (late,) = eventually(lambda: remote.refs("refs/braidwork-attempts"))
    assert remote.read(late, "a") == str(frozen.home)
    assert remote.git("for-each-ref", "refs/heads", f"refs/braidwork/{run}") == before

    leaver.terminate()
    ran = cli("status", "--watch", "--json")
    assert (leaver.wait(), merges(repo, ran.json)) == (0, ["a", "b"])
    assert repo.read(ran.json["head"], "a") == str(leaver.home)
    # One has turned up and accounted for its share, and the other said that it was going.
    assert not [text for text in ran.json["warnings"] if "had a " in text or "had b " in text]


def test_a_run_outlives_its_command_and_a_restart_of_the_server(
    cli, repo, server, temporal, tmp_path
):
    mark = tmp_path / "mark"
    tasks = {"a": f"{held_at(mark)}; touch a", "b": {"command": "touch b", "needs": ["a"]}}
    process = cli.spawn("run", "--plan", cli.plan(tasks), *temporal)
    eventually(mark.exists, 90)
    process.send_signal(signal.SIGTERM)
    assert "goes on" in cli.finish(process).err

    server.kill()
    try:
        ran = cli("status", "--json")
        assert (ran.json["status"], "may be out of date" in ran.err) == ("running", True)
        refused = cli("stop")
        assert (refused.code, "cannot be used" in refused.err) == (2, True)
    finally:
        server.start()
    mark.with_suffix(".go").touch()
    eventually(lambda: cli("status", "--json").json["status"] == "done", 120)
    assert merges(repo, cli("review", "--json").json) == ["a", "b"]
    assert cli("accept").code == 0
    assert (repo.path / "b").exists()
