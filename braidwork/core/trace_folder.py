"""A trace on disk: the records in one file, and apart from them the content that they stand for."""

import json
import logging
from pathlib import Path
from typing import Any

from braidwork.core.errors import UserError
from braidwork.core.events import Event, TextDelta
from braidwork.core.lines import Lines
from braidwork.core.trace import Record, digest, encode, split

EVENTS, CONTENT = "events.jsonl", "content.jsonl"
log = logging.getLogger("braidwork")


class Trace:
    """Pass it as `on_event` to write a trace in a folder. Its methods read one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._events, self._content = Lines(self.folder / EVENTS), Lines(self.folder / CONTENT)
        self._written: set[str] = set()
        self._read: list[tuple[str, Any]] = []
        self._begun = self._warned = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            return
        facts, content = split(event)
        try:
            if not self._begun:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
            hashes = {f"{name}_hash": self._keep(value) for name, value in content.items()}
            self._events.append(json.dumps(facts | hashes))
        except OSError as error:
            self._failed(error)
        self._begun = True

    def events(self, after: int = 0) -> list[Record]:
        """The records, less the first `after` of them."""
        return self._events.read(after)

    def _keep(self, value: object) -> str | None:
        encoded = encode(value)
        if (key := digest(encoded)) and key not in self._written:
            self._content.append(f'["{key}", {encoded}]')
            self._written.add(key)
        return key

    def _failed(self, error: OSError) -> None:
        cause = f"The trace in {self.folder} cannot be written: {error.strerror}."
        if not self._begun:
            raise UserError(cause, hint="It needs a folder of yours, on a disk with room.")
        if not self._warned:  # work that is under way is worth more than its trace
            log.warning("%s It will have gaps.", cause)
        self._warned = True
