"""Stderr during a run: writes never block, and at a terminal it can show the live view.

The live view uses the terminal's alternate screen, so a resize cannot leave pieces of it behind.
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
"""The most bytes buffered for a slow reader. Further text is dropped."""
DRAIN_SECONDS = 2


class Outlet(io.TextIOBase):
    """Wraps a stream and writes to it from a thread, since any write may block."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._chunks: SimpleQueue[bytes] = SimpleQueue()
        self._queued = self._sent = self._dropped = 0
        # A daemon, because a reader that never comes back must not keep the process alive.
        threading.Thread(target=self._write_loop, daemon=True).start()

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
            self._report_dropped()
            self._send(text)
        return len(text)

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Give the reader a moment to catch up."""
        self._report_dropped()
        with anyio.move_on_after(seconds, shield=True):
            while self.backlog:
                await anyio.sleep(0.005)

    def close(self) -> None:
        self._chunks.put(b"")
        super().close()

    def _report_dropped(self) -> None:
        if self._dropped:
            self._send(f"[{plural(self._dropped, 'line')} left out: the reader was behind]\n")
            self._dropped = 0

    def _send(self, text: str) -> None:
        if chunk := text.encode(self.encoding, "replace"):
            self._queued += len(chunk)
            self._chunks.put(chunk)

    def _write_loop(self) -> None:
        while chunk := self._chunks.get():
            deliver(self._stream, chunk)
            self._sent += len(chunk)


def deliver(stream: TextIO, data: bytes) -> None:
    """Write all of `data`, blocking until the reader has taken it or has gone."""
    try:
        # Bypass the stream's buffer: Python aborts at exit if a blocked thread holds its lock.
        descriptor = stream.fileno()
    except io.UnsupportedOperation:
        stream.write(data.decode(stream.encoding))
        return
    with suppress(OSError):
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:  # another process may have made the descriptor non-blocking
                select.select([], [descriptor], [])


ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
"""Escape codes that enter the alternate screen and hide the cursor, and that undo both."""


class Screen(Outlet):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._on_alternate = False
        self._suspensions = 0
        """How many callers currently need the normal screen."""

    @property
    def can_paint(self) -> bool:
        dumb = os.environ.get("TERM", "dumb") in ("", "dumb", "unknown")
        return self.isatty() and not dumb and self.encoding.lower().startswith("utf")

    @property
    def size(self) -> tuple[int, int] | None:
        """The terminal's columns and rows, or None if the live view should not be painted now."""
        if self._suspensions or self.backlog or in_background(self.fileno()):
            return None
        try:
            columns, rows = os.get_terminal_size(self.fileno())
        except OSError:  # the terminal has hung up
            return None
        return columns or 80, rows or 24

    def paint(self, rows: Sequence[str]) -> None:
        # Each row is positioned with the cursor, without newlines, so that nothing ever scrolls.
        placed = (f"\x1b[{number};1H{row}\x1b[K" for number, row in enumerate(rows, 1))
        self._send(("" if self._on_alternate else ENTER) + "".join(placed) + "\x1b[J")
        self._on_alternate = True

    def write(self, text: str) -> int:
        if text:
            self._leave()
        return super().write(text)

    def suspend(self) -> None:
        self._suspensions += 1
        self._leave()

    def resume(self) -> None:
        self._suspensions -= 1

    def _leave(self) -> None:
        if self._on_alternate:
            self._send(LEAVE)
        self._on_alternate = False


def in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # not our controlling terminal, so job control does not apply
        return False


@asynccontextmanager
async def open_screen() -> AsyncIterator[Screen]:
    with closing(Screen(sys.stderr)) as screen, redirect_stderr(screen):
        try:
            yield screen
        finally:
            screen.suspend()
            await screen.drain()


@asynccontextmanager
async def aside() -> AsyncIterator[None]:
    """Switch to the normal screen for a question or an editor. The live view returns after."""
    if not isinstance(screen := sys.stderr, Screen):
        yield
        return
    screen.suspend()
    try:
        await screen.drain()
        yield
    finally:
        screen.resume()


async def close_live_view() -> None:
    """Leave the alternate screen for good, so that the process can safely die at any moment."""
    if isinstance(screen := sys.stderr, Screen):
        screen.suspend()
        await screen.drain(seconds=0.2)
