"""200 tasks that take no time, in 20,000 files: all that is measured is the cost of git."""

from benchmarks.speed.by_hand import work_and_merge
from benchmarks.speed.figures import Figure
from benchmarks.speed.sample import task, timed

FILES, JOBS = 20_000, 4
TASKS = [task(number * 100) for number in range(200)]


def measure() -> list[Figure]:
    ours = timed(FILES, lambda sample: sample.run_plan(TASKS, jobs=JOBS, check=None))
    script = timed(FILES, lambda sample: work_and_merge(sample, TASKS, jobs=JOBS, check=None))
    work = "200 instant tasks, 20,000 files"
    return [Figure(work, "a new worktree for each", ours, script, "s", rival=True)]
