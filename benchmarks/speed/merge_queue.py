"""24 branches, each in a worktree of the user's: all good, one bad, and a pair that is bad."""

import json
from collections.abc import Callable
from functools import partial

from benchmarks.speed.by_hand import merge_in_turn
from benchmarks.speed.figures import Figure, peer
from benchmarks.speed.sample import CHECK, Sample, sample, seconds

MERGETRAIN = "mergetrain==3.7.1"
FILES = 2_000
BRANCHES = [f"b{number}" for number in range(24)]
CASES = {"all good": (), "one bad": ("b13",), "a bad pair": ("b7", "b18")}
"""The check fails where all of these have merged."""


def measure() -> list[Figure]:
    figures = []
    for case, bad in CASES.items():
        ours, train = (_timed(bad, queue) for queue in (_braidwork, _mergetrain))
        work = f"Merge 24 branches, {case}"
        figures += [
            Figure(work, "one by one", ours, _timed(bad, _one_by_one), "s", rival=True),
            Figure(work, "mergetrain", ours, train, "s", rival=True),
        ]
    return figures


def _timed(bad: tuple[str, ...], queue: Callable[[Sample, str, bool], float]) -> float:
    broken = " && ".join(f"test -e {branch}.txt" for branch in bad) or "false"
    check = f"{CHECK}; ! {{ {broken}; }}"
    with sample(FILES) as made:
        gates = [{"name": "check", "run": check}]
        settings = {"version": 2, "project": {"name": "bench"}, "gates": gates}
        (made.root / ".mergetrain.yaml").write_text(json.dumps(settings))
        (made.root / ".gitignore").write_text(".mergetrain/\n")
        made.call("sh", "-c", "git add -A && git commit -m settings")
        for branch in BRANCHES:
            made.call("git", "worktree", "add", "-b", branch, made.home / branch)
            work = f"echo > {branch}.txt && git add -A && git commit -m {branch}"
            made.call("sh", "-c", work, cwd=made.home / branch)
        made.call("sh", "-c", "sleep 1; sync")
        for branch in BRANCHES:  # as in a worktree that is more than a second old
            made.call("git", "status", cwd=made.home / branch)
        return queue(made, check, bool(bad))


def _braidwork(made: Sample, check: str, red: bool) -> float:
    return seconds(lambda: made.braidwork("merge", *BRANCHES, "--check", check, held=int(red)))


def _one_by_one(made: Sample, check: str, red: bool) -> float:
    held: list[str] = []
    taken = seconds(lambda: held.extend(merge_in_turn(made, BRANCHES, check)))
    assert len(held) == red
    return taken


def _mergetrain(made: Sample, check: str, red: bool) -> float:
    mergetrain = partial(made.call, peer("mergetrain", MERGETRAIN) / "mergetrain")
    made.call("git", "clone", "--bare", ".", made.home / "origin.git")
    made.call("git", "remote", "add", "--fetch", "origin", made.home / "origin.git")
    for name in BRANCHES:
        mergetrain(
            "enqueue", "--task", name, "--branch", name, "--worktree", made.home / name, "--auto"
        )
    taken = seconds(lambda: mergetrain("daemon", "--once", ok=(0, 1)))
    landed = made.call("git", "-C", made.home / "origin.git", "ls-tree", "main").count(".txt")
    assert len(BRANCHES) - landed in ((1, 2) if red else (0,))  # it holds both of a bad pair
    return taken
