"""Cutting a stream of bytes into lines, in bounded memory."""

from collections.abc import Callable

LONGEST_LINE = 32 * 2**20


class Splitter:
    """Passes on each line. One that is over the limit is left out whole."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self._on_line = on_line
        self._line: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._add(end)
            self.flush()
        self._add(rest)

    def flush(self) -> None:
        line, self._line = self._line, bytearray()
        if line:
            self._on_line(bytes(line))

    def _add(self, piece: bytes) -> None:
        if self._line is not None and len(self._line) + len(piece) <= LONGEST_LINE:
            self._line += piece
        else:
            self._line = None
