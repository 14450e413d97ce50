"""Prepares a slot for work: included files, a Python environment, and the setup command."""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import anyio.to_thread

from braidwork.core.errors import UserError
from braidwork.core.text import tail
from braidwork.workspaces import outside_paths
from braidwork.workspaces.manifests import LOCK_FILES, MANIFESTS
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots import inventory, submodules
from braidwork.workspaces.slots.python_env import USUAL_NAMES, PythonEnv, alias
from braidwork.workspaces.slots.reuse import conversion_settings
from braidwork.workspaces.slots.shell import run_shell
from braidwork.workspaces.slots.state import remove
from braidwork.workspaces.slots.worktree import Worktree

INCLUDE_FILE = ".worktreeinclude"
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
    untracked: frozenset[Path]
    """The checkout's untracked and ignored paths. A folder stands for all that it holds."""
    since: str | None = None
    """The commit that brought what setup needs. Setup is skipped on those before it."""

    @classmethod
    async def read(cls, repo: Repository, setup: str | None) -> Provision:
        included = await included_files(repo)
        python = PythonEnv.find(repo.root, repo.git.env)
        others = await repo.git.records("ls-files", "-z", "--others", "--directory")
        conversions, untracked = await conversion_settings(repo), frozenset(map(Path, others))
        return cls(repo.root, setup, included, python, conversions, untracked)

    async def apply(self, slot: Worktree, *, is_new: bool) -> None:
        """Remove a slot's untracked files, and run setup unless its earlier output is still valid.

        Only work slots reuse setup's output. Check slots run setup every time, as a fresh clone
        would, because there is no way to know which of a project's files setup reads.
        """
        state = slot.state
        wanted = await self._fingerprint(slot) if state.role == "work" else None
        expected = (*state.kept, *self.included)
        intact = all(os.path.lexists(slot.root / path) for path in expected)
        if wanted and wanted == state.prepared and intact:
            await slot.clean(keep=state.kept)
            return

        state.prepared, state.kept, state.private, state.unignored = None, [], set(), {}
        if not is_new:
            await slot.clean(keep=())
        remove(slot.thin_venv)
        if state.role == "bare":
            return
        if self.included:
            await anyio.to_thread.run_sync(self._copy_included, slot.root)
        if self.python:
            await anyio.to_thread.run_sync(self.python.create_thin_copy, slot.thin_venv, slot.root)
        if self.setup and (not self.since or await slot.pool.repo.contains(slot.base, self.since)):
            await self._run_setup(slot, self.setup)
        if self.python and not os.path.lexists(slot.root / self.python.name):
            alias(slot.thin_venv, slot.root / self.python.name)
        if state.role == "work":
            if self.setup or self.python or self.included:
                await self._record_setup_output(slot)
            await anyio.to_thread.run_sync(inventory.save, slot.files.inventory, slot.setup_output)
            state.prepared = wanted

    async def _fingerprint(self, slot: Worktree) -> str:
        manifests = ""
        if self.setup:
            words = [PurePosixPath(word.strip("'\";")).name for word in self.setup.split()]
            names = [*MANIFESTS, *LOCK_FILES, *(word for word in words if word.strip("."))]
            specs = [f":(glob)**/{name}" for name in names]
            manifests = await slot.git("ls-files", "--stage", "--", *specs)
        included = {path: _stamp(self.checkout / path) for path in self.included}
        python = self.python and self.python.version
        inputs = (self.setup, manifests, included, python, slot.sandboxed)
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    def _copy_included(self, root: Path) -> None:
        """Copy the included files. In a clean slot, anything in the way is tracked, and stays."""
        links_last = sorted(self.included, key=lambda path: (self.checkout / path).is_symlink())
        for path in links_last:
            source, copy = self.checkout / path, root / path
            folders = (root / parent for parent in PurePosixPath(path).parents)
            blocked = any(folder.is_symlink() or folder.is_file() for folder in folders)
            if os.path.lexists(source) and not (blocked or os.path.lexists(copy)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                self._copy(source, copy, root)

    def _copy(self, source: Path, copy: Path, root: Path) -> None:
        """Copy a file. A symlink leads to the slot's own copy of its target, if there is one."""
        target, checkout = Path(os.path.realpath(source)), self.checkout.resolve()
        own = root / target.relative_to(checkout) if target.is_relative_to(checkout) else None
        if source.is_symlink() and own and (own.exists() or not target.exists()):
            copy.symlink_to(os.path.relpath(own, copy.parent))
        elif source.is_file():
            shutil.copy2(source, copy)
        else:
            copy.symlink_to(target)

    async def _run_setup(self, slot: Worktree, command: str) -> None:
        with slot.private_git.disposable_settings(slot.root) if slot.sandboxed else nullcontext():
            ran = await run_shell(slot, command, SETUP_SECONDS)
        if not ran.ok and await slot.git("ls-tree", slot.base):  # no files, nothing to set up
            cause = f"The setup command `{command}` {ran.ending}:\n{tail(ran.output, 2000)}\n"
            cause += await outside_paths.explain(slot.pool.repo, slot.base)
            raise SetupFailed(cause, hint="Mend it, or give another with --setup.")
        if slot.state.role == "check":
            return
        # Undo setup's changes to tracked files, such as a lock file: they are not the task's work.
        slot.restore_index()
        for git in slot.git_by_prefix.values():
            await git("checkout-index", "--all", "--force", "--index")
        slot.publish_index()
        await submodules.record_fetched(slot.superproject)

    async def _record_setup_output(self, slot: Worktree) -> None:
        kept, private, unignored = list[str](), set[str](), set[str]()
        options = ("--no-renames", "-uall", "--ignored=matching", "--ignore-submodules")
        for folder, git in slot.git_by_prefix.items():
            by_folder = await git.records("ls-files", "-z", "--others", "--directory")
            status = await git.records("status", "--porcelain", "-z", *options)
            # Python validates bytecode by size and whole seconds, so a reused copy can be stale.
            kept += [folder + p for p in by_folder if not p.endswith(f"{inventory.PYCACHE}/")]
            private |= {folder + line[3:] for line in status if line.startswith(("??", "!!"))}
            unignored |= {folder + line[3:] for line in status if line.startswith("??")}
        slot.state.kept, slot.state.private = kept, private
        made = (p for p in unignored.difference(self.included) if inventory.PYCACHE not in p)
        slot.state.unignored = await anyio.to_thread.run_sync(inventory.stamps, slot.root, made)


async def included_files(repo: Repository) -> list[str]:
    """List the untracked files of a checkout that its `.worktreeinclude` matches."""
    if not (repo.root / INCLUDE_FILE).is_file():
        return []
    listed = await repo.git.records(
        "ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}"
    )
    # A copy of a Python environment would still point at the checkout.
    return [p for p in listed if not p.endswith("/") and p.partition("/")[0] not in USUAL_NAMES]


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None
