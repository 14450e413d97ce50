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
"""A check slot keeps nothing from one check to the next, and a work slot keeps what setup made.
A bare slot has only tracked files: no setup runs there, and nothing is copied in."""

Stamp = tuple[int, str]
"""A file's ctime, and a digest of its content."""

UNFINISHED = ("index.lock", "HEAD.lock", "rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG")
"""What git leaves in a worktree's admin folder when it stops half way."""


class SaveTarget(pydantic.BaseModel):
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


class SlotState(pydantic.BaseModel):
    role: Role
    admin: Path | None = None
    """The worktree's folder inside the repository's git directory. None until it is whole."""
    claim: SaveTarget | None = None
    reusable: bool = False
    """Whether it was given back in good order, with no damage that git would not undo."""
    conversions: str | None = None
    """A fingerprint of the attributes and settings under which its files were checked out."""
    prepared: str | None = None
    """A fingerprint of what setup last ran on."""
    kept: list[str] = []
    """What setup made, by whole folders, to survive cleaning."""
    private: set[str] = set()
    """The same in detail, to stay out of snapshots."""
    unignored: dict[str, Stamp] = {}
    """Those of setup's files that git does not ignore. One that a task edits is its work."""
    submodules: list[Submodule] = []
    temporary: Path | None = None
    """Its holder's TMPDIR. It is not beside the slot, as a long path breaks Unix sockets."""


@dataclass(frozen=True)
class SlotFiles:
    number: int
    root: Path
    state_dir: Path
    """A folder for what belongs to the slot but not in its worktree."""

    @classmethod
    def numbered(cls, pool: Path, number: int, project: str) -> "SlotFiles":
        # Some tools take a project's name from its folder, so the worktree has the same.
        return cls(number, pool / str(number) / project, pool / f"{number}.side")

    @property
    def clean_index(self) -> Path:
        """The index as it was before any command ran. A worker's own may hide a changed file."""
        return self.state_dir / "clean.index"

    @property
    def inventory(self) -> Path:
        return self.state_dir / "inventory.json"

    def load(self, common_dir: Path) -> SlotState | None:
        """Raises ValueError if the record is damaged, or is that of another repository."""
        try:
            record = SlotState.model_validate(
                json.loads((self.state_dir / "record.json").read_bytes())
            )
        except FileNotFoundError:
            return None
        if record.admin and record.admin.parent.parent != common_dir:
            if self.owns(record.admin):
                raise ValueError(f"{self.root} belongs to the repository that this one copies.")
            record.admin = common_dir / "worktrees" / record.admin.name  # the repository has moved
        return record

    def store(self, record: SlotState) -> None:
        # The standard library's encoder, because pydantic's refuses names that are not UTF-8.
        text = json.dumps(record.model_dump(), default=_plain)
        write_atomically(self.state_dir / "record.json", text.encode())

    def owns(self, admin: Path | None) -> bool:
        """Git gives a pruned worktree's admin folder to the next one that is added."""
        return admin is not None and _worktree_of(admin) == self.root

    def is_reusable(self, record: SlotState) -> bool:
        if not (record.reusable and record.admin and self.owns(record.admin)):
            return False
        return not any((record.admin / name).exists() for name in UNFINISHED)


def slots_of(common_dir: Path, pool: Path, project: str) -> list[SlotFiles]:
    """The slots in a pool, and those that the repository had before it or the cache was moved."""
    found = [SlotFiles.numbered(pool, int(side.stem), project) for side in pool.glob("*.side")]
    for root in filter(None, map(_worktree_of, common_dir.glob("worktrees/*"))):
        if root.parent.name.isdecimal() and root.parent.parent != pool:
            files = SlotFiles.numbered(root.parent.parent, int(root.parent.name), root.name)
            if (files.state_dir / "record.json").exists():
                found.append(files)
    return sorted(found, key=lambda files: files.state_dir)


def _worktree_of(admin: Path) -> Path | None:
    with suppress(OSError):
        back_link = admin / os.fsdecode((admin / "gitdir").read_bytes().removesuffix(b"\n"))
        return back_link.parent.resolve()
    return None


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
        make_accessible(path, files_too=False)
        shutil.rmtree(path)


def make_accessible(path: Path, *, files_too: bool = True) -> None:
    """Let its owner read and write a file, or a folder and all that is in it."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        path.chmod(mode | stat.S_IRWXU)
        for entry in path.iterdir():
            make_accessible(entry, files_too=files_too)
    elif files_too and stat.S_ISREG(mode):
        path.chmod(mode | stat.S_IRUSR | stat.S_IWUSR)
