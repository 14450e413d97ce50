"""Writing to a reader who may be slow or gone, without waiting for them."""

import io
import os
import select
import threading
from contextlib import suppress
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
