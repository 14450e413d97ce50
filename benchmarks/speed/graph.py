"""60 tasks of uneven length, with chains. braidwork is told the needs, and not the lengths."""

import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.speed.figures import Figure
from benchmarks.speed.sample import CHECK_SECONDS, Sample, task, timed

FILES, TASKS, JOBS = 2_000, 60, 8
SEEDS = (0, 1, 2)
SEARCHES = 5_000


@dataclass(frozen=True)
class Node:
    length: float
    needs: tuple[int, ...]


def measure() -> list[Figure]:
    return [figure for seed in SEEDS for figure in _figures(seed)]


def _figures(seed: int) -> Iterator[Figure]:
    nodes = graph(random.Random(seed))
    tasks = [task(number, node.length, node.needs) for number, node in enumerate(nodes)]
    ours = timed(FILES, lambda sample: sample.run_plan(tasks, jobs=JOBS))
    work = f"Graph {seed + 1} of 60 tasks"
    best = f"the best schedule found (critical path {max(_paths(nodes)):.1f} s)"
    yield Figure(work, best, ours, best_schedule(nodes), "s")
    if seed == SEEDS[0]:
        waves = timed(FILES, lambda sample: _wave_by_wave(sample, nodes))
        yield Figure(work, "wave by wave", ours, waves, "s", rival=True)


def graph(chance: random.Random) -> list[Node]:
    """Chains of one to seven tasks of 1 to 6 s. One link in five needs a second task too."""
    nodes: list[Node] = []
    depths: list[int] = []
    while len(nodes) < TASKS:
        for link in range(min(chance.choice([1, 1, 1, 2, 3, 5, 7]), TASKS - len(nodes))):
            needs = {len(nodes) - 1} if link else set()
            if link and chance.random() < 0.2:
                needs.add(chance.choice([n for n, depth in enumerate(depths) if depth < link]))
            nodes.append(Node(round(chance.uniform(1, 6), 1), tuple(sorted(needs))))
            depths.append(link)
    return nodes


def best_schedule(nodes: list[Node]) -> float:
    """Of list schedules that know each length, pay for nothing else, and never wait for a check."""
    paths, chance = _paths(nodes), random.Random(0)
    orders = ([path * chance.uniform(0.7, 1.3) for path in paths] for _ in range(SEARCHES))
    return min(_finish(nodes, urgency) for urgency in (paths, *orders))


def _paths(nodes: list[Node]) -> list[float]:
    """From each task's start to the end of the longest chain that it heads, checks included."""
    paths = [0.0] * len(nodes)
    for number in reversed(range(len(nodes))):
        after = (paths[other] for other, node in enumerate(nodes) if number in node.needs)
        paths[number] = nodes[number].length + CHECK_SECONDS + max(after, default=0)
    return paths


def _finish(nodes: list[Node], urgency: list[float]) -> float:
    waiting = sorted(range(len(nodes)), key=lambda number: -urgency[number])
    free = [0.0] * JOBS
    landed: dict[int, float] = {}
    while waiting:
        now = heapq.heappop(free)
        starts = {
            number: max([now, *(landed[need] for need in nodes[number].needs)])
            for number in waiting
            if all(need in landed for need in nodes[number].needs)
        }
        first = min(starts, key=starts.__getitem__)
        waiting.remove(first)
        heapq.heappush(free, starts[first] + nodes[first].length)
        landed[first] = starts[first] + nodes[first].length + CHECK_SECONDS
    return max(landed.values())


def _wave_by_wave(sample: Sample, nodes: list[Node]) -> None:
    """One run all the same, in which each task needs the whole of the wave before its own."""
    waves: list[int] = []
    for node in nodes:
        waves.append(1 + max((waves[need] for need in node.needs), default=0))
    tasks = [
        task(number, node.length, [n for n, wave in enumerate(waves) if wave == waves[number] - 1])
        for number, node in enumerate(nodes)
    ]
    sample.run_plan(tasks, jobs=JOBS)
