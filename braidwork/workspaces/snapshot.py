"""What is in a worktree right now, as a tree. Its files and its index are left alone."""

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from braidwork.workspaces.git import Git, GitError, nul_separated

GITLINK = "160000"


class Entry(NamedTuple):
    tag: str
    """As `ls-files -v` gives it."""
    mode: str
    path: str

    @property
    def hidden(self) -> bool:
        """Whether git has been told not to look at the file."""
        return self.tag == "S" or self.tag.islower()


async def snapshot(
    git: Git,
    base: str,
    own_index: Path | None,
    private: Collection[str] = (),
    *,
    keep_index: bool = False,
    users: bool = False,
) -> str:
    """All that git does not ignore, less the `private` paths that `base` does not track.

    A private path that ends in a slash stands for all below it. With `keep_index`, the worktree's
    index is replaced after all, by one that matches the snapshot. Only in a worktree of the
    `users` are changes left out that git was told not to see, as by `--assume-unchanged`.
    """
    with git.scratch_index() as (scratch, index):
        if own_index and own_index.is_file():
            shutil.copy2(own_index, index)  # with its times, so that git can trust what it cached
        try:
            links = await _update(scratch, None if index.exists() else base, users)
        except GitError:  # the worker damaged its index
            index.unlink(missing_ok=True)
            links = await _update(scratch, base, users)

        if (private or links) and (unwanted := await _wrongly_staged(scratch, base, private)):
            await scratch("update-index", "-z", "--force-remove", "--stdin", stdin=unwanted)
        if new := [path for path in await _untracked(scratch) if not _within(path, private)]:
            flags = ("--add", "--remove", "--replace")  # a file may vanish while a worker runs
            await scratch("update-index", "-z", *flags, "--stdin", stdin=nul_separated(new))
        tree = await scratch("write-tree")
        if own_index and keep_index:
            own_index.unlink(missing_ok=True)  # or a link there would be followed
            shutil.copy2(index, own_index)
        return tree


async def _update(git: Git, base: str | None, users: bool) -> list[str]:
    """Bring what the index tracks up to date, starting anew from `base` if that is given.

    Gives the paths of the other repositories that it points to.
    """
    if base:
        await git("read-tree", base)
    entries = await odd_entries(git)
    links = [entry.path for entry in entries if entry.mode == GITLINK]
    # A skipped file that is missing was left out of a sparse checkout, and not deleted.
    hidden = [
        entry.path
        for entry in entries
        if entry.tag == "h" or (entry.hidden and os.path.lexists(git.work_tree / entry.path))
    ]
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden and not users else ():
        await git("update-index", flag, "-z", "--stdin", stdin=nul_separated(hidden))
    # `add` would run git inside each, under a config that the worker may have written.
    await git("add", "--update", "--", *(f":(exclude,literal){path}" for path in links))
    if links:
        await git("update-index", "-z", "--remove", "--stdin", stdin=nul_separated(links))
    return links


async def odd_entries(git: Git) -> list[Entry]:
    """All in the index but the plain files, which are too many to parse in a large repository."""
    lines = (await git.read("ls-files", "-zvs")).split(b"\0")[:-1]
    odd = [os.fsdecode(line) for line in lines if line[:5] != b"H 100"]
    return [Entry(line[0], line[2:8], line.partition("\t")[2]) for line in odd]


async def _wrongly_staged(git: Git, base: str, private: Collection[str]) -> bytes:
    """What a worker's own `git add` took that we would not: private files, nested repositories."""
    added = await git.records("diff-index", "--cached", "-z", "--diff-filter=A", base)
    return nul_separated(
        path
        for header, path in zip(added[::2], added[1::2], strict=True)
        if _within(path, private)
        or (header.split()[1] == GITLINK and not _is_submodule(git.work_tree, path))
    )


def _is_submodule(root: Path, path: str) -> bool:
    modules = root / ".gitmodules"
    return modules.is_file() and f"path = {path}\n" in modules.read_text(errors="surrogateescape")


async def _untracked(git: Git) -> list[str]:
    """Git would record a nested repository as a pointer and lose its files, so look inside."""
    paths = []
    for path in await git.records("ls-files", "-z", "--others", "--exclude-standard"):
        if not path.endswith("/"):
            paths.append(path)
            continue
        with replace(git, work_tree=git.work_tree / path).scratch_index() as (nested, _):
            inside = [path + name for name in await _untracked(nested)]
        checked = await git.run("check-ignore", "-z", "--stdin", stdin=nul_separated(inside))
        ignored = set(checked.stdout.split(b"\0"))
        paths += [name for name in inside if os.fsencode(name) not in ignored]
    return paths


def _within(path: str, private: Collection[str]) -> bool:
    return bool(private) and (
        path in private or any(f"{parent}/" in private for parent in PurePosixPath(path).parents)
    )
