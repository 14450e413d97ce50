"""Runs in the background: the one place where a process outlives its parent on purpose."""

import subprocess
import sys
from pathlib import Path

import anyio
import trio

from braidwork.cli.commands import worker
from braidwork.cli.options import Common
from braidwork.cli.terminal.console import Exit, complain, hush, show, warn
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.progress import ProgressLines
from braidwork.cli.views.report import show_started
from braidwork.core.awake_clock import AwakeClock
from braidwork.core.errors import BraidworkError, FatalError, innermost
from braidwork.core.events import Event
from braidwork.core.text import tail
from braidwork.orchestrator.local.runner import Observer, execute
from braidwork.orchestrator.storage.runs import StoredRun, open_run
from braidwork.workspaces.repository import Repository

LOG = "progress.log"
UNSEEN = (
    "In the background, the planner's plan runs without being shown to you first. "
    'To see it, use `braidwork plan "GOAL" -o FILE` and then `braidwork run --plan FILE --detach`.'
)


async def send_to_background(run: StoredRun, common: Common, *, retry_failed: bool = False) -> Exit:
    """Hand a run to a process of its own, and return once others can see it and stop it."""
    if run.journal.header.kind == "goal" and not run.state().rounds:
        warn(UNSEEN)
    if run.journal.header.cluster:
        return await worker.attend(run, common, retry_failed=retry_failed, detach=True)
    # -P, or a file in the user's folder could stand in for one of our modules.
    argv = [
        sys.executable,
        "-P",
        "-m",
        __name__,
        str(run.repo.root),
        run.id,
        "retry" * retry_failed,
    ]
    log = run.folder / LOG
    with log.open("ab") as stderr:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,  # so that it never hears of the terminal's end
        )
    assert child.stdout
    with child.stdout as pipe:
        try:
            await anyio.wait_readable(pipe)
        except BaseException:  # nobody has been told its id, so it must not go on
            child.terminate()
            raise
        if not pipe.read(1):
            child.wait()
            said = tail(log.read_text(errors="replace"), 500)
            hint = f"Run `braidwork resume {run.id}` to try it in the foreground."
            raise FatalError(f"Run {run.id} did not start in the background. {said}", hint=hint)
    show_started(run.id, common, pid=child.pid, log=str(log))
    return Exit.DONE


async def _carry_on(root: Path, id: str, retry_failed: bool) -> None:
    with open_run(await Repository.discover(root), id) as run:
        progress, begun = ProgressLines(run.redactor), False

        def on_event(event: Event) -> None:
            nonlocal begun
            if not begun:  # by its first event, the journal says that it runs and `stop` is heeded
                show("begun")
                hush(sys.stdout)
                begun = True
            progress(event)

        async with run.held(), interruptible() as interrupt:
            observer = Observer(on_event, interrupt=interrupt.scope)
            await execute(run, observer, retry_failed=retry_failed)


if __name__ == "__main__":
    try:
        root, id, retry = sys.argv[1:]
        trio.run(_carry_on, Path(root), id, bool(retry), clock=AwakeClock())
    except* BraidworkError as raised:
        complain(str(innermost(raised)))
