"""Resolves a conflict in a lock file, or a `generated` file, by making the file again."""

import os
from collections.abc import Mapping, Sequence

from braidwork.core.errors import FatalError
from braidwork.core.text import few, tail
from braidwork.workspaces.git import readable
from braidwork.workspaces.merging import lock_files
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import SetupFailed
from braidwork.workspaces.staged import changes_between

Generated = Mapping[str, str]
"""The `generated` setting: for each glob, the command that makes those files."""
COMMAND_SECONDS = 900
LONG_AGO = 86_400


class NotGenerated(FatalError):
    pass


async def commands_in(repo: Repository, tree: str, generated: Generated) -> dict[str, str]:
    """Map each generated file of a tree to its command. The last glob that matches counts."""
    return {path: generated[glob] for glob in generated for path in await repo.files(tree, glob)}


async def regenerate(
    pool: Pool, head: str, tree: str, paths: Sequence[str], generated: Generated
) -> str:
    """Return `tree` with these files made again, starting from their versions in `head`."""
    undone = await changes_between(pool.repo.git, tree, head)
    heads = {one.path: Version(*one.new) for one in undone if one.path in paths and one.new.is_blob}
    tree = await with_files(pool.repo, tree, heads)
    declared = await commands_in(pool.repo, tree, generated)
    jobs: dict[str, list[str]] = {}
    for path in sorted(paths, key=declared.__contains__):  # a generator may read a lock file
        if not (command := declared.get(path) or lock_files.command_for(path)):
            hint = "Name its command under `generated`."
            raise NotGenerated(f"No tool is known that makes {readable(path)}.", hint=hint)
        jobs.setdefault(command, []).append(path)
    for command, stale in jobs.items():
        own = {glob: command for glob in generated if generated[glob] == command}
        try:
            tree = await _run(pool, head, tree, command, stale, own)
        except SetupFailed as error:
            raise NotGenerated(error.cause) from None
    return tree


async def _run(
    pool: Pool, head: str, tree: str, command: str, stale: Sequence[str], own: Generated
) -> str:
    """Run one command, and take from it the `stale` files and those that match its `own` globs."""
    # A project's generator needs its setup. A lock file's tool does not, and comes before that.
    async with pool.lease(head, role="work" if own else "bare", start=tree) as slot:
        files = [slot.root / path for path in stale]
        for file in filter(os.path.lexists, files):  # or `make` could find it up to date
            os.utime(file, (LONG_AGO, LONG_AGO), follow_symlinks=False)
        ran = await slot.run(command, timeout=COMMAND_SECONDS)
        ending = "" if ran.ok else ran.ending
        if own and any(file.exists() and file.lstat().st_mtime == LONG_AGO for file in files):
            ending = ending or "wrote nothing"  # to go on would lose the task's side in silence
        if not (own or all(file.is_file() for file in files)):
            ending = ending or "wrote nothing"
        if ending:
            names = few([readable(path) for path in stale])
            raise NotGenerated(f"`{command}` {ending} for {names}:\n{tail(ran.output, 2000)}")
        made = await slot.snapshot()
    repo = pool.repo
    wanted = {*stale, *await commands_in(repo, tree, own), *await commands_in(repo, made, own)}
    changes = await changes_between(repo.git, tree, made)
    return await with_files(
        repo, tree, {c.path: Version(*c.new) for c in changes if c.path in wanted}
    )
