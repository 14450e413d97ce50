"""Time `braidwork merge` on 24 branches of click, one of which has a fault, for two versions.

    python benchmarks/blame.py CLICK_CLONE OTHER_BRAIDWORK [--python PYTHON_WITH_PYTEST]

Each round runs this braidwork and then the other, each on a fresh clone.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASE = "7925a341"
BRANCHES = [f"b{number}" for number in range(24)]
BAD = "b13"
FAULT = "src/click/formatting.py", '_("Usage:")', '_("usage:")'


def prepare(clone, root):
    def git(*args):
        identity = "-c", "user.name=bench", "-c", "user.email=bench@localhost"
        subprocess.run(["git", "-C", root, *identity, *args], check=True, capture_output=True)

    root.mkdir()
    git("clone", clone.resolve(), ".")
    for branch in BRANCHES:
        git("switch", "-c", branch, BASE)
        (root / f"src/click/_{branch}.py").write_text(f'NAME = "{branch}"\n')
        if branch == BAD:
            path, right, wrong = FAULT
            (root / path).write_text((root / path).read_text().replace(right, wrong))
        git("add", "--all")
        git("commit", "-m", branch)
    git("switch", "-c", "target", BASE)


def measure(braidwork, clone, python):
    """Return the seconds, the processor's seconds, and the number of whole runs of the suite."""
    with tempfile.TemporaryDirectory() as home:
        prepare(clone, root := Path(home, "click"))
        check = f"PYTHONPATH=src {python} -m pytest -q"
        options = ["--check", check, "--output-format", "stream-json"]
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8"}
        started, used = time.monotonic(), processor_seconds()
        command = [braidwork, "merge", *BRANCHES, *options]
        ran = subprocess.run(command, cwd=root, env=env, capture_output=True)
        taken = time.monotonic() - started, processor_seconds() - used
    *events, report = map(json.loads, ran.stdout.splitlines())
    assert [task["id"] for task in report["tasks"] if not task["done"]] == [BAD], report
    return *taken, sum(event["type"] == "checked" for event in events)


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    programs = Path(sys.executable).with_name("braidwork"), args.other.absolute()
    for _ in range(args.rounds):
        ours, theirs = (measure(program, args.clone, args.python) for program in programs)
        for what, mine, other in zip(("seconds", "CPU", "whole runs"), ours, theirs, strict=True):
            print(f"{what}: {mine:.1f} / {other:.1f} = {mine / other:.2f}", end="; ")
        print(flush=True)


if __name__ == "__main__":
    main()
