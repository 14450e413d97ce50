"""What people write for themselves: a new worktree for each task, then merge and check in turn."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed.sample import Sample


def work_and_merge(sample: Sample, tasks: Sequence[dict], *, jobs: int, check: str | None) -> None:
    one_at_a_time = threading.Lock()  # git fails at random when worktrees are added side by side

    def work(task: dict) -> str:
        folder = sample.home / task["id"]
        with one_at_a_time:
            sample.call("git", "worktree", "add", "--no-checkout", "-b", task["id"], folder)
        for step in ("git reset --hard", task["command"], "git commit -am work"):
            sample.call("sh", "-c", step, cwd=folder)
        return task["id"]

    with ThreadPoolExecutor(jobs) as pool:
        branches = list(pool.map(work, tasks))
    assert not merge_in_turn(sample, branches, check)


def merge_in_turn(sample: Sample, branches: Iterable[str], check: str | None) -> list[str]:
    """Gives those that fail the check, and are taken out again."""
    held = []
    for branch in branches:
        sample.call("git", "merge", "--no-ff", "--no-edit", branch)
        if check and not sample.passes(check):
            sample.call("git", "reset", "--hard", "HEAD^")
            held.append(branch)
    return held
