"""Lays out the graph of the tasks' dependencies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from braidwork.orchestrator.storage.report import TaskReport

BOX_HEIGHT, ROW, GAP = 30, 40, 28
LONGEST_LABEL = 20
MAX_ROW_WIDTH = 1_000
"""The width at which a row of unconnected tasks wraps."""


@dataclass(frozen=True)
class Graph:
    corners: dict[str, tuple[int, int]]
    edges: list[str]
    """As SVG paths."""
    box: int
    """The width of a task's box."""
    width: int
    height: int


def lay_out(tasks: Sequence[TaskReport]) -> Graph:
    """Place each task to the right of its dependencies. Unconnected tasks fill rows below."""
    needs = {task.id: task.needs for task in tasks}
    needed = {need for task in tasks for need in task.needs}
    depth: dict[str, int] = {}
    for id in TopologicalSorter(needs).static_order():
        depth[id] = 1 + max((depth[need] for need in needs[id]), default=-1)

    box = 36 + round(7.3 * min(max(map(len, needs), default=0), LONGEST_LABEL))
    corners: dict[str, tuple[int, int]] = {}
    filled = Counter[int]()
    for id in sorted((id for id in needs if needs[id] or id in needed), key=depth.__getitem__):
        level = min((corners[need][1] // ROW for need in needs[id]), default=0)
        row = max(filled[depth[id]], level)
        corners[id], filled[depth[id]] = (depth[id] * (box + GAP), row * ROW), row + 1
    top = max(filled.values(), default=0)
    for number, id in enumerate([id for id in needs if id not in corners]):
        row, column = divmod(number, MAX_ROW_WIDTH // (box + GAP))
        corners[id] = column * (box + GAP), (top + row) * ROW

    edges = [_curve(corners[need], corners[id], box) for id in needs for need in needs[id]]
    width = max((x for x, _ in corners.values()), default=0) + box
    height = max((y for _, y in corners.values()), default=0) + BOX_HEIGHT
    return Graph(corners, edges, box, width, height)


def _curve(start: tuple[int, int], end: tuple[int, int], box: int) -> str:
    middle, bend = BOX_HEIGHT // 2, GAP * 2 // 3
    x1, y1, x2, y2 = start[0] + box, start[1] + middle, end[0], end[1] + middle
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
