"""A leased worktree. This is the `Workspace` that workers get."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from braidwork.core.errors import FatalError, ToolError
from braidwork.core.processes.run import Completed, Input
from braidwork.core.workspace import Program, Workspace
from braidwork.workspaces.git import Git
from braidwork.workspaces.merging.trees import merge, sides
from braidwork.workspaces.slots import inventory, submodules
from braidwork.workspaces.slots.shell import OUTPUT_BYTES, run_program, run_shell
from braidwork.workspaces.slots.state import SaveTarget
from braidwork.workspaces.slots.worktree import Worktree
from braidwork.workspaces.snapshot import snapshot, tracked_files

USED_STASH = (
    "It used `git stash` with no sandbox. All worktrees share one stash, so it may have "
    "swapped work with another task, or with you. Read its diff, and `git stash list`."
)


class Vanished(FatalError):
    def __init__(self) -> None:
        super().__init__("Its worktree was deleted while it was in use.")


@dataclass(eq=False)
class Slot(Worktree):
    lease: Callable[..., AbstractAsyncContextManager[Slot]] = field(kw_only=True)
    """`Pool.lease`, from which `branch` gets another slot."""
    start: str | None = None
    """The commit or tree whose files the slot started with, if different from `base`."""
    work: str | None = None
    """Set on release: a commit of the slot's files on top of `base`. None if nothing changed."""
    unmergeable_changes: list[str] = field(default_factory=list)
    """Set on release: one sentence for each change that `work` could not include."""
    vanished: bool = False
    """Whether the worktree was deleted while in use, so that its files cannot be trusted."""

    @property
    def fault(self) -> FatalError | None:
        """After release, return an error if `work` lacks some of the worker's changes."""
        if self.vanished:
            return Vanished()
        if self.unmergeable_changes:
            hint = "Make that change in the submodule's own repository."
            return FatalError(" ".join(self.unmergeable_changes), hint=hint)
        return None

    @property
    def writable(self) -> list[Path]:
        return [path for path in (*self.pool.sandbox.shared, self.thin_venv) if path.is_dir()]

    def left_out(self) -> tuple[Path, frozenset[Path]]:
        """Return the user's checkout, and the paths in it that git does not track."""
        return self.pool.repo.root, self.pool.untracked

    async def committed(self, glob: str) -> list[str]:
        return await self.pool.repo.files(self.base, glob)

    @property
    def _index(self) -> Path:
        """Return the index file that the slot's commands use."""
        private = self.private_git.admin
        return (private if private.exists() else self.git.git_dir) / "index"

    @property
    def _isolated_git(self) -> Git:
        """Return a git that reads only the index from the admin folder, so is safe mid-command."""
        git = replace(self.git, git_dir=self.pool.repo.common_dir)
        return git.with_env(GIT_INDEX_FILE=str(self._index))

    async def run(
        self, command: str, *, timeout: float | None = None, keep_whole: bool = False
    ) -> Completed:
        return await run_shell(self, command, timeout, keep_whole=keep_whole)

    async def execute(
        self,
        program: Program,
        *,
        stdin: Input = None,
        on_line: Callable[[bytes], None] | None = None,
    ) -> Completed:
        return await run_program(self, program, stdin, on_line)

    async def search(self, pattern: str, glob: str | None = None) -> Completed:
        query = ("--untracked", "--no-color", "-nI", "-e", pattern, "--", glob or ".")
        git = self._isolated_git
        found = await git.run("grep", "--perl-regexp", *query, keep=OUTPUT_BYTES)
        if b"USE_LIBPCRE" in found.stderr:  # this git lacks Perl regex support
            return await git.run("grep", "--extended-regexp", *query, keep=OUTPUT_BYTES)
        return found

    @asynccontextmanager
    async def branch(self, files: str | None = None) -> AsyncIterator[Workspace]:
        target = self.state.claim and SaveTarget(base=self.base, archive=self.state.claim.archive)
        async with self.lease(
            self.base, save_to=target, start=await self.snapshot(), task=self.task
        ) as copy:
            if files:
                await copy.take_files(files)
            try:
                yield copy
            finally:
                self.used_stash |= copy.used_stash

    @property
    def saved(self) -> str:
        return self.work or self.base

    async def adopt(self, branch: Workspace) -> None:
        assert isinstance(branch, Slot)
        await self.apply(branch.start or self.base, branch.saved)

    async def apply(self, old: str, new: str) -> None:
        """Apply the difference between two commits or trees to this slot's files."""
        now = await self.snapshot(keep_index=True)
        merged = await merge(self.pool.repo, *await sides(self.pool.repo, old, new, onto=now))
        if not merged.clean:
            raise ToolError(f"That work conflicts with other changes to {', '.join(merged.paths)}.")
        await self.take_files(merged.tree)

    async def take_files(self, tree: str) -> None:
        """Replace the slot's files with those of a commit or tree, without moving HEAD."""
        await self._isolated_git("read-tree", "--reset", "-u", tree)
        await submodules.fill(self.superproject, tree)

    async def snapshot(self, *, keep_index: bool = False) -> str:
        git, index = self._isolated_git, self.admin and self._index
        private = self.state.private - inventory.edited(self.root, self.state.unignored)
        gitlinks = self.listing.gitlinks if self.listing and self._index_is_clean() else None
        return await snapshot(
            git, self.base, index, private, keep_index=keep_index, known_gitlinks=gitlinks
        )

    def _index_is_clean(self) -> bool:
        """Check that no command has changed the index since `publish_index`."""
        exists = self.admin and self._index.is_file()
        return bool(exists) and filecmp.cmp(self._index, self.files.clean_index)

    async def tracked_files(self) -> str:
        """Return a tree with the current content of the files that `base` tracks."""
        tree = await self.pool.repo.tree_of(self.base)
        if self.root.exists():
            index = self.files.clean_index
            tree = await tracked_files(self._isolated_git, self.base, index) or tree
        await self._detect_deletion(tree)
        return tree

    async def _detect_deletion(self, tree: str) -> None:
        """Set `vanished`. The folder itself can survive `rm -rf`: as a mount point, or remade."""
        if not self.root.exists():
            self.vanished = True
        elif not os.path.lexists(self.root / ".git"):
            deleted = ("diff-tree", "-r", "--name-only", "--diff-filter=D", self.base, tree)
            self.vanished |= bool(await self.pool.repo.git(*deleted))

    async def save(self, target: SaveTarget) -> None:
        """Commit the slot's files under the target's ref, archiving what that ref held before."""
        repo = self.pool.repo
        if not self.root.exists():
            tree = await repo.tree_of(self.base)
        elif self._index_is_clean():
            # The snapshot makes git re-read every file that is as new as the index. Keep the
            # refreshed index, or the next checkout would read them all again.
            tree = await self.snapshot(keep_index=True)
            shutil.copy2(self._index, self.files.clean_index)
        else:
            tree = await self.snapshot()
        await self._detect_deletion(tree)
        tree, self.unmergeable_changes = await submodules.archive_changes(
            self.superproject, tree, target.archive
        )
        if tree == await repo.tree_of(self.base):
            return
        work = await repo.commit(tree, [self.base], f"Work kept for {target.ref or target.archive}")
        if target.ref:
            await repo.keep(target.ref, work, archive=target.archive)
        else:
            await repo.archive(target.archive, work)
        self.work = work
