"""A file of JSON lines that only grows, and that others may read meanwhile."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any


class JsonLines:
    """A line is with the system when `append` returns, so killing the process loses none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._whole = False
        """Whether the file is known to end at the end of a line."""
        self.position = self._offset = 0
        """How far reading has come, in values and in bytes."""

    def append(self, line: str) -> None:
        whole, self._whole = self._whole, False
        with open(self._path, "ab+", opener=_for_owner) as file:
            if not whole and file.tell():  # a crash or a full disk may have cut the last line
                file.seek(-1, os.SEEK_END)
                line = line if file.read(1) == b"\n" else f"\n{line}"
            file.write(f"{line}\n".encode())
        self._whole = True

    def read(self, after: int = 0) -> list[Any]:
        """The values from a position on. Asking for what is new reads only that."""
        if after < self.position:
            self.position = self._offset = 0
        values, skip = [], after - self.position
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # it is still being written
                    break
                self._offset += len(line)
                with suppress(ValueError):  # it was cut
                    values.append(json.loads(line))
        self.position += len(values)
        return values[skip:]


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
