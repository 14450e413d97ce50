"""The four kinds of error, sorted by who can do something about them."""

import asyncio
from typing import Literal

Stop = Literal[
    "done",
    "max_turns",
    "budget",
    "timeout",
    "errors",
    "stuck",
    "refused",
    "blocked",
    "interrupted",
    "failed",
]
"""Why a worker ended."""


class BraidworkError(Exception):
    """A cause, and where there is one, a remedy."""

    stop: Stop = "failed"
    """How a worker ends when this error reaches it."""

    def __init__(self, cause: str, *, hint: str = "") -> None:
        super().__init__(f"{cause} {hint}".strip())
        self.cause = cause
        self.hint = hint


class TransientError(BraidworkError):
    """A failure that may pass. A model raises it to have its call made again."""

    stop: Stop = "errors"

    def __init__(
        self, cause: str, *, retry_after: float | None = None, shared: bool = False
    ) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.shared = shared
        """Whether every worker on the same provider should wait, as after a rate limit."""


class ToolError(BraidworkError):
    """The model can fix it: it goes back as the result of the tool call."""


class UserError(BraidworkError):
    """The user must fix it: stop, and say how."""

    stop: Stop = "blocked"


class FatalError(BraidworkError):
    """Nobody can fix it from here: the worker ends."""


class LimitReached(FatalError):
    """A ceiling leaves no room for the next step."""

    def __init__(self, stop: Stop, cause: str) -> None:
        super().__init__(cause)
        self.stop = stop


class OutOfTurns(LimitReached):
    def __init__(self, turns: int) -> None:
        super().__init__("max_turns", f"It was not done after {turns:,} turns.")


class ContextFull(FatalError):
    """The conversation does not fit the model's context window."""


def require_type(name: str, value: object, kind: type, example: str) -> None:
    """Raise TypeError for an option that is neither None nor of its type."""
    if not (value is None or isinstance(value, kind)):
        raise TypeError(f"`{name}` cannot be {value!r}. Write {name}={example}.")


def is_failure(error: BaseException) -> bool:
    """Whether this is something going wrong, as opposed to a cancellation or an exit."""
    if isinstance(error, asyncio.CancelledError):
        # Awaiting a task that someone else cancelled raises this too, though nobody cancelled us.
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    return isinstance(error, Exception)


def innermost(error: BaseException) -> BaseException:
    """The first real error inside the groups that task groups wrap around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def stop_for(error: BaseException) -> Stop:
    """How a worker ends when any error reaches it."""
    error = innermost(error)
    return error.stop if isinstance(error, BraidworkError) else "failed"


def describe(error: BaseException) -> str:
    """Our own errors speak for themselves; any other needs its type to be understood."""
    error = innermost(error)
    return str(error) if isinstance(error, BraidworkError) else f"{type(error).__name__}: {error}"
