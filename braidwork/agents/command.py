"""A shell command, as a worker."""

from dataclasses import dataclass

from braidwork.core.context import Context
from braidwork.core.text import tail
from braidwork.core.worker import Result, Task
from braidwork.core.workspace import require_workspace

OUTPUT_CHARACTERS = 2_000


@dataclass(frozen=True)
class Command:
    """Runs the task's prompt under `sh -c`. Its output is the end of what the command printed."""

    name: str = "command"

    async def run(self, task: Task, ctx: Context) -> Result:
        ran = await require_workspace(ctx).run(task.prompt)
        output = tail(ran.output, OUTPUT_CHARACTERS)
        if ran.ok:
            return Result(output)
        return Result(output, "failed", f"The command {ran.ending}.")
