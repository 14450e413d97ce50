"""What goes wrong with the machine is no task's fault, and `resume` goes on."""

import json
import sqlite3
import subprocess
import sys

import pytest

from tests.support.clock import LIMIT, Clock
from tests.support.processes import eventually
from tests.support.sandboxes import use_backend

FILL = "head -c 3000000 /dev/zero > out"


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        (f"{FILL} && rm out && touch a", {}),
        ("touch a", {"check": f"trap 'rm -f out' EXIT; test ! -e a || {FILL}"}),
        ("touch a", {"setup": FILL, "check": "true"}),
    ],
    ids=["task", "check", "setup"],
)
def test_a_full_disk(cli, home, tmp_path, monkeypatch, command, settings):
    use_backend("bubblewrap", tmp_path, monkeypatch)  # here it only mounts a small disk
    braidwork, plan = f"{sys.executable} -m braidwork", cli.plan({"a": command}, **settings)
    script = f"""
        head -c 18000000 /dev/zero > ~/.cache/filler
        {braidwork} run --plan {plan} --sandbox off --json > ~/full.json
        rm ~/.cache/filler
        {braidwork} resume --json > ~/resumed.json
    """
    disk = ["--dev-bind", "/", "/", "--size", "20000000", "--tmpfs", home / ".cache"]
    subprocess.run(["bwrap", *disk, "sh", "-c", script], check=True, capture_output=True)
    full, resumed = (json.loads((home / f"{n}.json").read_text()) for n in ("full", "resumed"))
    assert (full["status"], full["tasks"][0]["status"]) == ("stopped", "stopped")
    assert "Make room on the disk" in full["reason"]
    assert resumed["tasks"][0]["files"] == ["a"]


def test_a_cache_that_cannot_be_written(cli, home):
    (home / ".cache").write_text("A file is in the way.")
    ran = cli.run({"a": "touch a"}, check="true")
    assert ran.statuses == {"a": "stopped"} and "cannot be written to" in ran.json["reason"]
    (home / ".cache").unlink()
    assert cli("resume").code == 0


@pytest.mark.parametrize("own_check", [False, True])
def test_a_setup_that_stops_working_halfway_through(cli, tmp_path, own_check):
    outage = f"test -e {tmp_path}/over || touch {tmp_path}/down"
    second = {"command": f"touch b; {outage}", "needs": "a"} | (
        {"check": "true"} if own_check else {}
    )
    ran = cli.run({"a": "touch a", "b": second}, setup=f"test ! -e {tmp_path}/down", check="true")
    assert ran.statuses == {"a": "merged", "b": "stopped"} and "setup" in ran.json["reason"]
    (tmp_path / "down").rename(tmp_path / "over")
    assert cli("resume").code == 0


@pytest.mark.parametrize("who", ["task", "check"])
def test_a_suspension_makes_no_time_limit_run_out(cli, tmp_path, who):
    wait = f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.05; done"
    if who == "task":
        plan = cli.plan({"a": {"command": f"{wait}; touch a", "timeout": LIMIT}})
    else:
        check = f"test ! -e a || {{ {wait}; }}"
        plan = cli.plan({"a": "touch a"}, check=check, check_timeout=LIMIT, max_repairs=0)
    clock = Clock(cli)
    process = cli.spawn("run", "--plan", plan, "--json")
    eventually((tmp_path / "began").exists)
    clock.suspend(process)
    (tmp_path / "go").touch()
    assert cli.finish(process).statuses == {"a": "merged"}


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE header SET body = '{}'",
        "UPDATE facts SET body = 'not JSON'",
        "DELETE FROM facts WHERE number = 1",
        "DROP TABLE facts",
        "DELETE FROM header",
    ],
)
def test_one_broken_run_breaks_neither_status_nor_clean(cli, repo, damage):
    sound, broken = (cli.run({"a": "touch a"}).json["run"] for _ in range(2))
    with sqlite3.connect(repo.path / ".git/braidwork/runs" / broken / "journal.sqlite") as db:
        db.execute(damage)
    db.close()
    ran = cli("status")
    assert sound in ran.out and f"{broken}  unreadable" in ran.out
    assert "journal" in cli("status", broken).err
    assert cli("clean").code == 0 and repo.refs(f"refs/braidwork/{broken}")
    assert cli("clean", "--force").code == 0
    assert not (repo.path / ".git/braidwork/runs" / broken).exists()
