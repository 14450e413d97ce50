"""Whether a model call costs more when there are ten times the agents, or ten times the turns."""

from collections.abc import Callable

from benchmarks.speed.contest import allocated_mb, cost_of
from benchmarks.speed.figures import Figure

GROWTH = 10


def measure() -> list[Figure]:
    return [
        *_grown("{:,} agents of 5 turns", 1_000, lambda agents: (agents, 5)),
        *_grown("1 agent of {:,} turns", 100, lambda turns: (1, turns)),
    ]


def _grown(label: str, start: int, size: Callable[[int], tuple[int, int]]) -> list[Figure]:
    counts = start * GROWTH, start
    large, small = (label.format(count) for count in counts)
    # In turn, so that a busy spell of the machine does not fall on one size alone.
    rounds = [[cost_of("braidwork", "in-process", *size(n)).ms for n in counts] for _ in range(2)]
    times = map(min, zip(*rounds, strict=True))
    memory = (allocated_mb(*size(count)) for count in counts)
    return [
        Figure(f"CPU per model call, {large}", small, *times, "ms"),
        Figure(f"Memory allocated, {large}", small, *memory, "MB"),
    ]
