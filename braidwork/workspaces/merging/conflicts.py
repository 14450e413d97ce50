"""The rungs of the conflict ladder that need no model: git's merge, then the syntax-aware one."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import anyio.to_thread

from braidwork.workspaces.git import readable
from braidwork.workspaces.merging.lock_files import is_lock_file
from braidwork.workspaces.merging.trees import (
    FILE_MODES,
    UnmergedPath,
    Version,
    merge,
    sides,
    with_files,
)
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.syntax import merge_file


@dataclass(frozen=True)
class Conflict:
    """A file that git could not merge, for the record."""

    path: str
    ours: str
    """The commit that had landed."""
    theirs: str
    """The task's commit."""
    resolved_by: Literal["rule", "tool", "repair"] | None = None


@dataclass(frozen=True)
class Combined:
    tree: str
    """With markers in the files that are still in conflict."""
    conflicts: tuple[Conflict, ...] = ()
    lock_files: tuple[str, ...] = ()
    """These are as on our side, and have yet to be made again."""

    @property
    def unresolved(self) -> list[str]:
        return [conflict.path for conflict in self.conflicts if not conflict.resolved_by]


async def combine(
    repo: Repository, ours: str, theirs: str, *, checked: bool, since: str | None = None
) -> Combined:
    """Merge two commits as far as rules can. Bolder rules apply if the result will be checked.

    With `since`, only what `theirs` has changed since that commit is taken.
    """
    if since and not await repo.contains(ours, since):
        merged = await merge(repo, *await sides(repo, since, theirs, onto=ours))
    else:
        merged = await merge(repo, ours, theirs)
    files: dict[str, Version] = {}
    conflicts, lock_files = [], []
    for clash in merged.clashes:
        conflict = partial(Conflict, readable(clash.path), ours, theirs)
        if is_lock_file(clash.path) and clash.ours and clash.theirs:
            files[clash.path] = clash.ours
            lock_files.append(clash.path)
            conflicts.append(conflict("tool"))
        elif version := await _by_syntax(repo, clash, checked):
            files[clash.path] = version
            conflicts.append(conflict("rule"))
        else:
            conflicts.append(conflict())
    tree = await with_files(repo, merged.tree, files) if files else merged.tree
    return Combined(tree, tuple(conflicts), tuple(lock_files))


async def _by_syntax(repo: Repository, clash: UnmergedPath, checked: bool) -> Version | None:
    base, ours, theirs = clash.base, clash.ours, clash.theirs
    if not (ours and theirs and ours.mode in FILE_MODES and theirs.mode in FILE_MODES):
        return None
    old, left, right = [
        await repo.git.read("cat-file", "blob", side.blob) if side else b""
        for side in (base, ours, theirs)
    ]
    work = partial(merge_file, clash.path, old, left, right, statements=checked)
    if (text := await anyio.to_thread.run_sync(work)) is None:
        return None
    mode = theirs.mode if base and base.mode == ours.mode else ours.mode
    return Version(mode, await repo.git("hash-object", "-w", "--stdin", stdin=text))
