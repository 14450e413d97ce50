"""A slot on disk: a linked worktree, and beside it a record of its state."""

import json
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs
import pydantic

from braidwork.core.files import write_atomically

Role = Literal["work", "check", "bare"]
"""A check never runs where a worker has been, because a worker can change what setup made.
A bare slot has only tracked files: no setup runs there, and nothing is copied in."""

UNFINISHED = ("index.lock", "HEAD.lock", "rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG")
"""What git leaves in a worktree's admin folder when it stops half way."""


class Claim(pydantic.BaseModel):
    """Where a worker's files must be saved before its slot is used again."""

    base: str
    archive: str
    """The prefix for refs to earlier or losing attempts."""
    ref: str | None = None
    """Without one, the work goes straight to the archive."""


class Submodule(pydantic.BaseModel):
    path: str
    commit: str
    source: Path | None = None
    """The user's git directory for it, unless they have none with that commit."""
    fetched: str | None = None
    """With no source: a tree of what setup put there."""


class Record(pydantic.BaseModel):
    role: Role
    admin: Path | None = None
    """The worktree's folder inside the repository's git directory. None until it is whole."""
    claim: Claim | None = None
    prepared: str | None = None
    """A fingerprint of what setup last ran on."""
    kept: list[str] = []
    """What setup made, by whole folders, to survive cleaning."""
    private: set[str] = set()
    """The same in detail, to stay out of snapshots."""
    submodules: list[Submodule] = []
    temporary: Path | None = None
    """Its holder's TMPDIR. It is not beside the slot, as a long path breaks Unix sockets."""


@dataclass(frozen=True)
class SlotFiles:
    number: int
    root: Path
    side: Path
    """A folder for what belongs to the slot but not in its worktree."""

    def load(self) -> Record | None:
        """Raises ValueError if the record is damaged."""
        try:
            return Record.model_validate(json.loads((self.side / "record.json").read_bytes()))
        except FileNotFoundError:
            return None

    def store(self, record: Record) -> None:
        # The standard library's encoder, because pydantic's refuses names that are not UTF-8.
        text = json.dumps(record.model_dump(), default=_plain)
        write_atomically(self.side / "record.json", text.encode())

    def owns(self, admin: Path | None) -> bool:
        """Git gives a pruned worktree's admin folder to the next one that is added."""
        with suppress(OSError):
            if admin:
                back_link = admin / os.fsdecode((admin / "gitdir").read_bytes().removesuffix(b"\n"))
                return back_link.parent.resolve() == self.root
        return False

    def is_reusable(self, admin: Path | None) -> bool:
        if not (admin and self.owns(admin) and self.root.is_dir()):
            return False
        return not any((admin / name).exists() for name in UNFINISHED)


def _plain(value: Path | set[str]) -> str | list[str]:
    return sorted(value) if isinstance(value, set) else str(value)


def slots_folder() -> Path:
    """Holds the pool of every repository."""
    return platformdirs.user_cache_path("braidwork").resolve()


def remove(path: Path) -> None:
    """Delete a file or a folder, even one that a build tool made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
