"""Replays a run, with its trace in place of the model. Tools, merges and checks are real."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

import anyio

from braidwork.agents.external.worker import ExternalAgent
from braidwork.agents.replay import Replay
from braidwork.agents.request_diff import Segment, differences
from braidwork.core.errors import UserError
from braidwork.core.events import Event, Notice, Reserved, Span, TaskChanged
from braidwork.core.model import Progress, Request, Response
from braidwork.core.text import few
from braidwork.core.traces.records import Record
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution.prompts import BY_TIMING
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.verifier import VERIFIER
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.storage.header import Header, Replayed
from braidwork.orchestrator.storage.runs import StoredRun, open_run

PATIENCE_SECONDS = 10
UNDER_WAY = ("running", "waiting", "stopped")
SAME_AT_START = ("kind", "goal", "base", "target", "committed", "empty_root", "settings", "linters")


class RunReplay(Replay):
    """Gives each worker its recorded answers, even if its prompts or tools have changed since.

    It keeps the record's order, since which task lands first decides who meets a conflict.
    """

    def __init__(self, run: StoredRun, replayed: Replayed, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._caller: Span | None = None
        self._reported: set[str] = set()
        with open_run(run.repo, replayed.run) as recorded:
            super().__init__(recorded.trace, ignore=[*BY_TIMING, *replayed.ignore])
            self._plan = _first_plan(recorded)
        records = self._trace.events()
        self._lag = anyio.current_time() - records[0]["time"]
        """The offset from the record's clock to this run's."""
        self._awaited: dict[tuple[str, str], float] = {}
        """When each task reached a status in the record, until it reaches it here too."""
        for record in records:
            if record["type"] == "task_changed" and record["status"] not in UNDER_WAY:
                self._awaited.setdefault((record["task_id"], record["status"]), record["time"])
        for record in run.events():  # it is being resumed
            if record["type"] == "task_changed":
                self._reached(record["task_id"], record["status"])
        asked = (one for one in records if one["type"] == "turn" and one["tool_name"] == "ask_user")
        # A call that was refused, as for its arguments, never reached the user.
        answered = (turn for turn in asked if turn["stop_reason"] != "tool_error")
        self._answers = (self._trace.content(turn["output_hash"]) for turn in answered)

    async def respond(self, request: Request, progress: Progress) -> Response:
        call = self._take(request)
        # If this run has gone another way, what the answer waits for may never come.
        with anyio.CancelScope(deadline=call["time"] + self._lag + PATIENCE_SECONDS):
            while next(iter(self._awaited.values()), call["time"]) < call["time"]:
                await anyio.sleep(0.01)
        return self._answer(call, progress)

    def follow(self, event: Event) -> None:
        if isinstance(event, Reserved):  # the model call follows with no checkpoint between
            self._caller = event.span
        elif isinstance(event, TaskChanged):
            self._reached(event.task_id, event.status)

    async def confirm(self, tasks: tuple[PlanTask, ...]) -> tuple[PlanTask, ...] | None:
        """The plan as the user had it, who may have edited or declined it."""
        return self._plan.tasks if self._plan else None

    @property
    def interview(self) -> Callable[[str], Awaitable[str | None]] | None:
        """The user's answers, if the planner had someone to ask."""

        async def answer(question: str) -> str | None:
            return next(self._answers, None)

        opening = self._trace.calls()[:1]
        offered = [tool[0] for call in opening for tool in self._trace.content(call["tools"]) or ()]
        return answer if "ask_user" in offered else None

    def _may_answer(self, call: Record) -> bool:
        assert self._caller
        return (call["task_id"], call["worker"]) == (self._caller.task_id, self._caller.worker)

    def _differs(self, call: Record, recorded: list[Segment], now: list[Segment]) -> None:
        """Report each difference once, and go on: releases reword prompts, and commands vary."""
        assert self._caller
        shared = {one.place for one in recorded} & {one.place for one in now}
        comparable = ([one for one in side if one.place in shared] for side in (recorded, now))
        for where in differences(*comparable):
            if where not in self._reported:
                self._reported.add(where)
                text = f"{call['task_id'] or call['worker']} differs from the record {where}"
                self._emit(Notice(self._caller, text))

    def _reached(self, id: str, status: str) -> None:
        self._awaited.pop((id, status), None)
        if status not in (*UNDER_WAY, "queued", "pending"):  # it has ended, in whatever way
            self._awaited = {key: time for key, time in self._awaited.items() if key[0] != id}


def header_of_replay(run: StoredRun, ignore: Sequence[str]) -> tuple[Header, Planned | None]:
    """How to start a run again as it started. Raises UserError if its trace will not do."""
    _ensure_patterns(ignore)
    if run.live:
        raise UserError(f"Run {run.id} is still going.", hint="Replay it once it has ended.")
    if not (records := run.events()):
        raise UserError(f"Run {run.id} has no trace.", hint="Name a run that got under way.")
    Replay(run.trace)  # which refuses a trace that lacks content, before a new run is made
    was = run.journal.header
    registry, worked = WorkerRegistry(was.settings), {record["worker"] for record in records}
    if was.kind == "goal" and registry.planner:
        worked.add(registry.planner.name)
    if VERIFIER in worked and isinstance(registry.verifier, ExternalAgent):
        worked.add(registry.verifier.name)
    external = {name for name, worker in registry.workers.items() if worker.is_external}
    if others := sorted(worked & external):
        cause = f"Run {run.id} used {few(others)}, whose model calls are not in the record."
        raise UserError(cause, hint="`braidwork trace --content` shows what was said.")
    start = {name: getattr(was, name) for name in SAME_AT_START}
    if late := was.late_check:  # it is proposed again, unless it was declined
        proposed = {name: None for name in ("check", "setup") if getattr(late, name)}
        start["settings"] = was.settings.under(Settings.model_validate(proposed))
    if VERIFIER not in worked:  # the record has no answers for a verifier
        start["settings"] = start["settings"].under(Settings(verify="off"))
    continues = any(isinstance(fact, Planned) and fact.continued for fact in run.journal.facts())
    replayed = Replayed(run=run.id, ignore=tuple(ignore), continues=continues)
    header = Header(**start, replayed=replayed)
    return header, None if was.kind == "goal" else _first_plan(run)


def _first_plan(run: StoredRun) -> Planned | None:
    return next((fact for fact in run.journal.facts() if isinstance(fact, Planned)), None)


def _ensure_patterns(patterns: Iterable[str]) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            cause = f"--ignore {pattern!r} is not a regular expression: {error}."
            raise UserError(cause, hint="Put a backslash before each special character.") from None
