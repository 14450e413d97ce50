"""Asks a worker for a decision, and retries until the answer can be parsed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from braidwork.core.context import Context
from braidwork.core.errors import FatalError, LimitReached, ToolError
from braidwork.core.text import clip
from braidwork.core.worker import Result, Task, Worker, as_text

T = TypeVar("T")
TRIES = 3


class ChildStopped(FatalError):
    """Ends a pattern with the stop reason of a child whose answer it needs."""

    def __init__(self, name: str, result: Result) -> None:
        super().__init__(f"{name} stopped. {result.error or ''}")
        self.stop = result.stop


async def decide(ctx: Context, worker: Worker, task: Task, read: Callable[[object], T]) -> T:
    """Ask a worker until `read` accepts its output. `read` rejects by raising ToolError."""
    asked = task
    for _ in range(TRIES):
        result = await ctx.delegate(worker, asked)
        if not result.ok:
            raise ChildStopped(worker.name, result)
        try:
            return read(result.output)
        except ToolError as error:
            objection = str(error)
        said = clip(as_text(result.output), 2_000)
        asked = replace(task, note=f"{task.note}\n\nYou answered:\n{said}\n\n{objection}")
    raise LimitReached("errors", f"{worker.name} gave {TRIES} unusable answers. {objection}")


async def pick(ctx: Context, worker: Worker, task: Task, options: Sequence[str]) -> str:
    """Have a worker name one of the options."""
    how = f"End your answer with a line that has just one of: {', '.join(options)}."

    def read(output: object) -> str:
        line = as_text(output).strip().rpartition("\n")[2].strip("*`\"'. ")
        if line in options:
            return line
        named = [o for o in options if re.search(rf"(?<!\w){re.escape(o)}(?!\w)", line, re.I)]
        if len(named) != 1:
            raise ToolError("That names no single choice.", hint=how)
        return named[0]

    return await decide(ctx, worker, replace(task, note=how), read)
