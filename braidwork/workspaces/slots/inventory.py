"""A list of the files that setup made in a slot, to find what a task has done to them."""

import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from braidwork.core.files import write_atomically
from braidwork.workspaces.slots.slot_files import remove

Inventory = dict[str, list[int]]
"""By path: the mode, and for all but a folder the size and the time of the last write."""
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


def _list(places: Iterable[Path]) -> Inventory:
    found: Inventory = {}
    paths = [str(place) for place in places]  # not Path objects: there may be 100,000
    for path in paths:  # which grows as it is read
        with suppress(FileNotFoundError):
            about = os.lstat(path)
            if not stat.S_ISDIR(about.st_mode):
                found[path] = [about.st_mode, about.st_size, about.st_mtime_ns]
                continue
            found[path] = [about.st_mode]
            if CARGO_MARK not in (names := os.listdir(path)):  # noqa: PTH208
                paths += [f"{path}/{name}" for name in names if name != COMPILED]
    return found
