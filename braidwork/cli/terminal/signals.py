"""The first Ctrl-C stops a run and saves its work. The second leaves at once."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskStatus

from braidwork.cli.terminal.console import Exit, show
from braidwork.cli.terminal.screen import stand_down

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SAVING = "Stopping, and saving the work. Ctrl-C again leaves at once."


class SignalWatch:
    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.signal: int | None = None

    @property
    def happened(self) -> bool:
        return self.signal is not None

    async def listen(self, farewell: str, on_ctrl_c: str, task_status: TaskStatus[None]) -> None:
        # Under nohup a hang-up is ignored, and must stay so.
        heeded = [
            n for n in STOPPING if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN
        ]
        with anyio.open_signal_receiver(*heeded) as signals:
            task_status.started()
            async for number in signals:
                if not self.happened:
                    show(on_ctrl_c if number == signal.SIGINT else farewell, stderr=True)
                    self.signal = number
                    self.scope.cancel()
                    await stand_down()
                elif number == signal.SIGINT:
                    os._exit(Exit.INTERRUPTED)


@asynccontextmanager
async def interruptible(farewell: str = SAVING, on_ctrl_c: str = "") -> AsyncIterator[SignalWatch]:
    interrupt = SignalWatch()
    async with anyio.create_task_group() as group:
        await group.start(interrupt.listen, farewell, on_ctrl_c or farewell)
        yield interrupt
        group.cancel_scope.cancel()
