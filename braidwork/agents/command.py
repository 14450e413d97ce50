"""A shell command, as a worker."""

from dataclasses import dataclass

from braidwork.core.context import Context
from braidwork.core.text import count_tokens, tail
from braidwork.core.worker import Result, Task
from braidwork.core.workspace import require_workspace

OUTPUT_CHARACTERS = 2_000
OUTPUT_TOKENS = 600
"""A longer summary is cut at its end, which is where a command says what went wrong."""


@dataclass(frozen=True)
class Command:
    """Runs the task's prompt under `sh -c`. Its output is the end of what the command printed."""

    name: str = "command"

    async def run(self, task: Task, ctx: Context) -> Result:
        ran = await require_workspace(ctx).run(task.prompt)
        endings = (tail(ran.output, size) for size in range(OUTPUT_CHARACTERS, 0, -100))
        output = next(text for text in endings if count_tokens(text) <= OUTPUT_TOKENS)
        if ran.ok:
            return Result(output)
        return Result(output, "failed", f"The command {ran.ending}.")
