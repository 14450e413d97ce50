"""Two runs at once in one repository, a flood of output, a kill -9, and what a command costs.

    python benchmarks/stress.py [--tasks 500] [--jobs 32] [--megabytes 2048]

Prints its figures as JSON, and exits 1 if a promise did not hold. All that it makes is temporary.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import trio

from braidwork.core.processes.run import run_process
from braidwork.workspaces.sandbox.backend import Confinement, Rules
from braidwork.workspaces.sandbox.bubblewrap import Bubblewrap
from braidwork.workspaces.sandbox.landlock import Landlock

MOST_MEGABYTES = 200


def git(repo: Path, *arguments: str) -> str:
    who = ("-c", "user.name=Stress", "-c", "user.email=stress@example.com")
    return subprocess.check_output(["git", *who, *arguments], cwd=repo, text=True)


def start(repo: Path, name: str, commands: list[str], jobs: int) -> subprocess.Popen[bytes]:
    tasks = [{"id": f"t{number}", "command": command} for number, command in enumerate(commands)]
    plan = repo.with_name(f"{name}.plan.json")
    plan.write_text(json.dumps({"check": "test -f README", "jobs": jobs, "tasks": tasks}))
    argv = [sys.executable, "-m", "braidwork", "run", "--plan", str(plan), "--json"]
    env = os.environ | {"XDG_CACHE_HOME": str(repo.with_name("cache")), "TMPDIR": str(repo.parent)}
    with repo.with_name(name).open("w") as out, repo.with_name(f"{name}.log").open("w") as log:
        return subprocess.Popen(argv, cwd=repo, env=env, stdout=out, stderr=log)


def finish(repo: Path, name: str, process: subprocess.Popen[bytes]) -> tuple[Any, int]:
    """Its report, and in megabytes the peak memory of the largest of its processes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        print(repo.with_name(f"{name}.log").read_text()[-3000:], file=sys.stderr)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return json.loads(repo.with_name(name).read_text()), usage.ru_maxrss // unit


def crowd(repo: Path, tasks: int, jobs: int) -> dict[str, Any]:
    """Each task commits a file of its own, so workers' git runs beside braidwork's."""
    started, names = time.monotonic(), ("first", "second")
    script = "echo $BRAIDWORK_TASK > {}-$BRAIDWORK_TASK && git add -A && git commit -qm work"
    processes = {name: start(repo, name, [script.format(name)] * tasks, jobs) for name in names}
    statuses, right, peaks = Counter[str](), True, []
    for name, process in processes.items():
        report, peak = finish(repo, name, process)
        statuses.update(task["status"] for task in report["tasks"])
        files = set(git(repo, "ls-tree", "--name-only", report["head"]).split())
        right &= files == {"README", *(f"{name}-t{number}" for number in range(tasks))}
        right &= report["status"] == "done" and not report["warnings"]
        peaks.append(peak)
    seconds = round(time.monotonic() - started, 1)
    git(repo, "fsck", "--strict", "--no-dangling", "--no-progress")
    return {"ok": right, "tasks": statuses, "seconds": seconds, "peak_mb": max(peaks)}


def flood(repo: Path, megabytes: int) -> dict[str, Any]:
    started = time.monotonic()
    command = f"yes | head -c {megabytes * 2**20}; echo the end"
    report, peak = finish(repo, "flood", start(repo, "flood", [command], 1))
    right = report["tasks"][0]["summary"].endswith("the end") and peak < MOST_MEGABYTES
    return {"ok": right, "seconds": round(time.monotonic() - started, 1), "peak_mb": peak}


def crash(repo: Path) -> dict[str, Any]:
    """How long a daemon that ignores SIGTERM outlives a braidwork that is killed outright."""
    nap = f"sleep 30.{os.getpid()}"
    process = start(repo, "crash", [f"trap '' TERM; (setsid {nap} &); sleep 30"], 1)

    def alive() -> bool:
        return nap in subprocess.check_output(["ps", "-A", "-o", "args="], text=True).split("\n")

    while not (seen := alive()) and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    killed = time.monotonic()
    process.wait()
    while alive():
        time.sleep(0.01)
    return {"ok": seen, "seconds": round(time.monotonic() - killed, 2)}


async def overhead(repo: Path) -> dict[str, float]:
    """The median milliseconds to run a shell that does nothing, by how it is started."""

    async def median(how: Confinement, *, trusted: bool = False) -> float:
        argv, times = [*how.prefix, "sh", "-c", ":"], []
        for _ in range(25):
            started = time.perf_counter()
            await run_process(argv, cwd=repo, env=os.environ, trusted=trusted, ruleset=how.ruleset)
            times.append(time.perf_counter() - started)
        return round(statistics.median(times) * 1000, 1)

    figures = {
        "as git": await median(Confinement(), trusted=True),
        "guard": await median(Confinement()),
    }
    for backend in (Landlock(), Bubblewrap()):
        if not await backend.fault(network=True):
            with backend.confine(Rules([repo])) as confined:
                figures[f"guard and {backend.name}"] = await median(confined)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=500, help="in each of the two runs")
    parser.add_argument("--jobs", type=int, default=32, help="in each of the two runs")
    parser.add_argument("--megabytes", type=int, default=2048, help="that the command prints")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="stress-") as folder:
        (repo := Path(folder, "project")).mkdir()
        (repo / "README").write_text("A repository to crowd.\n")
        git(repo, "init", "-q", "-b", "main")
        git(repo, "add", "README")
        git(repo, "commit", "-q", "--no-gpg-sign", "-m", "Start")
        figures = {
            "crowd": crowd(repo, given.tasks, given.jobs),
            "flood": flood(repo, given.megabytes),
            "crash": crash(repo),
        }
        print(json.dumps(figures | {"command_ms": trio.run(overhead, repo)}, indent=2))
    return 0 if all(part["ok"] for part in figures.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
