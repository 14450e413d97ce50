"""Snapshots a worktree as a git tree, without changing its files or its index."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from braidwork.core.text import few
from braidwork.workspaces.git import Git, GitError, failure, nul_separated, readable
from braidwork.workspaces.staged import GITLINK, Change, set_entries, staged, unstage_conversions

SKIPPED = re.compile(rb"^(?:warning: could not open directory '(.*)': |Ignoring path (.*))", re.M)
"""Git prints one of these warnings for a path that it skips, but still exits with success."""


class Entry(NamedTuple):
    tag: str
    """The status tag from `git ls-files -v`."""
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
    is_users: bool = False,
    known_gitlinks: Sequence[str] | None = None,
) -> str:
    """Write a tree of all unignored files, except `private` paths that `base` does not track.

    A private path that ends in a slash covers everything below it. `keep_index` replaces the
    worktree's index with one that matches the snapshot. Flags such as `--assume-unchanged` are
    honoured only with `is_users`; otherwise the changes they hide are included. If the index
    is known to match `base`, pass `known_gitlinks` to save two reads of it.
    """
    with copy_of_index(own_index, git) as (scratch, index):
        try:
            changes = await _update(
                scratch, base, rebuild=not index.exists(), is_users=is_users, links=known_gitlinks
            )
        except GitError:  # the worker damaged its index
            index.unlink(missing_ok=True)
            changes = await _update(scratch, base, rebuild=True, is_users=is_users)

        if unwanted := [one.path for one in changes if _wrongly_staged(one, git, private)]:
            remove = ("update-index", "-z", "--force-remove", "--stdin")
            await scratch(*remove, stdin=nul_separated(unwanted))
        if new := [path for path in await _untracked(scratch) if not within(path, private)]:
            flags = ("--add", "--remove", "--replace")  # a file may vanish while a worker runs
            await _run_strictly(scratch, "update-index", "-z", *flags, "--stdin", paths=new)
        tree = await scratch("write-tree")
        if own_index and keep_index:
            own_index.unlink(missing_ok=True)  # or a link there would be followed
            shutil.copy2(index, own_index)
        return tree


async def tracked_files(git: Git, base: str, index: Path) -> str | None:
    """Write a tree of the files that an index of `base` tracks. Returns None if none changed."""
    with copy_of_index(index, git) as (scratch, _):
        if (await scratch.run("diff-files", "--quiet", "--ignore-submodules")).ok:
            return None
        await _update(scratch, base, rebuild=False, is_users=False)
        return await scratch("write-tree")


@contextmanager
def copy_of_index(index: Path | None, git: Git) -> Iterator[tuple[Git, Path]]:
    with git.scratch_index() as (scratch, copy):
        if index and index.is_file():
            shutil.copy2(index, copy)  # with its times, so that git can trust what it cached
        yield scratch, copy


async def _update(
    git: Git, base: str, *, rebuild: bool, is_users: bool, links: Sequence[str] | None = None
) -> list[Change]:
    """Stage all changes to tracked files, and return how the index then differs from `base`."""
    if rebuild:
        await git("read-tree", base)
    by_worker: list[Change] = []
    if links is None:
        entries = await _special_entries(git)
        links = [entry.path for entry in entries if entry.mode == GITLINK]
        if not is_users:
            await _unhide(git, entries)
        by_worker = await staged(git, base)
    if not is_users:  # a sandboxed worker's blobs are in its own store, so re-read them
        await set_entries(git, {one.path: one.new for one in by_worker if one.new.is_blob})
    # Exclude submodules: `add` would run git in them, with config the worker may have written.
    await git("add", "--update", "--", *(f":(exclude,literal){path}" for path in links))
    if links:
        await git("update-index", "-z", "--remove", "--stdin", stdin=nul_separated(links))
    changes = await staged(git, base)
    await unstage_conversions(git, changes, by_worker)
    return changes


async def _unhide(git: Git, entries: Sequence[Entry]) -> None:
    # A missing skip-worktree file was left out by a sparse checkout. It was not deleted.
    hidden = [
        entry.path
        for entry in entries
        if entry.tag == "h" or (entry.hidden and os.path.lexists(git.work_tree / entry.path))
    ]
    if hidden:
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            await git("update-index", flag, "-z", "--stdin", stdin=nul_separated(hidden))


async def _special_entries(git: Git) -> list[Entry]:
    """List index entries other than plain files, which are too many to parse in a large repo."""
    lines = (await git.read("ls-files", "-zvs")).split(b"\0")[:-1]
    special = [os.fsdecode(line) for line in lines if line[:5] != b"H 100"]
    return [Entry(line[0], line[2:8], line.partition("\t")[2]) for line in special]


def _wrongly_staged(change: Change, git: Git, private: Collection[str]) -> bool:
    """Check whether a worker's `git add` staged a private file or a nested repository."""
    nested = change.new.mode == GITLINK and not _is_submodule(git.work_tree, change.path)
    return change.status == "A" and (nested or within(change.path, private))


def _is_submodule(root: Path, path: str) -> bool:
    modules = root / ".gitmodules"
    return modules.is_file() and f"path = {path}\n" in modules.read_text(errors="surrogateescape")


async def _untracked(git: Git) -> list[str]:
    """List untracked files, also inside nested repositories, which git would store as links."""
    paths = []
    for path in await _run_strictly(git, "ls-files", "-z", "--others", "--exclude-standard"):
        if not path.endswith("/"):
            paths.append(path)
            continue
        with replace(git, work_tree=git.work_tree / path).scratch_index() as (nested, _):
            inside = [path + name for name in await _untracked(nested)]
        checked = await git.run("check-ignore", "-z", "--stdin", stdin=nul_separated(inside))
        ignored = set(checked.stdout.split(b"\0"))
        paths += [name for name in inside if os.fsencode(name) not in ignored]
    return paths


async def _run_strictly(git: Git, *args: str, paths: Collection[str] = ()) -> list[str]:
    """Run a command that has the `-z` option. Raises GitError naming any paths that it skips."""
    ran = await git.run(*args, stdin=nul_separated(paths) or None)
    if not ran.ok:
        raise failure(args[0], ran)
    if skipped := [os.fsdecode(b"".join(groups)) for groups in SKIPPED.findall(ran.stderr)]:
        raise GitError(f"git cannot read or store {few([readable(path) for path in skipped])}")
    return os.fsdecode(ran.stdout).split("\0")[:-1]


def within(path: str, private: Collection[str]) -> bool:
    return bool(private) and (
        path in private or any(f"{parent}/" in private for parent in PurePosixPath(path).parents)
    )
