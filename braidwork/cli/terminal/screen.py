"""Stderr while a run goes on: it never waits, and at a terminal it can hold a picture.

The picture is on the terminal's alternate screen, so no resize can leave pieces of it behind.
All other text goes to the normal screen, and is still there afterwards.
"""

import io
import os
import select
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, redirect_stderr, suppress
from queue import SimpleQueue
from typing import TextIO

import anyio

from braidwork.core.text import plural

MAX_BACKLOG = 1_000_000
"""Bytes kept for a reader that is behind. Past that, text is dropped."""
PATIENCE_SECONDS = 2


class Outlet(io.TextIOBase):
    """Stands in for a stream. A thread does the writing, since any write may block."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._queued = self._sent = self._dropped = 0
        # A daemon, because a reader that never comes back must not keep the process alive.
        threading.Thread(target=self._pump, daemon=True).start()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    @property
    def backlog(self) -> int:
        return self._queued - self._sent

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def write(self, text: str) -> int:
        if self.backlog > MAX_BACKLOG:
            self._dropped += text.count("\n")
        else:
            self._own_up()
            self._send(text)
        return len(text)

    async def drain(self, seconds: float = PATIENCE_SECONDS) -> None:
        """Give the reader a moment to catch up."""
        self._own_up()
        with anyio.move_on_after(seconds, shield=True):
            while self.backlog:
                await anyio.sleep(0.005)

    def close(self) -> None:
        self._chunks.put(b"")
        super().close()

    def _own_up(self) -> None:
        if self._dropped:
            self._send(f"[{plural(self._dropped, 'line')} left out: the reader was behind]\n")
            self._dropped = 0

    def _send(self, text: str) -> None:
        if chunk := text.encode(self.encoding, "replace"):
            self._queued += len(chunk)
            self._chunks.put(chunk)

    def _pump(self) -> None:
        while chunk := self._chunks.get():
            deliver(self._stream, chunk)
            self._sent += len(chunk)


def deliver(stream: TextIO, data: bytes) -> None:
    """Blocks until the reader has it all, or has gone."""
    try:
        # Past the stream's buffer: Python aborts at exit if a blocked thread holds its lock.
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        stream.write(data.decode(stream.encoding))
        return
    with suppress(OSError):
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:  # whoever shares the descriptor may have made it so
                select.select([], [descriptor], [])


ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
"""To the alternate screen with the cursor hidden, and back."""


class Screen(Outlet):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._up = False
        self._claims = 0
        """How many want the normal screen."""

    @property
    def can_paint(self) -> bool:
        dumb = os.environ.get("TERM", "dumb") in ("", "dumb", "unknown")
        return self.isatty() and not dumb and self.encoding.lower().startswith("utf")

    @property
    def size(self) -> tuple[int, int] | None:
        """Columns and rows; or None if this is no time to paint."""
        if self._claims or self.backlog or in_background(self.fileno()):
            return None
        try:
            columns, rows = os.get_terminal_size(self.fileno())
        except OSError:  # it has hung up
            return None
        return columns or 80, rows or 24

    def paint(self, rows: Sequence[str]) -> None:
        # Each row is put in its place, with no newline, so that nothing ever scrolls.
        placed = (f"\x1b[{number};1H{row}\x1b[K" for number, row in enumerate(rows, 1))
        self._send(ENTER * (not self._up) + "".join(placed) + "\x1b[J")
        self._up = True

    def write(self, text: str) -> int:
        if text:
            self._leave()
        return super().write(text)

    def step_aside(self) -> None:
        self._claims += 1
        self._leave()

    def step_back(self) -> None:
        self._claims -= 1

    def _leave(self) -> None:
        if self._up:
            self._send(LEAVE)
        self._up = False


def in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # it is not the terminal that controls us, so it has no jobs
        return False


@asynccontextmanager
async def open_screen() -> AsyncIterator[Screen]:
    with closing(Screen(sys.stderr)) as screen, redirect_stderr(screen):
        try:
            yield screen
        finally:
            screen.step_aside()
            await screen.drain()


@asynccontextmanager
async def aside() -> AsyncIterator[None]:
    """Have the terminal as it was, for a question or an editor. Any picture comes back after."""
    if not isinstance(screen := sys.stderr, Screen):
        yield
        return
    screen.step_aside()
    try:
        await screen.drain()
        yield
    finally:
        screen.step_back()


async def stand_down() -> None:
    """Take any picture down for good, so that the process may die at any moment."""
    if isinstance(screen := sys.stderr, Screen):
        screen.step_aside()
        await screen.drain(seconds=0.2)
