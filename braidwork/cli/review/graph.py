"""Where the tasks go in a drawing of what needs what."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from braidwork.orchestrator.report import TaskReport

WIDTH, HEIGHT = 156, 30
COLUMN, ROW = 196, 40
LOOSE_COLUMNS = 5


@dataclass(frozen=True)
class Graph:
    corners: dict[str, tuple[int, int]]
    edges: list[str]
    """As SVG paths."""
    width: int
    height: int


def lay_out(tasks: Sequence[TaskReport]) -> Graph:
    """Each task stands to the right of all that it needs. Those with no ties fill rows below."""
    needs = {task.id: task.needs for task in tasks}
    needed = {need for task in tasks for need in task.needs}
    depth: dict[str, int] = {}
    for id in TopologicalSorter(needs).static_order():
        depth[id] = 1 + max((depth[need] for need in needs[id]), default=-1)

    corners: dict[str, tuple[int, int]] = {}
    filled = Counter[int]()
    for id in sorted((id for id in needs if needs[id] or id in needed), key=depth.__getitem__):
        level = min((corners[need][1] // ROW for need in needs[id]), default=0)
        row = max(filled[depth[id]], level)
        corners[id], filled[depth[id]] = (depth[id] * COLUMN, row * ROW), row + 1
    top = max(filled.values(), default=0)
    for number, id in enumerate([id for id in needs if id not in corners]):
        row, column = divmod(number, LOOSE_COLUMNS)
        corners[id] = column * COLUMN, (top + row) * ROW

    edges = [_curve(corners[need], corners[id]) for id in needs for need in needs[id]]
    width = max((x for x, _ in corners.values()), default=0) + WIDTH
    return Graph(corners, edges, width, max((y for _, y in corners.values()), default=0) + HEIGHT)


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x1, y1), (x2, y2) = (start[0] + WIDTH, start[1] + HEIGHT // 2), (end[0], end[1] + HEIGHT // 2)
    bend = (COLUMN - WIDTH) // 2
    return f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
