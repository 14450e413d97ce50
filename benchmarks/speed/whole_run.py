"""24 tasks on 8 jobs, from the command's start to its report, with no worktree made beforehand."""

from benchmarks.speed.by_hand import work_and_merge
from benchmarks.speed.figures import Figure
from benchmarks.speed.sample import CHECK, CHECK_SECONDS, task, timed

FILES, TASKS, JOBS = 2_000, 24, 8


def measure() -> list[Figure]:
    short, long = ([task(number, length) for number in range(TASKS)] for length in (2, 10))
    ours = timed(FILES, lambda sample: sample.run_plan(short, jobs=JOBS), best_of=3)
    ours_long = timed(FILES, lambda sample: sample.run_plan(long, jobs=JOBS), best_of=3)
    script = timed(FILES, lambda sample: work_and_merge(sample, short, jobs=JOBS, check=CHECK))
    return [
        Figure("24 tasks of 2 s", "the lower bound", ours, _lower_bound(2), "s"),
        Figure("24 tasks of 10 s", "the lower bound", ours_long, _lower_bound(10), "s"),
        Figure("24 tasks of 2 s", "a plain script", ours, script, "s", rival=True),
    ]


def _lower_bound(length: float) -> float:
    return TASKS / JOBS * length + CHECK_SECONDS
