"""A private git directory for sandboxed commands, so that they cannot write to the user's.

It symlinks the user's refs and config, and borrows their objects through git's alternates. Objects
that a worker adds or commits go to a separate folder. Our own git reads only the index from here.
It is inside the user's git directory, so that their `includeIf "gitdir:..."` still applies.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.core.files import write_atomically
from braidwork.workspaces.git import Git
from braidwork.workspaces.slots.state import link_admin, remove, sanitize_admin

SETTINGS = ("config", "hooks")
LINKED = ("HEAD", "git-crypt", "info", "refs", "reftable", "shallow")
"""`logs` is left out, so that `git stash pop` cannot take what the user has stashed."""


@dataclass(frozen=True)
class PrivateGit:
    slot_admin: Path
    """The slot's real folder in the user's git directory."""

    @property
    def common_dir(self) -> Path:
        return self.slot_admin / "sandbox"

    @property
    def admin(self) -> Path:
        return self.common_dir / "worktrees" / "slot"

    @property
    def writable(self) -> list[Path]:
        return [self.common_dir / "objects", self.common_dir / "lfs", self.admin]

    def reset(self, root: Path) -> None:
        """Discard all that commands wrote, and start again from the slot's real HEAD and index."""
        self.common_dir.mkdir(exist_ok=True)
        links = {name: f"../../../{name}" for name in LINKED}
        for name, target in (links | {"packed-refs": "worktrees/slot/packed-refs"}).items():
            if not os.path.lexists(self.common_dir / name):
                (self.common_dir / name).symlink_to(target)
        self._link_settings("../../..")
        for folder in self.writable:
            folder.mkdir(parents=True, exist_ok=True)
            for entry in folder.iterdir():
                if entry != self.admin / "modules":  # submodules that setup fetched
                    remove(entry)
        alternates = self.common_dir / "objects/info/alternates"
        alternates.parent.mkdir()
        alternates.write_bytes(os.fsencode(self.slot_admin.parent.parent / "objects"))
        for name in ("HEAD", "index"):
            shutil.copy2(self.slot_admin / name, self.admin)
        if (self.slot_admin / "reftable").exists():  # then that holds HEAD, and the file is a stub
            shutil.copytree(self.slot_admin / "reftable", self.admin / "reftable")
        sanitize_admin(self.admin, root)
        link_admin(root, self.admin)

    @contextmanager
    def disposable_settings(self, root: Path) -> Iterator[None]:
        """Let setup change git's config and install hooks, in copies that are then thrown away."""
        shutil.copyfile(self.slot_admin.parent.parent / "config", self.admin / "config")
        (self.admin / "hooks").mkdir()
        self._link_settings("worktrees/slot")
        # Scripts write to `.git/hooks`, which needs `.git` to be a folder and not a file.
        remove(root / ".git")
        (root / ".git").symlink_to(self.admin)
        try:
            yield
        finally:
            with suppress(FileNotFoundError):  # the slot was deleted meanwhile
                self._link_settings("../../..")
                link_admin(root, self.admin)
            for name in SETTINGS:
                remove(self.admin / name)

    def _link_settings(self, folder: str) -> None:
        for name in SETTINGS:
            link, target = self.common_dir / name, Path(folder, name)
            if not (link.is_symlink() and link.readlink() == target):
                remove(link)
                link.symlink_to(target)

    async def hide_stash(self, users: Git) -> None:
        """Reftable keeps the stash's log with the refs. So if there is a stash, use a copy of the
        refs without it, in place of the link.
        """
        theirs, ours = self.slot_admin.parent.parent / "reftable", self.common_dir / "reftable"
        if not theirs.exists():
            return
        remove(ours)
        if not await users.maybe("rev-parse", "--verify", "--quiet", "refs/stash"):
            ours.symlink_to("../../../reftable")
            return
        _copy_tables(theirs, ours)
        await replace(users, git_dir=self.admin)("update-ref", "-d", "refs/stash")

    def copy_packed_refs(self) -> None:
        """Copy `packed-refs`. A symlink fails: git locks it to delete even CHERRY_PICK_HEAD."""
        with suppress(FileNotFoundError):
            packed = (self.slot_admin.parent.parent / "packed-refs").read_bytes()
            write_atomically(self.admin / "packed-refs", packed)


def _copy_tables(source: Path, target: Path) -> None:
    """Copy a reftable stack. If git compacts it meanwhile, a table goes and the list changes."""
    target.mkdir()
    while True:
        listed = (source / "tables.list").read_text()
        try:
            for name in listed.split():
                shutil.copy(source / name, target)
            break
        except FileNotFoundError:
            if (source / "tables.list").read_text() == listed:
                raise
    (target / "tables.list").write_text(listed)
