"""Making a slot fit to work in: included files, a Python environment, and the setup command."""

from __future__ import annotations

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import anyio.to_thread

from braidwork.core.errors import UserError
from braidwork.core.text import tail
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots import inventory, submodules
from braidwork.workspaces.slots.python_env import USUAL_NAMES, PythonEnv, alias
from braidwork.workspaces.slots.reuse import conversion_settings
from braidwork.workspaces.slots.state import remove

if TYPE_CHECKING:
    from braidwork.workspaces.slots.slot import Slot

INCLUDE_FILE = ".worktreeinclude"
MANIFESTS = [
    "*.lock",
    "*.lockb",
    "*-lock.json",
    "*-lock.yaml",
    "npm-shrinkwrap.json",
    "package.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "*requirements*.txt",
    "requirements/*.txt",
    "constraints*.txt",
    "Pipfile",
    "Cargo.toml",
    "go.mod",
    "go.sum",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "*.gradle",
    "*.gradle.kts",
    "Makefile",
]
"""In a work slot, setup runs again when one of these changes, or a file that the command names."""
SETUP_SECONDS = 1800


class SetupFailed(UserError):
    pass


@dataclass(frozen=True)
class Provision:
    checkout: Path
    setup: str | None
    included: list[str]
    python: PythonEnv | None
    conversions: str

    @classmethod
    async def read(cls, repo: Repository, setup: str | None) -> Provision:
        included = await included_files(repo)
        python = PythonEnv.find(repo.root, repo.git.env)
        return cls(repo.root, setup, included, python, await conversion_settings(repo))

    async def apply(self, slot: Slot, *, is_new: bool) -> None:
        """Leave nothing untracked in a slot but what this makes, and make that if need be.

        Only a work slot keeps it. For a check it is made each time, as in a fresh clone, because
        nobody can know which of a project's files its setup reads.
        """
        record = slot.record
        wanted = await self._fingerprint(slot) if record.role == "work" else None
        expected = (*record.kept, *self.included)
        intact = all(os.path.lexists(slot.root / path) for path in expected)
        if wanted and wanted == record.prepared and intact:
            await slot.clean(keep=record.kept)
            return

        record.prepared, record.kept, record.private, record.unignored = None, [], set(), {}
        if not is_new:
            await slot.clean(keep=())
        remove(slot.thin_env)
        if record.role == "bare":
            return
        if self.included:
            await anyio.to_thread.run_sync(self._copy_included, slot.root)
        if self.python:
            await anyio.to_thread.run_sync(self.python.mirror, slot.thin_env, slot.root)
        if self.setup:
            await self._run_setup(slot, self.setup)
        if self.python and not os.path.lexists(slot.root / self.python.name):
            alias(slot.thin_env, slot.root / self.python.name)
        if record.role == "work":
            if self.setup or self.python or self.included:
                await self._note_what_was_made(slot)
            await anyio.to_thread.run_sync(
                inventory.record, slot.files.inventory, slot.setup_output
            )
            record.prepared = wanted

    async def _fingerprint(self, slot: Slot) -> str:
        manifests = ""
        if self.setup:
            words = [PurePosixPath(word.strip("'\";")).name for word in self.setup.split()]
            names = [*MANIFESTS, *(word for word in words if word.strip("."))]
            specs = [f":(glob)**/{name}" for name in names]
            manifests = await slot.git("ls-files", "--stage", "--", *specs)
        included = {path: _stamp(self.checkout / path) for path in self.included}
        python = self.python and self.python.version
        inputs = (self.setup, manifests, included, python, slot.sandboxed)
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    def _copy_included(self, root: Path) -> None:
        """Into a clean slot, so whatever is in the way is tracked, and must stay."""
        for path in self.included:
            source, copy = self.checkout / path, root / path
            folders = (root / parent for parent in PurePosixPath(path).parents)
            blocked = any(folder.is_symlink() or folder.is_file() for folder in folders)
            if os.path.lexists(source) and not (blocked or os.path.lexists(copy)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                # What a link points at may be outside the checkout, or not be included itself.
                shutil.copy2(source, copy, follow_symlinks=source.is_file())

    async def _run_setup(self, slot: Slot, command: str) -> None:
        ran = await slot.run(command, timeout=SETUP_SECONDS)
        if not ran.ok:
            raise SetupFailed(
                f"The setup command `{command}` {ran.ending}:\n{tail(ran.output, 2000)}\n",
                hint="Mend it, or give another with --setup.",
            )
        if slot.record.role == "check":
            return
        # What it did to tracked files, such as a lock file, is nobody's work.
        slot.restore_index()
        for git in slot.trees.values():
            await git("checkout-index", "--all", "--force", "--index")
        slot.hand_over()
        await submodules.note_what_setup_fetched(slot)

    async def _note_what_was_made(self, slot: Slot) -> None:
        kept, private, unignored = list[str](), set[str](), set[str]()
        every = ("--no-renames", "-uall", "--ignored=matching", "--ignore-submodules")
        for folder, git in slot.trees.items():
            by_folder = await git.records("ls-files", "-z", "--others", "--directory")
            status = await git.records("status", "--porcelain", "-z", *every)
            # Python trusts compiled code by size and second, so in a reused slot it can be stale.
            kept += [folder + p for p in by_folder if not p.endswith(f"{inventory.COMPILED}/")]
            private |= {folder + line[3:] for line in status if line.startswith(("??", "!!"))}
            unignored |= {folder + line[3:] for line in status if line.startswith("??")}
        slot.record.kept, slot.record.private = kept, private
        made = (p for p in unignored.difference(self.included) if inventory.COMPILED not in p)
        slot.record.unignored = await anyio.to_thread.run_sync(inventory.stamps, slot.root, made)


async def included_files(repo: Repository) -> list[str]:
    """The untracked files of a checkout that its `.worktreeinclude` lists."""
    if not (repo.root / INCLUDE_FILE).is_file():
        return []
    listed = await repo.git.records(
        "ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}"
    )
    # A copy of a Python environment would still point at the checkout.
    return [p for p in listed if not p.endswith("/") and p.partition("/")[0] not in USUAL_NAMES]


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None
