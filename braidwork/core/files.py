"""Files that several processes share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import filelock


def write_atomically(path: Path, data: bytes) -> None:
    """A reader, or a crash, sees the old content or the new and never a part."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(data)
    draft.replace(path)


def try_lock(path: Path) -> filelock.BaseFileLock | None:
    """A lock that the system drops when its process dies, or None if another holds it."""
    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    return lock


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    while not (lock := try_lock(path)):
        await anyio.sleep(0.005)
    try:
        yield
    finally:
        lock.release()
