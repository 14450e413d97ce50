"""Whether a task costs more in a plan with ten times the tasks."""

import os
import subprocess

from benchmarks.speed.figures import Figure, clean_environment
from benchmarks.speed.sample import BRAIDWORK, sample, seconds, task

FILES, JOBS, FEW, MANY = 1_000, 4, 100, 1_000


def measure() -> list[Figure]:
    times, memory = zip(_cost(MANY), _cost(FEW), strict=True)
    beside = f"{FEW} tasks"
    return [
        Figure(f"Time per task, {MANY:,} tasks", beside, *times, "ms"),
        Figure(f"Peak memory, {MANY:,} tasks", beside, *memory, "MB"),
    ]


def _cost(count: int) -> tuple[float, float]:
    with sample(FILES) as made:
        plan = made.plan([task(number) for number in range(count)], "true")
        process = subprocess.Popen(
            [BRAIDWORK, "run", "--plan", plan, f"--jobs={JOBS}", "--sandbox=on"],
            cwd=made.root,
            env=clean_environment(made.home),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        ended = []
        taken = seconds(lambda: ended.extend(os.wait4(process.pid, 0)))
        _, process.returncode, usage = ended
        assert process.returncode == 0, "not every task merged"
    return 1000 * taken / count, usage.ru_maxrss / 1024
