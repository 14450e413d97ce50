"""A request to stop a task holds wherever the task is, or fails and says why."""

from tests.support.processes import eventually


def test_before_a_resume_has_taken_up_the_run(cli, tmp_path):
    gate = f"test -e {tmp_path}/go"
    tasks = {"a": f"{gate} && touch a {tmp_path}/ran", "b": f"{gate} && touch b"}
    cli.run(tasks)
    assert "will not run a" in cli("stop", "--task", "a").err
    (tmp_path / "go").touch()
    assert cli("resume", "--retry-failed", "--json").statuses == {"a": "stopped", "b": "merged"}
    assert not (tmp_path / "ran").exists()
    assert cli("resume").code == 0


def test_too_late(cli, tmp_path):
    wait = f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.05; done"
    process = cli.spawn(
        "run", "--plan", cli.plan({"a": "touch a", "b": {"command": wait, "needs": "a"}})
    )
    eventually((tmp_path / "began").exists)
    ran = cli("stop", "--task", "a")
    assert ran.code == 2 and "too late" in ran.err and "--without a" in ran.err
    (tmp_path / "go").touch()
    assert cli.finish(process).code == 0
