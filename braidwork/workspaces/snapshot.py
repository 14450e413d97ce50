"""What is in a worktree right now, as a tree. Its files and its index are left alone."""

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
from braidwork.workspaces.staged import GITLINK, Change, set_entries, staged, undo_conversions

SKIPPED = re.compile(rb"^(?:warning: could not open directory '(.*)': |Ignoring path (.*))", re.M)
"""Git says this of a path that it leaves out, and then exits as if all were well."""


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
    known_gitlinks: Sequence[str] | None = None,
) -> str:
    """All that git does not ignore, less the `private` paths that `base` does not track.

    A private path that ends in a slash stands for all below it. With `keep_index`, the worktree's
    index is replaced after all, by one that matches the snapshot. Only in a worktree of the
    `users` are changes left out that git was told not to see, as by `--assume-unchanged`.
    Give `known_gitlinks` if the index is known to match `base`, which saves two looks at it.
    """
    with _copy_of(own_index, git) as (scratch, index):
        try:
            changes = await _update(
                scratch, base, afresh=not index.exists(), users=users, links=known_gitlinks
            )
        except GitError:  # the worker damaged its index
            index.unlink(missing_ok=True)
            changes = await _update(scratch, base, afresh=True, users=users)

        if unwanted := [one.path for one in changes if _wrongly_staged(one, git, private)]:
            remove = ("update-index", "-z", "--force-remove", "--stdin")
            await scratch(*remove, stdin=nul_separated(unwanted))
        if new := [path for path in await _untracked(scratch) if not within(path, private)]:
            flags = ("--add", "--remove", "--replace")  # a file may vanish while a worker runs
            await _skipping_nothing(scratch, "update-index", "-z", *flags, "--stdin", paths=new)
        tree = await scratch("write-tree")
        if own_index and keep_index:
            own_index.unlink(missing_ok=True)  # or a link there would be followed
            shutil.copy2(index, own_index)
        return tree


async def tracked_files(git: Git, base: str, index: Path) -> str | None:
    """A tree of the files that an index of `base` tracks. None if none of them was touched."""
    with _copy_of(index, git) as (scratch, _):
        if (await scratch.run("diff-files", "--quiet", "--ignore-submodules")).ok:
            return None
        await _update(scratch, base, afresh=False, users=False)
        return await scratch("write-tree")


@contextmanager
def _copy_of(index: Path | None, git: Git) -> Iterator[tuple[Git, Path]]:
    with git.scratch_index() as (scratch, copy):
        if index and index.is_file():
            shutil.copy2(index, copy)  # with its times, so that git can trust what it cached
        yield scratch, copy


async def _update(
    git: Git, base: str, *, afresh: bool, users: bool, links: Sequence[str] | None = None
) -> list[Change]:
    """Bring what the index tracks up to date, and give how it then differs from `base`."""
    if afresh:
        await git("read-tree", base)
    by_worker: list[Change] = []
    if links is None:
        entries = await _odd_entries(git)
        links = [entry.path for entry in entries if entry.mode == GITLINK]
        if not users:
            await _unhide(git, entries)
        by_worker = await staged(git, base)
    if not users:  # in a sandbox they went to objects of the worker's own, so read them again
        await set_entries(git, {one.path: one.new for one in by_worker if one.new.is_blob})
    # `add` would run git inside each, under a config that the worker may have written.
    await git("add", "--update", "--", *(f":(exclude,literal){path}" for path in links))
    if links:
        await git("update-index", "-z", "--remove", "--stdin", stdin=nul_separated(links))
    changes = await staged(git, base)
    await undo_conversions(git, changes, by_worker)
    return changes


async def _unhide(git: Git, entries: Sequence[Entry]) -> None:
    # A skipped file that is missing was left out of a sparse checkout, and not deleted.
    hidden = [
        entry.path
        for entry in entries
        if entry.tag == "h" or (entry.hidden and os.path.lexists(git.work_tree / entry.path))
    ]
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
        await git("update-index", flag, "-z", "--stdin", stdin=nul_separated(hidden))


async def _odd_entries(git: Git) -> list[Entry]:
    """All in the index but the plain files, which are too many to parse in a large repository."""
    lines = (await git.read("ls-files", "-zvs")).split(b"\0")[:-1]
    odd = [os.fsdecode(line) for line in lines if line[:5] != b"H 100"]
    return [Entry(line[0], line[2:8], line.partition("\t")[2]) for line in odd]


def _wrongly_staged(change: Change, git: Git, private: Collection[str]) -> bool:
    """What a worker's own `git add` took that we would not: private files, nested repositories."""
    nested = change.new.mode == GITLINK and not _is_submodule(git.work_tree, change.path)
    return change.status == "A" and (nested or within(change.path, private))


def _is_submodule(root: Path, path: str) -> bool:
    modules = root / ".gitmodules"
    return modules.is_file() and f"path = {path}\n" in modules.read_text(errors="surrogateescape")


async def _untracked(git: Git) -> list[str]:
    """Git would record a nested repository as a pointer and lose its files, so look inside."""
    paths = []
    for path in await _skipping_nothing(git, "ls-files", "-z", "--others", "--exclude-standard"):
        if not path.endswith("/"):
            paths.append(path)
            continue
        with replace(git, work_tree=git.work_tree / path).scratch_index() as (nested, _):
            inside = [path + name for name in await _untracked(nested)]
        checked = await git.run("check-ignore", "-z", "--stdin", stdin=nul_separated(inside))
        ignored = set(checked.stdout.split(b"\0"))
        paths += [name for name in inside if os.fsencode(name) not in ignored]
    return paths


async def _skipping_nothing(git: Git, *args: str, paths: Collection[str] = ()) -> list[str]:
    """Run a command that was given `-z`. Raises GitError, which names them, if it skips paths."""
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
