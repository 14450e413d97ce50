"""`result.paused`: a run that is blocked on an approval, as plain JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from braidwork.core.steps import Question, Step, digest
from braidwork.core.storable import NotStorable, decode, encode
from braidwork.core.worker import Task, Worker, as_json, identity

FORMAT = 2


@dataclass
class Paused:
    """All that a run takes along. A new run starts from an empty one."""

    task: Task
    steps: Step = field(default_factory=lambda: Step((), []))
    messages: list[str] = field(default_factory=list)
    """Those from `Live.send`."""
    texts: dict[str, str] = field(default_factory=dict)
    """The contents of the default store."""

    def dump(self) -> dict[str, Any] | None:
        """None if no call waits, as when the run is blocked on a key."""
        questions: list[Question] = []
        steps = self.steps.dump(questions)
        if not questions:
            return None
        try:
            task = encode(self.task)
        except (NotStorable, RecursionError):
            task = encode(replace(self.task, input=as_json(self.task.input)))
        rest = {"task": task, "steps": steps, "messages": self.messages, "texts": self.texts}
        workers, calls = zip(*questions, strict=True)
        return {"format": FORMAT, "calls": as_json(calls), "workers": list(workers), **rest}

    @classmethod
    def load(cls, stored: object, worker: Worker, task: Task | None) -> "Paused":
        if not (isinstance(stored, Mapping) and "format" in stored):
            raise TypeError(
                f"`resume` takes a `result.paused`, not a {type(stored).__name__}. "
                "If you stored it as text, pass it through json.loads."
            )
        if stored["format"] != FORMAT:
            raise ValueError(f"The paused run has format {stored['format']}. Upgrade braidwork.")
        try:
            task, steps = task or decode(stored["task"]), Step.load(stored["steps"])
            paused = cls(task, steps, list(stored["messages"]), dict(stored["texts"]))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The paused run is damaged, or a class in it has changed: {error!r}. "
                "Pass `result.paused` whole, to the program that made it."
            ) from error
        except LookupError as error:
            raise ValueError(f"The paused run holds a {error}. Import that class first.") from None
        if digest(identity(worker, paused.task)) not in (one.key for one in steps.unclaimed):
            raise ValueError(
                f"The paused run was not of {worker.name} and this task. "
                "Pass the worker that you first passed, and no task or the same one."
            )
        return paused
