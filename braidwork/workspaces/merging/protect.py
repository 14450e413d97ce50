"""The `protect` setting: existing files that no task may change or delete."""

from collections.abc import Sequence

from braidwork.core.text import few
from braidwork.workspaces.git import readable
from braidwork.workspaces.repository import Repository


async def changed(repo: Repository, globs: Sequence[str], old: str, new: str) -> list[str]:
    """List the protected files of `old` that differ in `new`. A rename is a deletion."""
    if not globs:
        return []
    listing = ("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=a", old, new)
    return await repo.git.records(*listing, "--", *(f":(glob){glob}" for glob in globs))


async def violation(repo: Repository, globs: Sequence[str], old: str, new: str) -> str | None:
    """Say which protected files have changed, if any."""
    if not (paths := await changed(repo, globs, old, new)):
        return None
    return f"It changes or deletes protected files: {few([readable(path) for path in paths])}."
