"""Lists the files that setup created in a slot, to detect what a task later does to them."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from braidwork.core.files import write_atomically
from braidwork.workspaces.slots.state import Stamp, remove

Inventory = dict[str, list[int]]
"""Maps each path to its mode and, except for folders, its size and time of last change."""
PYCACHE = "__pycache__"
CARGO_MARKER = ".rustc_info.json"
"""Marks cargo's build folder, which is not scanned: cargo detects stale files there itself."""


def save(file: Path, roots: Iterable[Path]) -> None:
    write_atomically(file, json.dumps(_scan(roots)).encode())


def remove_added(file: Path, roots: Iterable[Path]) -> bool:
    """Remove files added since `save`. Returns False if a listed file was changed or deleted."""
    try:
        before: Inventory = json.loads(file.read_bytes())
        now = _scan(roots)
        if any(now.get(path) != stamp for path, stamp in before.items()):
            return False
        for path in sorted(now.keys() - before.keys()):
            remove(Path(path))
    except (OSError, ValueError):
        return False
    return True


def stamps(root: Path, paths: Iterable[str]) -> dict[str, Stamp]:
    """Return the ctime and content hash of each path that is a regular file."""
    files = {path: root / path for path in paths}
    return {
        path: (file.stat().st_ctime_ns, _digest(file))
        for path, file in files.items()
        if file.is_file() and not file.is_symlink()
    }


def edited(root: Path, stamped: Mapping[str, Stamp]) -> set[str]:
    """Return the files whose content has changed since `stamps` was called."""
    found = set()
    for path, (time, digest) in stamped.items():
        with suppress(OSError):
            if (root / path).stat().st_ctime_ns != time and _digest(root / path) != digest:
                found.add(path)
    return found


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _scan(roots: Iterable[Path]) -> Inventory:
    found: Inventory = {}
    paths = [str(root) for root in roots]  # not Path objects: there may be 100,000
    for path in paths:  # the loop appends to this list
        with suppress(FileNotFoundError):
            info = os.lstat(path)
            if not stat.S_ISDIR(info.st_mode):
                # Prefer ctime, as a task can reset mtime. But each new hard link changes ctime too.
                changed = info.st_ctime_ns if info.st_nlink == 1 else info.st_mtime_ns
                found[path] = [info.st_mode, info.st_size, changed]
                continue
            found[path] = [info.st_mode]
            if CARGO_MARKER not in (names := os.listdir(path)):  # noqa: PTH208
                paths += [f"{path}/{name}" for name in names if name != PYCACHE]
    return found
