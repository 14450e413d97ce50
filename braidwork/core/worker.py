"""What to do, who does it, and what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from pydantic_core import to_json

from braidwork.core.errors import Stop
from braidwork.core.messages import Message
from braidwork.core.usage import Usage

if TYPE_CHECKING:
    from braidwork.core.context import Context


@dataclass(frozen=True, slots=True)
class Task:
    prompt: str
    input: Any = None
    """Typed data to work on. A model sees it as JSON, after the prompt."""
    history: Sequence[Message] = ()
    """A conversation to continue."""

    @property
    def text(self) -> str:
        """The prompt and the input, as a model reads them."""
        if self.input is None:
            return self.prompt
        return f"{self.prompt}\n\n<input>\n{as_text(self.input)}\n</input>"


@dataclass(frozen=True, slots=True)
class Result:
    output: Any = None
    """The answer, or after an early stop, the progress so far."""
    stop: Stop = "done"
    error: str | None = None
    """The cause of an early stop, and its remedy if there is one."""
    usage: Usage = field(default_factory=Usage)
    """What the worker and all under it used. `Context.delegate` fills it in."""
    history: list[Message] = field(default_factory=list, repr=False)
    last_worker: Worker | None = field(default=None, repr=False)
    """Who gave this result, after any handoffs. Continue the conversation with them."""

    @property
    def ok(self) -> bool:
        return self.stop == "done"


class Worker(Protocol):
    """Anything that can do a task: a model, a shell command, a pattern of other workers."""

    @property
    def name(self) -> str: ...

    async def run(self, task: Task, ctx: Context) -> Result: ...


@dataclass(frozen=True, slots=True)
class Handoff:
    """As a tool's value or a result's output: another worker takes over, for good."""

    worker: Worker
    task: Task


def require_worker(worker: object) -> None:
    if not (isinstance(getattr(worker, "name", None), str) and hasattr(worker, "run")):
        raise TypeError(
            f"{worker!r} is not a worker. "
            "Pass an Agent, a pattern, or any object with a `name` and `async run(task, ctx)`."
        )


def as_text(value: object) -> str:
    """A value as a model reads it: text as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    return to_json(value, fallback=str, bytes_mode="base64").decode()
