"""Whether a task costs more in a plan with ten times the tasks."""

import sys

from benchmarks.speed.figures import Figure
from benchmarks.speed.sample import BRAIDWORK, sample, seconds, task

FILES, JOBS, FEW, MANY = 1_000, 4, 100, 1_000
# A child's peak memory starts at its parent's, and this process is large after other benchmarks.
SMALL_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
        run = [BRAIDWORK, "run", "--plan", plan, f"--jobs={JOBS}", "--sandbox=on"]
        peaks = []
        taken = seconds(lambda: peaks.append(made.call(sys.executable, "-c", SMALL_PARENT, *run)))
    return 1000 * taken / count, int(peaks[0]) / 1024
