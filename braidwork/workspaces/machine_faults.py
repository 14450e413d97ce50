"""Distinguishes a fault of the machine, such as a full disk, from the failure of a task."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from braidwork.core.errors import UserError

NO_SPACE = re.compile(r"(?i)no space left|ENOSPC|out of diskspace|disk (is )?full")
OVER_QUOTA = re.compile(r"(?i)disk quota exceeded|EDQUOT")
LITTLE_SPACE = 2 * 2**30
"""With more bytes free than this, a "disk full" message is assumed to be a test's own output."""
PROBE_BYTES = 2**16
MAKE_ROOM = "Make room on the disk and try again. A run goes on with `braidwork resume`."


class MachineFault(UserError):
    """A failure that no task caused. The run stops, and can be resumed."""


def ensure_writable(folders: Iterable[Path], output: str = "") -> None:
    """Raise MachineFault if one of these folders is unwritable or its disk is full.

    A failing program often deletes its files, which frees space again, so `output` is checked too.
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
