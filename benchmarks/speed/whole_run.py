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
        Figure("24 tasks of 2 s", "the limit", ours, _limit(2), "s", at_most=1.3),
        Figure("24 tasks of 10 s", "the limit", ours_long, _limit(10), "s", at_most=1.1),
        Figure("24 tasks of 2 s", "a plain script", ours, script, "s", times_less=3),
    ]


def _limit(length: float) -> float:
    return TASKS / JOBS * length + CHECK_SECONDS
