"""The tree from planner to workers, as rows that fit in a given height."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from braidwork.cli.views.live.board import ActiveSpan, Board
from braidwork.core.text import few, plural
from braidwork.core.usage import Usage
from braidwork.orchestrator.scheduling.state import TaskState
from braidwork.orchestrator.storage.journal import PLANNER


@dataclass(frozen=True)
class Row:
    name: str
    status: str
    doing: str
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    connector: str = ""
    """The box-drawing characters that join the row to its parent."""


def tree(board: Board, now: float, height: int) -> Iterator[Row | str]:
    """Yield the rows in the plan's order. A last line counts the tasks that do not fit."""
    tasks = board.state.tasks
    ranked = _by_priority(board)
    room = max(height - 1, 1)
    forks, spare = {}, room - min(len(board.state.running) + 1, len(tasks))
    for id in board.state.running:
        if 1 < len(busy := board.lanes[id].busy) <= spare:
            forks[id], spare = busy, spare - len(busy)
    room -= sum(map(len, forks.values()))
    shown = set(ranked if len(ranked) <= room else ranked[: room - 1])
    left = len(shown)
    hidden = Counter(task.status for id, task in tasks.items() if id not in shown)

    yield _root(board, now)
    for id in (id for id in tasks if id in shown):
        left -= 1
        connector, stem = ("├─", "│ ") if left or hidden else ("└─", "  ")
        yield replace(_task(board, tasks[id], now), connector=connector)
        for number, agent in enumerate(forks.get(id, ()), 1):
            connector = stem + ("└─" if number == len(forks[id]) else "├─")
            seconds = now - agent.started
            yield Row(agent.worker, "running", _doing(agent), agent.usage, seconds, connector)
    if hidden:
        counts = ", ".join(f"{count:,} {status}" for status, count in hidden.most_common())
        yield f"└─… {hidden.total():,} more: {counts}"


def _by_priority(board: Board) -> list[str]:
    """Rank tasks: active, then failed, then alternately the latest done and the next to start."""
    tasks, kinds = board.state.tasks, defaultdict(list)
    for id, task in tasks.items():
        kind = "done" if task.done else "failed" if task.failed else task.status
        kinds["skipped" if task.status == "skipped" else kind].append(id)
    for kind in ("done", "failed"):
        kinds[kind].sort(key=lambda id: -board.lanes[id].changed)
    routine = [pair for kind in ("queued", "done", "pending") for pair in enumerate(kinds[kind])]
    urgent = kinds["waiting"] + kinds["running"] + kinds["failed"] + kinds["stopped"]
    return urgent + [id for _, id in sorted(routine)] + kinds["skipped"]


def _root(board: Board, now: float) -> Row:
    state, lane = board.state, board.lanes[PLANNER]
    jobs = f"{state.working} of {plural(board.header.settings.jobs, 'job')} busy"
    if board.header.kind != "goal":
        return Row("orchestrator", "running", jobs)
    planning = lane.busy and not (state.running or state.landing)
    doing = _doing(lane.busy[0]) if planning else jobs if state.tasks else "preparing"
    return Row(
        "verifier" if state.awaits_verdict else "planner",
        "running",
        doing,
        lane.usage,
        lane.seconds(now),
    )


def _task(board: Board, task: TaskState, now: float) -> Row:
    spec, lane, tasks = task.spec, board.lanes[task.spec.id], board.state.tasks
    doing = board.gist(task.reason or spec.title or spec.text)
    if task.status == "running":
        match lane.busy:
            case []:
                doing = "saving its work" if task.begun and lane.worked else "preparing"
            case [ActiveSpan(worker="command")]:
                doing = board.gist(spec.text)
            case [agent]:
                doing = ("" if agent.worker == "coder" else f"{agent.worker}: ") + _doing(agent)
            case several:
                doing = f"{len(several)} at once"
        doing = f"repair: {doing}" if task.repair else doing
    elif task.status == "pending" and (needs := [id for id in spec.needs if not tasks[id].done]):
        doing = f"needs {few(needs)}"
    status = "done" if task.done and task.status == "empty" else task.status
    return Row(spec.id, status, doing, lane.usage, lane.seconds(now))


def _doing(agent: ActiveSpan) -> str:
    if agent.tools:
        return " ".join(agent.tools[-1]).strip()
    if agent.last:
        return f"after {agent.last}"
    return "running" if agent.worker == "command" else "thinking"
