"""Where a run's time and money went: who had each slot, what the queue did, what it waited for."""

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
    """In seconds of running: the time for which a run was stopped is left out."""
    end: float
    outcome: str
    slot: int | None = None
    """None in the queue."""
    task: str | None = None
    usage: Usage = field(default_factory=Usage)
    critical: bool = False


@dataclass(frozen=True)
class Timeline:
    seconds: float
    bars: tuple[Bar, ...]

    @property
    def lanes(self) -> dict[int | None, list[Bar]]:
        """The slots in order, and then the queue."""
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
        """The tasks, and None for the planner, that used a model. The dearest comes first."""
        spent: dict[str | None, Usage] = defaultdict(Usage)
        for bar in self.bars:
            if bar.kind != "fork" and bar.usage.tokens:  # a fork's is in its task's
                spent[bar.task] += bar.usage
        return sorted(spent.items(), key=lambda one: (-(one[1].cost_usd or 0), -one[1].tokens))


def timeline_of(records: Sequence[Record]) -> Timeline:
    bars: list[Bar] = []
    seconds = 0.0
    for root in roots_of(records):
        shift = seconds - root.start
        news = [one for branch in root.walk() for one in branch.of_type("task_changed")]
        found = [*_in_slots(root, news), *_in_queue(root, news)]
        bars += [replace(bar, start=bar.start + shift, end=bar.end + shift) for bar in found]
        seconds += root.end - root.start
    path = _critical_path(bars)
    return Timeline(seconds, tuple(replace(bar, critical=id(bar) in path) for bar in bars))


def _in_slots(root: SpanNode, news: Sequence[Record]) -> Iterator[Bar]:
    """A task's bar begins when it was let start, so that it shows the setup of its slot too."""
    let_start: dict[str, list[float]] = defaultdict(list)
    for record in news:
        if record["status"] == "running":
            let_start[record["task_id"]].append(record["time"])
    last_end: dict[str, float] = {}
    for parent in root.walk():
        for branch in parent.children:
            if branch.slot is None or branch.slot == parent.slot:
                continue
            if not (task := branch.span.task_id):
                yield from _planning(branch)
                continue
            kind: Kind = "fork" if parent.span.task_id else "work"
            start = branch.start
            if kind == "work":
                earliest = last_end.get(task, 0)  # after a handoff, the slot is ready
                start = max((t for t in let_start[task] if earliest <= t <= start), default=start)
                last_end[task] = branch.end
            stop = branch.stop or "running"
            yield Bar(kind, task, start, branch.end, stop, branch.slot, task, branch.usage)


def _planning(planner: SpanNode) -> Iterator[Bar]:
    """The planner keeps its slot throughout, but only works while no plan is being run."""
    starts = [planner.start, *(child.end for child in planner.children)]
    ends = [*(child.start for child in planner.children), planner.end]
    for start, end in zip(starts, ends, strict=True):
        charges = (one for one in planner.of_type("charged") if start <= one["time"] <= end)
        usage = sum(map(usage_in, charges), Usage())
        stop = "done" if end < planner.end else planner.stop or "running"
        yield Bar("planning", planner.span.worker, start, end, stop, planner.slot, None, usage)


def _in_queue(root: SpanNode, news: Sequence[Record]) -> Iterator[Bar]:
    queued: dict[str, float] = {}
    for record in news:
        task, time = record["task_id"], record["time"]
        if task in queued:
            yield Bar("queued", task, queued.pop(task), time, record["status"], task=task)
        if record["status"] == "queued":
            queued[task] = time
    for check in (one for branch in root.walk() for one in branch.of_type("checked")):
        start, outcome = check["time"] - check["seconds"], "passed" if check["passed"] else "failed"
        yield Bar("check", f"check {check['commit'][:8]}", start, check["time"], outcome)


def _critical_path(bars: Sequence[Bar]) -> set[int]:
    """From the end backwards, each bar is taken to have waited for the last to end before it."""
    queue = "check" if any(bar.kind == "check" for bar in bars) else "queued"
    steps = [bar for bar in bars if bar.kind in ("planning", "work", queue)]
    steps.sort(key=lambda bar: bar.end)
    path, left = set(), len(steps)
    while left:
        step = steps[left - 1]
        path.add(id(step))
        left = bisect_right(steps, step.start, hi=left - 1, key=lambda bar: bar.end)
    return path
