"""A slot on disk: a linked worktree, its admin folder in `.git/worktrees`, and a state file."""

import json
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic

from braidwork.core.files import write_atomically
from braidwork.workspaces.git import REFTABLE_LOCK

Role = Literal["work", "check", "bare"]
"""A work slot keeps setup's output between leases, and a check slot keeps nothing.

A bare slot has only tracked files: setup does not run there, and nothing is copied in.
"""

Stamp = tuple[int, str]
"""A file's ctime, and a digest of its content."""

STATE_FILE = "record.json"
UNFINISHED = (
    *("index.lock", "HEAD.lock", REFTABLE_LOCK),
    *("rebase-merge", "rebase-apply", "sequencer", "BISECT_LOG"),
)
"""Files that an interrupted or unfinished git operation leaves in a worktree's admin folder."""


class SaveTarget(pydantic.BaseModel):
    """Where a worker's files must be saved before its slot is used again."""

    base: str
    archive: str
    """The ref prefix for earlier attempts, and for attempts that lost a race."""
    ref: str | None = None
    """If None, the work is saved directly under `archive`."""


class Submodule(pydantic.BaseModel):
    path: str
    commit: str
    source: Path | None = None
    """The user's git directory for this submodule. None if they have none with that commit."""
    fetched: str | None = None
    """If there is no `source`, a tree of the files that setup fetched."""


class SlotState(pydantic.BaseModel):
    role: Role
    admin: Path | None = None
    """The worktree's folder in `.git/worktrees`. None until the worktree is fully created."""
    claim: SaveTarget | None = None
    """Where to save the slot's files. Set for as long as they hold unsaved work."""
    reusable: bool = False
    """Whether the slot was released cleanly, with no damage that git cannot undo."""
    conversions: str | None = None
    """A fingerprint of the attributes and settings under which its files were checked out."""
    prepared: str | None = None
    """A fingerprint of the inputs to the last setup."""
    kept: list[str] = []
    """The files and whole folders that setup created. Cleaning keeps them."""
    private: set[str] = set()
    """The same paths in more detail. Snapshots leave them out."""
    unignored: dict[str, Stamp] = {}
    """Setup's files that git does not ignore. If a task edits one, that counts as its work."""
    submodules: list[Submodule] = []
    temporary: Path | None = None
    """The current lease's TMPDIR. It is not next to the slot: a long path breaks Unix sockets."""


@dataclass(frozen=True)
class SlotFiles:
    number: int
    root: Path
    state_dir: Path
    """Holds the slot's own files, such as its lock and state, outside the worktree."""

    @classmethod
    def numbered(cls, pool: Path, number: int, project: str) -> "SlotFiles":
        # Some tools take the project's name from its folder, so the worktree keeps that name.
        return cls(number, pool / str(number) / project, pool / f"{number}.side")

    @property
    def clean_index(self) -> Path:
        """The index from before any command ran. A worker's index may hide a changed file."""
        return self.state_dir / "clean.index"

    @property
    def inventory(self) -> Path:
        return self.state_dir / "inventory.json"

    @property
    def outputs(self) -> Path:
        """Holds the whole output of the current lease's commands, where it was cut."""
        return self.state_dir / "outputs"

    def load(self, common_dir: Path) -> SlotState | None:
        """Read the state file. Raises ValueError if it is damaged or is another repository's."""
        try:
            state = SlotState.model_validate(json.loads((self.state_dir / STATE_FILE).read_bytes()))
        except FileNotFoundError:
            return None
        if state.admin and state.admin.parent.parent != common_dir:
            if self.owns(state.admin):
                raise ValueError(f"{self.root} belongs to the repository this one was copied from.")
            state.admin = common_dir / "worktrees" / state.admin.name  # the repository has moved
        return state

    def store(self, state: SlotState) -> None:
        # Use the json module, because pydantic rejects file names that are not UTF-8.
        text = json.dumps(state.model_dump(), default=_to_json)
        write_atomically(self.state_dir / STATE_FILE, text.encode())

    def owns(self, admin: Path | None) -> bool:
        """Check that an admin folder is still this slot's: git reuses its name after a prune."""
        return admin is not None and _worktree_of(admin) == self.root

    def is_reusable(self, state: SlotState) -> bool:
        if not (state.reusable and state.admin and self.owns(state.admin)):
            return False
        return not any((state.admin / name).exists() for name in UNFINISHED)


def slots_of(common_dir: Path, pool: Path, project: str) -> list[SlotFiles]:
    """List a pool's slots, including any from before the repository or the cache was moved."""
    found = [SlotFiles.numbered(pool, int(folder.stem), project) for folder in pool.glob("*.side")]
    for root in filter(None, map(_worktree_of, common_dir.glob("worktrees/*"))):
        if root.parent.name.isdecimal() and root.parent.parent != pool:
            files = SlotFiles.numbered(root.parent.parent, int(root.parent.name), root.name)
            if (files.state_dir / STATE_FILE).exists():
                found.append(files)
    return sorted(found, key=lambda files: files.state_dir)


def _worktree_of(admin: Path) -> Path | None:
    with suppress(OSError):
        back_link = admin / os.fsdecode((admin / "gitdir").read_bytes().removesuffix(b"\n"))
        return back_link.parent.resolve()
    return None


def _to_json(value: Path | set[str]) -> str | list[str]:
    return sorted(value) if isinstance(value, set) else str(value)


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
    """Give the owner read and write access to a file, or recursively to a folder."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        path.chmod(mode | stat.S_IRWXU)
        for entry in path.iterdir():
            make_accessible(entry, files_too=files_too)
    elif files_too and stat.S_ISREG(mode):
        path.chmod(mode | stat.S_IRUSR | stat.S_IWUSR)


def sanitize_admin(admin: Path, root: Path) -> None:
    """Undo anything a worker put in an admin folder that could redirect our unsandboxed git."""
    admin.chmod(0o755)
    remove(admin / "config.worktree")
    # git-crypt looks for its keys in each worktree's own admin folder.
    keys, shared_keys = admin / "git-crypt", Path("../../git-crypt")
    has_keys = keys.is_symlink() and keys.readlink() == shared_keys
    for parent, folders, files in os.walk(admin):
        for entry in (Path(parent, name) for name in folders + files):
            if has_keys and entry == keys:
                continue
            if entry.is_symlink() or not (entry.is_file() or entry.is_dir()):
                entry.unlink(missing_ok=True)
    if not has_keys and (admin / shared_keys).is_dir():
        remove(keys)
        keys.symlink_to(shared_keys)
    for name, target in {"commondir": Path("../.."), "gitdir": root / ".git"}.items():
        file, expected = admin / name, os.fsencode(target) + b"\n"
        if not (file.is_file() and file.read_bytes() == expected):
            remove(file)
            file.write_bytes(expected)


def link_admin(root: Path, admin: Path) -> None:
    """Point a worktree's `.git` file at an admin folder, replacing whatever a worker left there."""
    remove(root / ".git")
    (root / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(admin))
