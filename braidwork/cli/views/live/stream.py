"""`--output-format stream-json`: a run's records on stdout, as they are stored."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from braidwork.cli.options import Common
from braidwork.cli.terminal.screen import deliver
from braidwork.core.traces.trace import EVENTS
from braidwork.orchestrator.storage.runs import StoredRun

POLL_SECONDS = 0.05
CHUNK_BYTES = 64_000


@asynccontextmanager
async def streaming(run: StoredRun, common: Common, *, past: bool = False) -> AsyncIterator[None]:
    """The trace on disk is the buffer, so a slow reader misses nothing and holds nothing up.

    Leaving waits for the reader to have it all.
    """
    if common.output_format != "stream-json":
        yield
        return
    tail, over = _Tail(run.folder / EVENTS, from_end=not past), anyio.Event()

    async def copy() -> None:
        while (lines := tail.more()) or not over.is_set():
            if lines:
                data = b"".join(lines)
                await anyio.to_thread.run_sync(deliver, sys.stdout, data, abandon_on_cancel=True)
            else:
                await anyio.sleep(POLL_SECONDS)

    async with anyio.create_task_group() as beside:
        beside.start_soon(copy)
        yield
        over.set()


class _Tail:
    """Reads a growing file of JSON lines a little at a time, however far behind it is."""

    def __init__(self, path: Path, *, from_end: bool) -> None:
        self._path = path
        self._offset = path.stat().st_size if from_end and path.exists() else 0

    def more(self) -> list[bytes]:
        lines: list[bytes] = []
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            enough = file.seek(self._offset) + CHUNK_BYTES
            while (self._offset < enough or not lines) and (line := file.readline())[-1:] == b"\n":
                self._offset += len(line)
                with suppress(ValueError):  # a crash cut it short
                    json.loads(line)
                    lines.append(line)
        return lines
