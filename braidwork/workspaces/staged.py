"""Lists changed index entries, and unstages changes that only come from git's conversions."""

import filecmp
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import anyio.to_thread

from braidwork.workspaces.git import Git, nul_separated

GITLINK = "160000"
ABSENT = "000000"


class Side(NamedTuple):
    mode: str
    id: str

    @property
    def is_blob(self) -> bool:
        return self.mode not in (ABSENT, GITLINK)


class Change(NamedTuple):
    status: str
    """The status letter from `git diff --raw`."""
    path: str
    old: Side
    new: Side


async def staged(git: Git, base: str) -> list[Change]:
    return _parse(await git.records("diff-index", "--cached", "-z", base))


async def changes_between(git: Git, old: str, new: str) -> list[Change]:
    return _parse(await git.records("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new))


def _parse(records: Sequence[str]) -> list[Change]:
    changes = []
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
        changes.append(Change(status, path, Side(old_mode, old_id), Side(new_mode, new_id)))
    return changes


async def set_entries(git: Git, entries: Mapping[str, Side]) -> None:
    """Write index entries without cached times, so that git re-reads their files next time."""
    if lines := [f"{side.mode} {side.id}\t{path}" for path, side in entries.items()]:
        await git("update-index", "-z", "--index-info", stdin=nul_separated(lines))


async def unstage_conversions(
    git: Git, changes: Sequence[Change], by_worker: Sequence[Change]
) -> None:
    """Unstage the files that still have exactly the bytes that git checked out.

    A file committed before its attributes were set (with CRLF, or outside LFS) always looks changed
    to git. If a worker staged new attributes, the changes that it staged are kept as intended.
    """
    if any(PurePosixPath(one.path).name == ".gitattributes" for one in by_worker):
        intended = {one.path for one in by_worker}
        changes = [one for one in changes if one.path not in intended]
    files = [one for one in changes if one.status == "M" and one.new.mode.startswith("100")]
    if not files or not (converted := await anyio.to_thread.run_sync(_converted, git, files)):
        return
    with git.scratch_index() as (original, index):
        folder = index.parent / "files"
        await set_entries(original, {one.path: one.old for one in converted})
        await original("checkout-index", "--all", f"--prefix={folder}/")
        paths = [one.path for one in converted]
        same, _, _ = filecmp.cmpfiles(folder, git.work_tree, paths, shallow=False)
    untouched = (one for one in converted if one.path in same)
    await set_entries(git, {one.path: Side(one.new.mode, one.old.id) for one in untouched})


def _converted(git: Git, changes: Sequence[Change]) -> list[Change]:
    """Return the changes whose staged content differs from the file's bytes. Usually none do."""
    converted = []
    for change in changes:
        with suppress(FileNotFoundError):  # it may vanish while a worker runs
            if _blob_id(git.work_tree / change.path, like=change.new.id) != change.new.id:
                converted.append(change)
    return converted


def _blob_id(path: Path, *, like: str) -> str:
    header = b"blob %d\0" % path.stat().st_size
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", header, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()
