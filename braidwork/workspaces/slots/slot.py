"""A pooled worktree while someone holds it. This is the `Workspace` that workers get."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from braidwork.core.errors import ToolError
from braidwork.core.processes.run import Completed, Input
from braidwork.core.workspace import Program, Workspace
from braidwork.workspaces.git import WHOLE_TREE, Git
from braidwork.workspaces.merging.trees import merge, sides
from braidwork.workspaces.slots import submodules
from braidwork.workspaces.slots.shell import OUTPUT_BYTES, run_program, run_shell
from braidwork.workspaces.slots.slot_files import Claim, Record, SlotFiles
from braidwork.workspaces.snapshot import snapshot

if TYPE_CHECKING:
    from braidwork.workspaces.slots.pool import Pool


@dataclass(eq=False)
class Slot:
    pool: Pool
    files: SlotFiles
    record: Record
    base: str
    """The commit that HEAD was put on."""
    start: str | None = None
    """The commit or tree whose files it started with, if not those of `base`."""
    task: str | None = None
    work: str | None = None
    """Once it is given back: a commit on `base` of its files, unless they are just those."""
    stranded: list[str] = field(default_factory=list)
    """Once it is given back: a sentence for each change that `work` cannot carry."""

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
    def _aloof_git(self) -> Git:
        """Safe while a command runs, as it takes nothing from the admin folder but the index."""
        git = replace(self.git, git_dir=self.pool.repo.common_dir)
        return git.with_env(GIT_INDEX_FILE=str(self.git.git_dir / "index"))

    @property
    def trees(self) -> dict[str, Git]:
        """Its own and its submodules', by what their paths start with."""
        filled = (module for module in self.record.submodules if module.source)
        return {"": self.git} | {f"{one.path}/": submodules.git_in(self, one) for one in filled}

    @property
    def thin_env(self) -> Path:
        return self.files.side / "python"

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
        git = self._aloof_git
        found = await git.run("grep", "--perl-regexp", *query, keep=OUTPUT_BYTES)
        if b"USE_LIBPCRE" in found.stderr:  # this git was built without them
            return await git.run("grep", "--extended-regexp", *query, keep=OUTPUT_BYTES)
        return found

    @asynccontextmanager
    async def branch(self) -> AsyncIterator[Workspace]:
        claim = self.record.claim and Claim(base=self.base, archive=self.record.claim.archive)
        async with self.pool.lease(
            self.base, claim=claim, start=await self.snapshot(), task=self.task
        ) as copy:
            yield copy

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
        await self._aloof_git("read-tree", "--reset", "-u", tree)
        await submodules.fill(self, tree)

    async def snapshot(self, *, keep_index: bool = False) -> str:
        git, index = self._aloof_git, self.admin and self.admin / "index"
        return await snapshot(git, self.base, index, self.record.private, keep_index=keep_index)

    async def save(self, claim: Claim) -> None:
        """Put the slot's files in a commit under a ref. What was at that ref is archived."""
        repo = self.pool.repo
        tree = await self.snapshot(keep_index=True)
        tree, self.stranded = await submodules.set_aside(self, tree, claim.archive)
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

    async def clean(self, keep: Collection[str]) -> None:
        """Remove all that is not tracked, ignored files too."""
        for folder, git in self.trees.items():
            spared = (re.sub(r"([\\*?\[ ])", r"\\\1", p) for p in submodules.inside(folder, keep))
            await git("clean", "-ffdxq", *(f"--exclude=/{path}" for path in spared))
