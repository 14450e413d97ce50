"""Conflict resolution that needs no model: git's merge first, then the syntax-aware merge."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import anyio.to_thread

from braidwork.workspaces.git import readable
from braidwork.workspaces.merging.generated import Generated, commands_in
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
from braidwork.workspaces.syntax import CannotMerge, merge_file


@dataclass(frozen=True)
class Conflict:
    """A record of a file that git could not merge."""

    path: str
    ours: str
    """The commit that had landed."""
    theirs: str
    """The task's commit."""
    resolved_by: Literal["rule", "tool", "repair"] | None = None
    doubts: tuple[str, ...] = ()
    """Why a merge by rule is only plausible, and not sure."""


@dataclass(frozen=True)
class Combined:
    tree: str
    """The merged tree, with conflict markers in the unresolved files."""
    conflicts: tuple[Conflict, ...] = ()
    stale: tuple[str, ...] = ()
    """Conflicting lock files and generated files. The tree has our version, to be made again."""

    @property
    def unresolved(self) -> list[str]:
        return [conflict.path for conflict in self.conflicts if not conflict.resolved_by]


async def combine(
    repo: Repository,
    ours: str,
    theirs: str,
    *,
    checked: bool,
    generated: Generated,
    since: str | None = None,
) -> Combined:
    """Merge two commits, resolving conflicts by rule. A plausible merge needs `checked`.

    With `since`, only the changes that `theirs` made after that commit are merged.
    """
    if since and not await repo.contains(ours, since):
        merged = await merge(repo, *await sides(repo, since, theirs, onto=ours))
    else:
        merged = await merge(repo, ours, theirs)
    files: dict[str, Version] = {}
    conflicts, stale = [], []
    declared = {} if merged.clean else await commands_in(repo, merged.tree, generated)
    for entry in merged.unmerged:
        conflict = partial(Conflict, readable(entry.path), ours, theirs)
        if (entry.path in declared or is_lock_file(entry.path)) and entry.ours and entry.theirs:
            files[entry.path] = entry.ours
            stale.append(entry.path)
            conflicts.append(conflict("tool"))
        elif resolved := await _merge_by_syntax(repo, entry, checked):
            files[entry.path], doubts = resolved
            conflicts.append(conflict("rule", doubts))
        else:
            conflicts.append(conflict())
    return Combined(await with_files(repo, merged.tree, files), tuple(conflicts), tuple(stale))


async def _merge_by_syntax(
    repo: Repository, entry: UnmergedPath, checked: bool
) -> tuple[Version, tuple[str, ...]] | None:
    """Return the merged file, and the doubts about it."""
    base, ours, theirs = entry.base, entry.ours, entry.theirs
    if not (ours and theirs and ours.mode in FILE_MODES and theirs.mode in FILE_MODES):
        return None
    old, left, right = [
        await repo.git.read("cat-file", "blob", side.blob) if side else b""
        for side in (base, ours, theirs)
    ]
    try:
        merged = await anyio.to_thread.run_sync(merge_file, entry.path, old, left, right)
    except CannotMerge:
        return None
    if merged.doubts and not checked:
        return None
    mode = theirs.mode if base and base.mode == ours.mode else ours.mode
    blob = await repo.git("hash-object", "-w", "--stdin", stdin=merged.text)
    return Version(mode, blob), merged.doubts
