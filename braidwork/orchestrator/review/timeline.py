"""The timeline of a run: slot usage, the merge queue, the critical path, and cost per task."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from braidwork.core.traces.records import Record
from braidwork.core.traces.span_tree import SpanNode, roots_of, usage_in
from braidwork.core.usage import Usage

Kind = Literal["planning", "work", "fork", "queued", "check"]


@dataclass(frozen=True)
class Bar:
    kind: Kind
    name: str
    start: float
    """In seconds of running time, which leaves out the time when the run was stopped."""
    end: float
    outcome: str
    slot: int | None = None
    """None for a bar in the merge queue's lane."""
    task: str | None = None
    usage: Usage = field(default_factory=Usage)
    critical: bool = False


@dataclass(frozen=True)
class Timeline:
    seconds: float
    bars: tuple[Bar, ...]

    @property
    def lanes(self) -> dict[int | None, list[Bar]]:
        """The bars of each slot in order, and then those of the queue."""
        slots = sorted({bar.slot for bar in self.bars if bar.slot is not None})
        lanes: dict[int | None, list[Bar]] = {slot: [] for slot in (*slots, None)}
        for bar in self.bars:
            lanes[bar.slot].append(bar)
        return lanes

    @property
    def waited_for(self) -> dict[Kind, float]:
        """The critical path's seconds, by what they were spent on."""
        seconds: dict[Kind, float] = defaultdict(float)
        for bar in self.bars:
            if bar.critical:
                seconds[bar.kind] += bar.end - bar.start
        return dict(seconds)

    @property
    def spenders(self) -> list[tuple[str | None, Usage]]:
        """The usage of each task that used a model, most expensive first. None is the planner."""
        spent: dict[str | None, Usage] = defaultdict(Usage)
        for bar in self.bars:
            if bar.kind != "fork" and bar.usage.tokens:  # a task's usage includes its forks'
                spent[bar.task] += bar.usage
        return sorted(spent.items(), key=lambda one: (-(one[1].cost_usd or 0), -one[1].tokens))


def timeline_of(records: Sequence[Record]) -> Timeline:
    bars: list[Bar] = []
    seconds = 0.0
    for root in roots_of(records):
        shift = seconds - root.start
        changes = [one for node in root.walk() for one in node.of_type("task_changed")]
        found = [*_in_slots(root, changes), *_in_queue(root, changes)]
        bars += [replace(bar, start=bar.start + shift, end=bar.end + shift) for bar in found]
        seconds += root.end - root.start
    path = _critical_path(bars)
    return Timeline(seconds, tuple(replace(bar, critical=id(bar) in path) for bar in bars))


def _in_slots(root: SpanNode, changes: Sequence[Record]) -> Iterator[Bar]:
    """Yield the slots' bars. A task's bar starts when it is scheduled, so it includes setup."""
    scheduled: dict[str, list[float]] = defaultdict(list)
    for record in changes:
        if record["status"] == "running":
            scheduled[record["task_id"]].append(record["time"])
    last_end: dict[str, float] = {}
    for parent in root.walk():
        for node in parent.children:
            if node.slot is None or node.slot == parent.slot:
                continue
            if not (task := node.span.task_id):
                yield from _planning(node)
                continue
            kind: Kind = "fork" if parent.span.task_id else "work"
            start = node.start
            if kind == "work":
                earliest = last_end.get(task, 0)  # after a handoff, the slot is ready
                start = max((t for t in scheduled[task] if earliest <= t <= start), default=start)
                last_end[task] = node.end
            stop = node.stop or "running"
            yield Bar(kind, task, start, node.end, stop, node.slot, task, node.usage)


def _planning(planner: SpanNode) -> Iterator[Bar]:
    """Yield the planner's bars. It keeps its slot throughout, but works only between plans."""
    starts = [planner.start, *(child.end for child in planner.children)]
    ends = [*(child.start for child in planner.children), planner.end]
    for start, end in zip(starts, ends, strict=True):
        charges = (one for one in planner.of_type("charged") if start <= one["time"] <= end)
        usage = sum(map(usage_in, charges), Usage())
        stop = "done" if end < planner.end else planner.stop or "running"
        yield Bar("planning", planner.span.worker, start, end, stop, planner.slot, None, usage)


def _in_queue(root: SpanNode, changes: Sequence[Record]) -> Iterator[Bar]:
    queued: dict[str, float] = {}
    for record in changes:
        task, time = record["task_id"], record["time"]
        if task in queued:
            yield Bar("queued", task, queued.pop(task), time, record["status"], task=task)
        if record["status"] == "queued":
            queued[task] = time
    for check in (one for node in root.walk() for one in node.of_type("checked")):
        start, outcome = check["time"] - check["seconds"], "passed" if check["passed"] else "failed"
        yield Bar("check", f"check {check['commit'][:8]}", start, check["time"], outcome)


def _critical_path(bars: Sequence[Bar]) -> set[int]:
    """Walk back from the end, assuming that each bar waited for the last one to end before it."""
    queue = "check" if any(bar.kind == "check" for bar in bars) else "queued"
    steps = [bar for bar in bars if bar.kind in ("planning", "work", queue)]
    steps.sort(key=lambda bar: bar.end)
    path, left = set(), len(steps)
    while left:
        step = steps[left - 1]
        path.add(id(step))
        left = bisect_right(steps, step.start, hi=left - 1, key=lambda bar: bar.end)
    return path
