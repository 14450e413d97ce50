"""A list of the files that setup made in a slot, to find what a task has done to them."""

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
"""By path: the mode, and for all but a folder the size and the time of the last change."""
COMPILED = "__pycache__"
CARGO_MARK = ".rustc_info.json"
"""Marks cargo's build folder, in which cargo itself finds what is out of date."""


def record(file: Path, places: Iterable[Path]) -> None:
    write_atomically(file, json.dumps(_list(places)).encode())


def restore(file: Path, places: Iterable[Path]) -> bool:
    """Remove what was added since `record`. False if something was changed or deleted."""
    try:
        before: Inventory = json.loads(file.read_bytes())
        now = _list(places)
        if any(now.get(path) != stamp for path, stamp in before.items()):
            return False
        for path in sorted(now.keys() - before.keys()):
            remove(Path(path))
    except (OSError, ValueError):
        return False
    return True


def stamps(root: Path, paths: Iterable[str]) -> dict[str, Stamp]:
    """Of those paths that are plain files."""
    files = {path: root / path for path in paths}
    return {
        path: (file.stat().st_ctime_ns, _digest(file))
        for path, file in files.items()
        if file.is_file() and not file.is_symlink()
    }


def edited(root: Path, stamped: Mapping[str, Stamp]) -> set[str]:
    """The files whose content is no longer what `stamps` saw."""
    found = set()
    for path, (time, digest) in stamped.items():
        with suppress(OSError):
            if (root / path).stat().st_ctime_ns != time and _digest(root / path) != digest:
                found.add(path)
    return found


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _list(places: Iterable[Path]) -> Inventory:
    found: Inventory = {}
    paths = [str(place) for place in places]  # not Path objects: there may be 100,000
    for path in paths:  # which grows as it is read
        with suppress(FileNotFoundError):
            about = os.lstat(path)
            if not stat.S_ISDIR(about.st_mode):
                # A task can set mtime back, but ctime also moves when a store is linked again.
                changed = about.st_ctime_ns if about.st_nlink == 1 else about.st_mtime_ns
                found[path] = [about.st_mode, about.st_size, changed]
                continue
            found[path] = [about.st_mode]
            if CARGO_MARK not in (names := os.listdir(path)):  # noqa: PTH208
                paths += [f"{path}/{name}" for name in names if name != COMPILED]
    return found
