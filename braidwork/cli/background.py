"""The process that `--detach` starts. It executes one run, and writes its progress to stderr."""

import sys
from pathlib import Path

import trio

from braidwork.cli.terminal.console import complain, hush, show, warn
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.progress import ProgressLines
from braidwork.core.awake_clock import AwakeClock
from braidwork.core.errors import BraidworkError, innermost
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.run import Run
from braidwork.workspaces.repository import Repository

# -P, or a file in the user's folder could stand in for one of our modules.
PROGRAM = (sys.executable, "-P", "-m", "braidwork.cli.background")


async def _execute(root: Path, id: str, retry_failed: bool) -> None:
    def tell_the_parent() -> None:
        show("begun")
        hush(sys.stdout)

    run = Run.load(await Repository.discover(root), id, warn, is_prepared=True)
    async with interruptible() as signals:
        progress = ProgressLines(run.stored.redactor)
        observer = Observer(progress, on_start=tell_the_parent, interrupt=signals.scope)
        await run.attend(observer, retry_failed=retry_failed)


if __name__ == "__main__":
    try:
        root, id, retry = sys.argv[1:]
        trio.run(_execute, Path(root), id, bool(retry), clock=AwakeClock())
    except* BraidworkError as raised:
        complain(str(innermost(raised)))
