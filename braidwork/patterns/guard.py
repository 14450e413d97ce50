"""Checks on what goes into a worker, and on what comes out of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from braidwork.core.context import Context
from braidwork.core.errors import ToolError, describe
from braidwork.core.worker import Result, Task, Worker, require_worker, settled
from braidwork.patterns.worker_tools import description_of

T = TypeVar("T")
Check = Callable[[T, Context], T | Awaitable[T | None] | None]


def guard(
    worker: Worker[T], *, before: Check[Task] | None = None, after: Check[Result[T]] | None = None
) -> Worker[T]:
    """Make a worker that checks its task with `before`, and its finished result with `after`.

    A check raises ToolError to end it as `refused`. It returns None, or a value to use instead.
    """
    require_worker(worker)
    for check in (before, after):
        if not (check is None or callable(check)):
            raise TypeError(
                f"A guard's check is a function, not {check!r}. "
                "To have an agent decide, call `await ctx.delegate(agent, ...)` in one."
            )
    return Guard(worker.name, description_of(worker), worker, before, after)


@dataclass(frozen=True, eq=False)
class Guard:
    name: str
    description: str
    worker: Worker
    before: Check[Task] | None
    after: Check[Result] | None

    async def run(self, task: Task, ctx: Context) -> Result:
        # However it stops, neither unchecked output nor a checker's own may show as progress.
        ctx.so_far = nothing = Result(history=list(task.history))
        try:
            task = await _checked(self.before, task, ctx)
            ctx.so_far = nothing if self.after else None
            result = await ctx.delegate(self.worker, task)
            if result.ok:
                result = await _checked(self.after, result, ctx)
            elif self.after:
                result = replace(result, output=None, history=nothing.history)
        except ToolError as error:
            return replace(nothing, stop="refused", error=describe(error))
        # After a handoff the conversation goes on with the specialist, under the same checks.
        last = result.last_worker
        if last in (None, self.worker):
            return replace(result, last_worker=None)
        return replace(result, last_worker=guard(last, before=self.before, after=self.after))


async def _checked(check: Check[Any] | None, value: T, ctx: Context) -> T:
    mailbox, ctx.mailbox = ctx.mailbox, None  # a checker must not take the worker's messages
    answer = None if check is None else await settled(check(value, ctx))
    ctx.mailbox = mailbox
    if ctx.step.unanswered:  # a checker that waits for approval has decided nothing
        raise ctx.step.unanswered
    if answer is None:
        return value
    if not isinstance(answer, type(value)):  # `False` must not pass for consent
        raise TypeError(
            f"A guard's check returned a {type(answer).__name__}. "
            f"Raise ToolError to refuse, and return None or a {type(value).__name__} to go on."
        )
    return answer
