"""Signal handling. The first Ctrl-C stops a run and saves its work. The second exits at once."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskStatus

from braidwork.cli.terminal.console import Exit, show
from braidwork.cli.terminal.screen import close_live_view

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SAVING = "Stopping, and saving the work. Ctrl-C again leaves at once."


class SignalWatch:
    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.signal: int | None = None

    @property
    def happened(self) -> bool:
        return self.signal is not None

    async def listen(self, message: str, on_ctrl_c: str, task_status: TaskStatus[None]) -> None:
        # Under nohup a hang-up is ignored, and must stay so.
        nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        handled = [number for number in STOP_SIGNALS if not (nohup and number == signal.SIGHUP)]
        with anyio.open_signal_receiver(*handled) as signals:
            task_status.started()
            async for number in signals:
                if not self.happened:
                    show(on_ctrl_c if number == signal.SIGINT else message, stderr=True)
                    self.signal = number
                    self.scope.cancel()
                    await close_live_view()
                elif number == signal.SIGINT:
                    os._exit(Exit.INTERRUPTED)


@asynccontextmanager
async def interruptible(message: str = SAVING, on_ctrl_c: str = "") -> AsyncIterator[SignalWatch]:
    interrupt = SignalWatch()
    async with anyio.create_task_group() as group:
        await group.start(interrupt.listen, message, on_ctrl_c or message)
        yield interrupt
        group.cancel_scope.cancel()
