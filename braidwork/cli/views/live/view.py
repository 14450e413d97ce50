"""Shows a run on stderr: as a live view where the terminal allows, and otherwise as plain lines."""

import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import anyio

from braidwork.cli.options import Common
from braidwork.cli.terminal.console import console, show
from braidwork.cli.terminal.screen import Screen, aside, open_screen
from braidwork.cli.views.live.board import Board
from braidwork.cli.views.live.entries import entry_of
from braidwork.cli.views.live.frame import frame
from braidwork.cli.views.progress import ProgressLines
from braidwork.core.events import Event
from braidwork.core.traces.records import Record, event_of
from braidwork.orchestrator.storage.runs import StoredRun

LEAST_PAUSE = 0.125
SHARE_OF_TIME = 0.05
"""With a great many tasks it redraws less often, so that it does not slow the run."""


@asynccontextmanager
async def viewing(
    run: StoredRun, common: Common, hint: str, past: Iterable[Record] = ()
) -> AsyncIterator[Callable[[Event], None]]:
    """Yields the function to call with each event. `past` counts towards the live view's totals."""
    async with open_screen() as screen:
        show("", stderr=True)
        # Streamed records may be on their way to this same terminal, if only through a pipe.
        if not screen.can_paint or common.output_format == "stream-json":
            yield ProgressLines(run.redactor)
            show("", stderr=True)
            return
        board = Board(run)

        def on_event(event: Event) -> None:
            board.note(entry_of(event, run.redactor))

        for record in past:
            on_event(event_of(record, run.trace.content))
        async with anyio.create_task_group() as beside:
            beside.start_soon(_keep_painting, screen, board, hint)
            beside.start_soon(_handle_ctrl_z)
            yield on_event
            beside.cancel_scope.cancel()


async def _keep_painting(screen: Screen, board: Board, hint: str) -> None:
    styler, pause = console(stderr=True), LEAST_PAUSE
    while True:
        await anyio.sleep(pause)
        if size := screen.size:
            started = time.thread_time()
            board.refresh()
            with styler.capture() as picture:
                styler.print(*frame(board, time.time(), *size, hint), sep="\n", end="")
            screen.paint(picture.get().split("\n"))
            pause = max(LEAST_PAUSE, min((time.thread_time() - started) / SHARE_OF_TIME, 2))


async def _handle_ctrl_z() -> None:
    """The shell must get its own screen back before this process is suspended."""
    while True:
        with anyio.open_signal_receiver(signal.SIGTSTP) as signals:
            await anext(signals)
        async with aside():
            signal.raise_signal(signal.SIGTSTP)
