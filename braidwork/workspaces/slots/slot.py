"""A pooled worktree while someone holds it. This is the `Workspace` that workers get."""

from __future__ import annotations

import filecmp
import hashlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from braidwork.core.errors import FatalError, ToolError
from braidwork.core.processes.run import Completed, Input
from braidwork.core.workspace import Program, Workspace
from braidwork.workspaces.git import WHOLE_TREE, Git
from braidwork.workspaces.merging.trees import merge, sides
from braidwork.workspaces.slots import inventory, submodules
from braidwork.workspaces.slots.listing import Listing
from braidwork.workspaces.slots.private_git import PrivateGit
from braidwork.workspaces.slots.shell import OUTPUT_BYTES, run_program, run_shell
from braidwork.workspaces.slots.state import SaveTarget, SlotFiles, SlotState, remove
from braidwork.workspaces.snapshot import snapshot, tracked_files

if TYPE_CHECKING:
    from braidwork.workspaces.slots.pool import Pool


USED_STASH = (
    "It used `git stash` with no sandbox. All worktrees share one stash, so it may have "
    "swapped work with another task, or with you. Read its diff, and `git stash list`."
)


class Vanished(FatalError):
    def __init__(self) -> None:
        super().__init__("Its worktree was deleted while it was in use.")


@dataclass(eq=False)
class Slot:
    pool: Pool
    files: SlotFiles
    record: SlotState
    base: str
    """The commit that HEAD was put on."""
    start: str | None = None
    """The commit or tree whose files it started with, if not those of `base`."""
    task: str | None = None
    work: str | None = None
    """Once it is given back: a commit on `base` of its files, unless they are just those."""
    unmergeable_changes: list[str] = field(default_factory=list)
    """Once it is given back: a sentence for each change that `work` cannot carry."""
    vanished: bool = False
    """Whether the worktree was found deleted, so that its files are not what its holder left."""
    used_stash: bool = False
    """Whether a command ran `git stash`, which only the sandbox prevents."""
    listing: Listing | None = None
    """Of the commit that it has checked out. None for a slot that a dead run left."""

    @property
    def fault(self) -> FatalError | None:
        """Once it is given back: why `work` is not all that its holder did."""
        if self.vanished:
            return Vanished()
        if self.unmergeable_changes:
            hint = "Make that change in the submodule's own repository."
            return FatalError(" ".join(self.unmergeable_changes), hint=hint)
        return None

    @property
    def root(self) -> Path:
        return self.files.root

    @property
    def number(self) -> int:
        return self.files.number

    @property
    def admin(self) -> Path | None:
        """Its folder in the git directory, unless that has been deleted or pruned."""
        return self.record.admin if self.files.owns(self.record.admin) else None

    @property
    def git(self) -> Git:
        assert self.record.admin
        return Git(self.record.admin, self.root, self.pool.env, WHOLE_TREE)

    @property
    def private_git(self) -> PrivateGit:
        return PrivateGit(self.git.git_dir)

    @property
    def _index(self) -> Path:
        """The one that its commands use."""
        private = self.private_git.admin
        return (private if private.exists() else self.git.git_dir) / "index"

    @property
    def _isolated_git(self) -> Git:
        """Safe while a command runs, as it takes nothing from the admin folder but the index."""
        git = replace(self.git, git_dir=self.pool.repo.common_dir)
        return git.with_env(GIT_INDEX_FILE=str(self._index))

    @property
    def trees(self) -> dict[str, Git]:
        """Its own and its submodules', by what their paths start with."""
        filled = (module for module in self.record.submodules if module.source)
        return {"": self.git} | {f"{one.path}/": submodules.git_in(self, one) for one in filled}

    @property
    def thin_env(self) -> Path:
        return self.files.state_dir / "python"

    @property
    def setup_output(self) -> list[Path]:
        return [self.thin_env, *(self.root / path for path in self.record.kept)]

    async def run(self, command: str, *, timeout: float | None = None) -> Completed:
        return await run_shell(self, command, timeout)

    @property
    def sandboxed(self) -> bool:
        return bool(self.pool.sandbox.backend)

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
        if b"USE_LIBPCRE" in found.stderr:  # this git was built without them
            return await git.run("grep", "--extended-regexp", *query, keep=OUTPUT_BYTES)
        return found

    @asynccontextmanager
    async def branch(self) -> AsyncIterator[Workspace]:
        claim = self.record.claim and SaveTarget(base=self.base, archive=self.record.claim.archive)
        async with self.pool.lease(
            self.base, claim=claim, start=await self.snapshot(), task=self.task
        ) as copy:
            try:
                yield copy
            finally:
                self.used_stash |= copy.used_stash

    async def adopt(self, branch: Workspace) -> None:
        assert isinstance(branch, Slot)
        await self.apply(branch.start or self.base, branch.work or self.base)

    async def apply(self, old: str, new: str) -> None:
        """Make the change from one commit or tree to another in this slot's files."""
        now = await self.snapshot(keep_index=True)
        merged = await merge(self.pool.repo, *await sides(self.pool.repo, old, new, onto=now))
        if not merged.clean:
            raise ToolError(f"That work conflicts with other changes to {', '.join(merged.paths)}.")
        await self.take_files(merged.tree)

    async def take_files(self, tree: str) -> None:
        """Have the files of a commit or tree, and leave HEAD where it is."""
        await self._isolated_git("read-tree", "--reset", "-u", tree)
        await submodules.fill(self, tree)

    async def snapshot(self, *, keep_index: bool = False) -> str:
        git, index = self._isolated_git, self.admin and self._index
        private = self.record.private - inventory.edited(self.root, self.record.unignored)
        gitlinks = self.listing.gitlinks if self.listing and self._index_is_clean() else None
        return await snapshot(
            git, self.base, index, private, keep_index=keep_index, known_gitlinks=gitlinks
        )

    def _index_is_clean(self) -> bool:
        """Whether no command has written to the index since it was handed over."""
        exists = self.admin and self._index.is_file()
        return bool(exists) and filecmp.cmp(self._index, self.files.clean_index)

    async def tracked_files(self) -> str:
        """A tree of the files that `base` tracks, as they are now."""
        tree = await self.pool.repo.tree_of(self.base)
        if self.root.exists():
            index = self.files.clean_index
            tree = await tracked_files(self._isolated_git, self.base, index) or tree
        await self._notice_if_deleted(tree)
        return tree

    async def _notice_if_deleted(self, tree: str) -> None:
        """The folder may outlast an `rm -rf`: it can be a mount point, or be made again."""
        if not self.root.exists():
            self.vanished = True
        elif not os.path.lexists(self.root / ".git"):
            deleted = ("diff-tree", "-r", "--name-only", "--diff-filter=D", self.base, tree)
            self.vanished |= bool(await self.pool.repo.git(*deleted))

    async def save(self, claim: SaveTarget) -> None:
        """Put the slot's files in a commit under a ref. What was at that ref is archived."""
        repo = self.pool.repo
        if not self.root.exists():
            tree = await repo.tree_of(self.base)
        elif self._index_is_clean():
            # Git has just read every file that is as new as the index. Keep what it learned,
            # or the next checkout would read them all again.
            tree = await self.snapshot(keep_index=True)
            shutil.copy2(self._index, self.files.clean_index)
        else:
            tree = await self.snapshot()
        await self._notice_if_deleted(tree)
        tree, self.unmergeable_changes = await submodules.set_aside(self, tree, claim.archive)
        if tree == await repo.tree_of(self.base):
            return
        work = await repo.commit(tree, [self.base], f"Work kept for {claim.ref or claim.archive}")
        if claim.ref:
            await repo.keep(claim.ref, work, archive=claim.archive)
        else:
            await repo.archive(claim.archive, work)
        self.work = work

    async def check_out(self, commit: str) -> None:
        await self.git("checkout", "--quiet", "--force", "--detach", commit)
        await submodules.fill(self, commit, afresh=True)
        self.hand_over()
        if commit not in self.pool.listings:
            self.pool.listings[commit] = await Listing.read(self.git)
        self.listing = self.pool.listings[commit]
        inputs = ascii((self.listing.attributes, self.pool.provision.conversions))
        self.record.conversions = hashlib.sha256(inputs.encode()).hexdigest()

    def restore_index(self) -> None:
        """Go back to the index that was handed over, by which git sees each file written since."""
        remove(self.git.git_dir / "index")
        shutil.copy2(self.files.clean_index, self.git.git_dir / "index")

    def hand_over(self) -> None:
        """Keep a copy of the index, and give commands a git directory with nothing old in it."""
        shutil.copy2(self.git.git_dir / "index", self.files.clean_index)
        if self.sandboxed:
            self.private_git.reset(self.root)
        else:
            remove(self.private_git.common_dir)

    async def clean(self, keep: Collection[str]) -> None:
        """Remove all that is not tracked, ignored files too."""
        for folder, git in self.trees.items():
            spared = (re.sub(r"([\\*?\[ ])", r"\\\1", p) for p in submodules.inside(folder, keep))
            await git("clean", "-ffdxq", *(f"--exclude=/{path}" for path in spared))
