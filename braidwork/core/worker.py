"""What to do, who does it, and what comes back."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol

from pydantic_core import SchemaSerializer, to_json
from typing_extensions import TypeVar  # for `default`

from braidwork.core.errors import Stop, UserError
from braidwork.core.images import Image, part_of
from braidwork.core.messages import ImagePart, Message, user
from braidwork.core.text import utf8
from braidwork.core.usage import Usage

if TYPE_CHECKING:
    from braidwork.core.context import Context

T = TypeVar("T")
Output = TypeVar("Output", covariant=True, default=Any)
_ANY = SchemaSerializer({"type": "any"})
ImageSource = Image | str | os.PathLike[str] | bytes


@dataclass(frozen=True, slots=True)
class Task:
    prompt: str
    input: Any = None
    """Typed data to work on. A model sees it as JSON, after the prompt."""
    history: Sequence[Message] = ()
    """A conversation to continue."""
    note: str = ""
    """Guidance for a model, such as how long to answer. Other workers ignore it."""
    images: Sequence[ImageSource] = ()
    """Pictures for a model to look at. Paths and bytes are read at once, and become `Image`s."""

    def __post_init__(self) -> None:
        if self.images:
            given = (
                [self.images]
                if isinstance(self.images, str | bytes | os.PathLike | Image)
                else self.images
            )
            images = tuple(one if isinstance(one, Image) else Image(one) for one in given)
            object.__setattr__(self, "images", images)

    @property
    def text(self) -> str:
        """The prompt, the input and the note, as a model reads them."""
        data = "" if self.input is None else f"<input>\n{as_text(self.input)}\n</input>"
        return "\n\n".join(filter(None, (self.prompt, data, self.note)))


@dataclass(frozen=True)
class Result(Generic[Output]):
    output: Output = None  # type: ignore[assignment]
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
    paused: dict[str, Any] | None = field(default=None, repr=False)
    """If `run` ended on an approval that nobody gave: plain JSON, to pass to it as `resume`."""

    @property
    def ok(self) -> bool:
        return self.stop == "done"


class Worker(Protocol[Output]):
    """Anything that can do a task: a model, a shell command, a pattern of other workers."""

    @property
    def name(self) -> str: ...

    async def run(self, task: Task, ctx: Context) -> Result[Output]: ...


@dataclass(frozen=True, slots=True)
class Handoff:
    """As a tool's value or a result's output: another worker takes over, for good."""

    worker: Worker
    task: Task
    history: Callable[[list[Message]], Sequence[Message]] | None = None
    """Makes the task's history from that of the worker who hands off, once its turn is over."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", as_task(self.task))


def require_worker(worker: object) -> None:
    if not (isinstance(getattr(worker, "name", None), str) and hasattr(worker, "run")):
        raise TypeError(
            f"{worker!r} is not a worker. "
            "Pass an Agent, a pattern, or any object with a `name` and `async run(task, ctx)`."
        )


def as_task(task: Task | str) -> Task:
    if not isinstance(task, Task | str):
        raise TypeError(
            f"A task is text or a Task, not a {type(task).__name__}. Pass data as "
            "Task(prompt, input=...), and earlier messages as history=result.history."
        )
    return Task(task) if isinstance(task, str) else task


def message_of(task: Task) -> Message:
    """A task as a model gets it, with its images and any that its input holds."""
    images = [part_of(image) for image in task.images if isinstance(image, Image)]
    as_text(task.input, images)
    return user(utf8(task.text).decode(), images)


def refuse_images(task: Task, worker: str) -> None:
    if task.images:
        hint = "Put the files where it works, and name them in the prompt."
        raise UserError(f"{worker} cannot take images with its task.", hint=hint)


def identity(worker: Worker, task: Task) -> tuple[object, ...]:
    """What tells a worker's task from another, in this process and the next."""

    def portable(value: object) -> object:
        if isinstance(value, set | frozenset):  # each process has its own order
            return sorted(map(str, value))
        return None if isinstance(value, Iterator) else str(value)

    data = None
    if task.input is not None:
        with suppress(ValueError, TypeError, RecursionError):  # a user's worker takes any input
            data = json.dumps(_plain(task.input), default=portable)
    images = [part_of(image)["data"] for image in task.images if isinstance(image, Image)]
    return worker.name, task.prompt, data, task.note, images


async def settled(value: T | Awaitable[T]) -> T:
    """The value of a user's function, which may or may not be async."""
    return await value if inspect.isawaitable(value) else value


def as_text(value: object, images: list[ImagePart] | None = None) -> str:
    """A value as a model reads it: text as it is, anything else as JSON.

    An image, wherever it is in the value, becomes a label and is added to `images`.
    """
    if isinstance(value, str):
        return value

    def shown(other: object) -> str:
        if isinstance(other, Image) and images is not None:
            images.append(part_of(other))
        return str(other)

    items = value if isinstance(value, list | tuple) else [value]
    if Image in map(type, items) and all(isinstance(item, str | Image) for item in items):
        return "\n".join(map(shown, items))
    return to_json(_outcomes(value), fallback=shown, bytes_mode="base64").decode()


def as_json(value: object) -> Any:
    return json.loads(to_json(_outcomes(value), fallback=str, bytes_mode="base64"))


def holds_bytes(value: object) -> bool:
    """Whether there are bytes anywhere in a value."""

    def search(plain: object) -> bool:
        if isinstance(plain, dict | list | tuple):
            return any(map(search, plain.values() if isinstance(plain, dict) else plain))
        return isinstance(plain, bytes | bytearray)

    return search(_plain(value))


def _plain(value: object) -> object:
    """A value with dicts for its models and dataclasses, and only a name for an unknown object."""
    return _ANY.to_python(_outcomes(value), fallback=lambda other: type(other).__name__)


def _outcomes(value: object) -> object:
    """Results without their histories and workers, which are not for another model to read."""
    if isinstance(value, Result):
        return {"output": _outcomes(value.output), "stop": value.stop, "error": value.error}
    if isinstance(value, dict):
        return {key: _outcomes(item) for key, item in value.items()}
    return [_outcomes(item) for item in value] if isinstance(value, list) else value
