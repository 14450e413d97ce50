"""A backup of the files that git is about to replace in a checkout, to undo a partial update.

Git replaces a file by deleting it and writing a new one. So a hard link is a full backup, and
restoring it needs neither disk space nor a working smudge filter.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from braidwork.workspaces.git import Git
from braidwork.workspaces.staged import ABSENT, GITLINK, Change

PATHS_PER_COMMAND = 200


def untracked_in_the_way(root: Path, changes: Sequence[Change]) -> Iterator[str]:
    """Yield the untracked or ignored files that git would delete to make room for new paths."""
    # Compare inodes, because a case-insensitive file system has several names for one file.
    replaced = (root / change.path for change in changes if change.old.mode != ABSENT)
    tracked = {_inode(file) for file in replaced if os.path.lexists(file)}
    for change in changes:
        if change.old.mode not in (ABSENT, GITLINK) or change.new.mode == ABSENT:
            continue
        if file := _first_file(root, change.path):
            found = [file]
        elif change.new.mode == GITLINK:  # git leaves a submodule's folder alone
            found = []
        else:
            found = [file for file in (root / change.path).rglob("*") if not _is_folder(file)]
        yield from (str(file.relative_to(root)) for file in found if _inode(file) not in tracked)


@dataclass(frozen=True)
class Backup:
    git: Git
    changes: Sequence[Change]
    folder: Path
    """Exists only once the backup is complete. Each entry is named after its change's index."""

    def make(self) -> None:
        root, draft = self.git.work_tree, self.folder.with_suffix(".new")
        draft.mkdir()
        for number, change in enumerate(self.changes):
            if change.old.mode != ABSENT and os.path.lexists(root / change.path):
                _link(root / change.path, draft / str(number))
        draft.rename(self.folder)

    async def restore(self, paths: Collection[str]) -> None:
        """Undo what git did to these paths. A file that the user has edited since is left alone."""
        root = self.git.work_tree
        saved = {
            change: self.folder / str(number)
            for number, change in enumerate(self.changes)
            if change.path in paths
        }
        for change in await self._written_by_git(saved):
            (root / change.path).unlink()
        for change in saved:
            if change.old.mode == ABSENT:
                _remove_empty_folders(root, change.path)
        for change, backup in saved.items():
            file = root / change.path
            if os.path.lexists(backup) and not (_first_file(root, change.path) or file.exists()):
                file.parent.mkdir(parents=True, exist_ok=True)
                _link(backup, file)

    async def _written_by_git(self, saved: dict[Change, Path]) -> list[Change]:
        """Return the changes whose file has the new content, or part of it if git was killed."""
        root, replaced = self.git.work_tree, []
        for change, backup in saved.items():
            file = root / change.path
            untouched = os.path.lexists(backup) and _inode(backup) == _inode(file)
            if _first_file(root, change.path) == file and not untouched:
                replaced.append(change)

        blobs: dict[str, str] = {}
        regular = [change.path for change in replaced if not (root / change.path).is_symlink()]
        for start in range(0, len(regular), PATHS_PER_COMMAND):
            paths = regular[start : start + PATHS_PER_COMMAND]
            hashed = await self.git("hash-object", "--", *paths)
            blobs |= zip(paths, hashed.split(), strict=True)
        return [one for one in replaced if await self._is_new(one, blobs.get(one.path))]

    async def _is_new(self, change: Change, blob: str | None) -> bool:
        file = self.git.work_tree / change.path
        if change.new.mode in (ABSENT, GITLINK):
            return False
        if blob is None:
            target = await self.git.read("cat-file", "blob", change.new.id)
            return os.fsencode(os.readlink(file)) == target  # noqa: PTH115  Path would normalise it
        if blob in (change.new.id, change.old.id):
            return blob == change.new.id
        if not file.stat().st_size:
            return True
        full = await self.git.run("cat-file", "--filters", f"--path={change.path}", change.new.id)
        return full.stdout.startswith(file.read_bytes())


def _first_file(root: Path, path: str) -> Path | None:
    """Return the file or symlink at a path, or the one that replaces a parent folder of it."""
    for part in path.split("/"):
        root /= part
        if not _is_folder(root):
            return root if os.path.lexists(root) else None
    return None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _inode(file: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        status = file.lstat()
        return status.st_dev, status.st_ino
    return None


def _link(source: Path, destination: Path) -> None:
    if _is_folder(source):  # a submodule, whose folder git removes only if empty
        destination.mkdir()
        return
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:  # another file system, or one without hard links
        shutil.copy2(source, destination, follow_symlinks=False)


def _remove_empty_folders(root: Path, path: str) -> None:
    if not _first_file(root, path):
        for folder in (Path(path), *Path(path).parents[:-1]):
            with suppress(OSError):
                (root / folder).rmdir()
