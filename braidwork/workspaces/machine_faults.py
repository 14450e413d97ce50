"""Telling a fault of the machine, such as a full disk, from a fault of a task."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from braidwork.core.errors import UserError

NO_SPACE = re.compile(r"(?i)no space left|ENOSPC|out of diskspace|disk (is )?full")
OVER_QUOTA = re.compile(r"(?i)disk quota exceeded|EDQUOT")
LITTLE_SPACE = 2 * 2**30
"""With more bytes free than this, talk of a full disk is taken for a test's own output."""
PROBE_BYTES = 2**16
MAKE_ROOM = "Make room on the disk and try again. A run goes on with `braidwork resume`."


class MachineFault(UserError):
    """No task is to blame. The run stops, and goes on when it is resumed."""


def ensure_writable(folders: Iterable[Path], output: str = "") -> None:
    """Raise MachineFault if one of these folders explains why something failed.

    A program often deletes its files as it fails, which makes room again, so its `output` counts.
    """
    for folder in folders:
        try:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(bytes(PROBE_BYTES))
        except OSError as error:
            raise unwritable(folder, error) from error
        if NO_SPACE.search(output) and (free := shutil.disk_usage(folder).free) < LITTLE_SPACE:
            cause = f"The disk that holds {folder} ran out of space ({free >> 20:,} MB are free)."
            raise MachineFault(cause, hint=MAKE_ROOM)


def unwritable(folder: Path, error: OSError) -> MachineFault:
    if NO_SPACE.search(str(error)) or OVER_QUOTA.search(str(error)):
        hint = MAKE_ROOM
    elif isinstance(error, FileNotFoundError):
        hint = "If it was moved, run `braidwork resume` in its new place."
    else:
        hint = "Make it writable, then run `braidwork resume`."
    return MachineFault(f"{folder} cannot be written to: {error.strerror}.", hint=hint)
