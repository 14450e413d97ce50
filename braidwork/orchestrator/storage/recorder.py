"""Copies from a run's events to its journal what must survive a crash: spend and conversations."""

from collections.abc import Sequence

from braidwork.core.context import Context
from braidwork.core.events import Charged, Event, MessageAdded, Reserved, SpanStarted
from braidwork.core.messages import Message, answered, user
from braidwork.core.worker import Task
from braidwork.orchestrator.storage.journal import PLANNER, Journal


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._parents: dict[str, str | None] = {}
        self._openings: dict[str, Sequence[Message]] = {}
        self._keys: dict[str, str] = {}

    def follow(
        self, id: str, parent: Context, worker: str, task: Task | None, *, key: str | None = None
    ) -> None:
        """Record the conversation of the worker that `parent` is about to start, if it has one.

        It is stored under `key`, which is by default the task's id.
        """
        self._parents[id], self._keys[id] = parent.span.span_id or None, key or id
        self._openings[id] = opening = answered(task.history) if task else []
        # Written now, so that a crash before the worker starts does not lose its prompt.
        prompt = [user(task.text)] if task and task.text else []
        self._journal.start_conversation(key or id, worker, [*opening, *prompt])

    def __call__(self, event: Event) -> None:
        task = event.span.task_id or PLANNER
        if isinstance(event, Reserved):
            self._journal.reserve(event.span.span_id, task, event.usage)
        elif isinstance(event, Charged):
            self._journal.charge(event.span.span_id, task, event.usage)
        elif task not in self._parents or self._parents[task] != event.span.parent_id:
            return
        elif isinstance(event, SpanStarted):  # the second time, it is a handoff, and starts afresh
            opening = self._openings.pop(task, ())
            self._journal.start_conversation(self._keys[task], event.span.worker, opening)
        elif isinstance(event, MessageAdded):
            self._journal.add_message(self._keys[task], event.message)
