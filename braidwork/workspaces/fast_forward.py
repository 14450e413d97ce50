"""Atomically fast-forwards a branch together with the checkout that has it.

`git merge --ff-only` cannot do that. It moves whichever branch is current when it ends, and a
failure leaves some files updated. This module backs up and updates the files, then the index, and
the ref last. Until the ref has moved, everything can be undone, even by a later process.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from braidwork.core.errors import BraidworkError, UserError, describe, is_failure
from braidwork.core.files import write_atomically
from braidwork.core.text import few
from braidwork.workspaces.backup import Backup, untracked_in_the_way
from braidwork.workspaces.checkouts import checkouts, ensure_at_rest, holder_of
from braidwork.workspaces.git import Git, GitError, failure, nul_separated, readable
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.staged import changes_between

PRIVATE_INDEX = "index.braidwork"


@dataclass(frozen=True)
class FastForward:
    repo: Repository
    folder: Path
    """Holds the intent file and the backup while a move is in progress."""
    command: str
    """The command that finishes an interrupted move."""

    @property
    def unfinished(self) -> bool:
        return self._intent_file.exists()

    async def ensure_possible(self, branch: str | None, old: str, new: str) -> Repository | None:
        """Return the checkout that has the branch. Raises UserError if the move would fail."""
        ensure_at_rest(self.repo, branch)
        local: Repository | None = self.repo
        if branch:
            holder = await holder_of(self.repo, branch)
            local = await Repository.discover(holder.path) if holder else None
        if await self.repo.resolve(_ref(branch)) != old:
            raise UserError(f"{branch or 'HEAD'} moved meanwhile.", hint="Accept again.")
        if local:
            await _ensure_on_branch(local, branch)
            await _ensure_no_local_changes(local, old, new)
        return local

    async def move(self, branch: str | None, old: str, new: str) -> None:
        """Move a branch, or a detached HEAD if `branch` is None. Errors say what state is left."""
        if not (local := await self.ensure_possible(branch, old, new)):
            with anyio.CancelScope(shield=True):
                await self.repo.move(_ref(branch), old=old, new=new)
            return
        try:
            await self._update(local, branch, old, new)
        except BaseException as error:
            await self._undo(local, old, new, after=describe(error) if is_failure(error) else "")
            if not isinstance(error, BraidworkError | OSError):
                raise
            if await self.repo.resolve(_ref(branch)) == new:  # git died after its last step
                return
            cause = f"{local.root} could not be updated: {error}\n"
            hint = "Nothing was changed. Fix that, then accept again."
            raise UserError(cause, hint=hint) from None
        with suppress(OSError):  # the move is done, and the next `recover` tidies up
            self._clean_up(local)

    async def recover(self) -> None:
        """Undo a move that a crashed process left unfinished, unless its ref had already moved."""
        if not self.unfinished:
            return
        git_dir, old, new = json.loads(self._intent_file.read_bytes())
        for candidate in await checkouts(self.repo):
            found = await self.repo.git.maybe(
                "rev-parse", "--resolve-git-dir", candidate.path / ".git"
            )
            if found and Path(found).resolve() == self.repo.common_dir / git_dir:
                await self._undo(await Repository.discover(candidate.path), old, new)
        self._intent_file.unlink(missing_ok=True)

    @property
    def _intent_file(self) -> Path:
        return self.folder / "move.json"

    async def _update(self, local: Repository, branch: str | None, old: str, new: str) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        # Relative, so that the checkout is found again in a repository that was moved or copied.
        git_dir = str(local.git.git_dir.relative_to(local.common_dir))
        write_atomically(self._intent_file, json.dumps([git_dir, old, new]).encode())
        with self._editing_index(local) as git:
            (await self._backup(local, old, new)).make()
            await git("update-index", "-q", "--refresh")
            ran = await git.run("read-tree", "-m", "-u", old, new)
            if not ran.ok or "unable to unlink" in ran.output:  # git itself only warns of that
                raise failure("read-tree", ran)
        await _ensure_on_branch(local, branch)  # the index's lock does not stop `git switch -c`
        updates = f"update {_ref(branch)} {new} {old}\nupdate ORIG_HEAD {old}\n"
        options = ("--no-deref", "-m", "braidwork accept", "--stdin")
        with anyio.CancelScope(shield=True):
            await local.git("update-ref", *options, stdin=os.fsencode(updates))

    async def _undo(self, local: Repository, old: str, new: str, after: str = "") -> None:
        with anyio.CancelScope(shield=True):
            try:
                backup = await self._backup(local, old, new)
                if backup.folder.exists():
                    await self._restore(local, backup, old, new)
                self._clean_up(local)
            except (BraidworkError, OSError) as error:
                cause = f"{after}\n{local.root} may be partly updated, and could not be restored: "
                hint = f"Fix that, then run `{self.command}` to finish the job."
                raise UserError(f"{cause}{error}\n".lstrip(), hint=hint) from None
            await local.git.run("update-index", "-q", "--refresh")  # hard links changed ctimes

    async def _restore(self, local: Repository, backup: Backup, old: str, new: str) -> None:
        # Skip paths that differ in HEAD: the move finished, or the user has committed or switched.
        in_head = {change.path for change in await changes_between(local.git, old, "HEAD")}
        paths = {change.path for change in backup.changes} - in_head
        self._lock(local)
        await backup.restore(paths)
        not_new = await local.git.records("diff-index", "--cached", "-z", "--name-only", new, "--")
        if staged := paths.difference(not_new):
            with self._editing_index(local) as git:
                specs = nul_separated(f":(literal){path}" for path in staged)
                await git(
                    "reset", old, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=specs
                )

    async def _backup(self, local: Repository, old: str, new: str) -> Backup:
        return Backup(local.git, await changes_between(local.git, old, new), self.folder / "files")

    @contextmanager
    def _editing_index(self, local: Repository) -> Iterator[Git]:
        """Yield a Git that edits a copy of the index. On success, the copy replaces the index."""
        self._lock(local)
        index, private = local.git.git_dir / "index", local.git.git_dir / PRIVATE_INDEX
        _remove_private_index(local)
        shutil.copy2(index, private)
        yield local.git.with_env(GIT_INDEX_FILE=str(private))
        private.replace(index)

    def _lock(self, local: Repository) -> None:
        """Take git's index lock. Our command is written in it, to tell it from git's own lock."""
        lock = local.git.git_dir / "index.lock"
        try:
            with lock.open("x") as file:
                file.write(self.command)
        except FileExistsError:
            if (owner := _owner(lock)) != self.command:
                remedy = f"Run `{owner}` first." if owner else "If no git is running, delete it."
                raise GitError(f"{lock} exists. {remedy}") from None
        except OSError:
            lock.unlink(missing_ok=True)
            raise

    def _clean_up(self, local: Repository) -> None:
        if _owner(lock := local.git.git_dir / "index.lock") == self.command:
            _remove_private_index(local)
            lock.unlink()
        self._intent_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def _ref(branch: str | None) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def _owner(lock: Path) -> str | None:
    """Return the braidwork command that created an index lock, or None if git created it."""
    with suppress(FileNotFoundError):
        if (text := lock.read_text(errors="replace")).startswith("braidwork "):
            return text
    return None


def _remove_private_index(local: Repository) -> None:
    for name in (PRIVATE_INDEX, f"{PRIVATE_INDEX}.lock"):
        (local.git.git_dir / name).unlink(missing_ok=True)


async def _ensure_on_branch(local: Repository, branch: str | None) -> None:
    if await local.branch_named("HEAD") != branch:
        cause = f"{local.root} was switched away from {branch or 'its detached HEAD'}."
        raise UserError(cause, hint="Switch back to it.")


async def _ensure_no_local_changes(local: Repository, old: str, new: str) -> None:
    """Raise UserError if the move would disturb the user's uncommitted work."""
    if any((local.git.git_dir / name).exists() for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD")):
        cause = f"{local.root} is in the middle of a merge or a cherry-pick."
        raise UserError(cause, hint="Finish or abort that first.")
    if await local.git.records("ls-files", "--unmerged", "-z"):
        raise UserError(f"{local.root} has unresolved conflicts.", hint="Resolve them first.")
    changes = await changes_between(local.git, old, new)
    dirty = {change.path for change in changes}.intersection(await local.uncommitted())
    dirty.update(untracked_in_the_way(local.root, changes))
    if names := sorted(map(readable, dirty)):
        cause = f"The run changes {few(names)}, where you have uncommitted work in {local.root}."
        raise UserError(cause, hint="Commit it, stash it or move it, then accept again.")
