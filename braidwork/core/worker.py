"""What to do, who does it, and what comes back."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic_core import to_json

from braidwork.core.errors import Stop
from braidwork.core.messages import Message
from braidwork.core.usage import Usage

if TYPE_CHECKING:
    from braidwork.core.context import Context

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Task:
    prompt: str
    input: Any = None
    """Typed data to work on. A model sees it as JSON, after the prompt."""
    history: Sequence[Message] = ()
    """A conversation to continue."""
    note: str = ""
    """Guidance for a model, such as how long to answer. Other workers ignore it."""

    @property
    def text(self) -> str:
        """The prompt, the input and the note, as a model reads them."""
        data = "" if self.input is None else f"<input>\n{as_text(self.input)}\n</input>"
        return "\n\n".join(filter(None, (self.prompt, data, self.note)))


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
    last_worker: Worker | Any = field(default=None, repr=False)
    """Who gave this result, after any handoffs. Continue the conversation with them.

    It is None only until `Context.delegate` fills it in, so callers need not rule that out."""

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
    history: Callable[[list[Message]], Sequence[Message]] | None = None
    """Makes the task's history from that of the worker who hands off, once its turn is over."""


def require_worker(worker: object) -> None:
    if not (isinstance(getattr(worker, "name", None), str) and hasattr(worker, "run")):
        raise TypeError(
            f"{worker!r} is not a worker. "
            "Pass an Agent, a pattern, or any object with a `name` and `async run(task, ctx)`."
        )


async def settled(value: T | Awaitable[T]) -> T:
    """The value of a user's function, which may or may not be async."""
    return await value if inspect.isawaitable(value) else value


def as_text(value: object) -> str:
    """A value as a model reads it: text as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    return to_json(_outcomes(value), fallback=str, bytes_mode="base64").decode()


def _outcomes(value: object) -> object:
    """Results without their histories and workers, which are not for another model to read."""
    if isinstance(value, Result):
        return {"output": _outcomes(value.output), "stop": value.stop, "error": value.error}
    if isinstance(value, dict):
        return {key: _outcomes(item) for key, item in value.items()}
    return [_outcomes(item) for item in value] if isinstance(value, list) else value
