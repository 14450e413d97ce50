"""Moves a branch together with the checkout that has it: wholly, or not at all.

`git merge --ff-only` cannot do that. It moves whichever branch is current when it ends, and a
failure leaves some files updated. Here the files are backed up and updated, then the index, and
last the named ref. Until the ref has moved, everything can be undone, also by a later process.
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
    """Holds the record and the backup of a move that has begun and not ended."""
    command: str
    """The command that finishes an interrupted move."""

    @property
    def unfinished(self) -> bool:
        return self._record.exists()

    async def ensure_possible(self, branch: str | None, old: str, new: str) -> Repository | None:
        """Raises UserError if the move would fail. Returns the checkout that has the branch."""
        ensure_at_rest(self.repo, branch)
        there: Repository | None = self.repo
        if branch:
            holder = await holder_of(self.repo, branch)
            there = await Repository.discover(holder.path) if holder else None
        if await self.repo.resolve(_ref(branch)) != old:
            raise UserError(f"{branch or 'HEAD'} moved meanwhile.", hint="Accept again.")
        if there:
            await _ensure_on(there, branch)
            await _ensure_clear(there, old, new)
        return there

    async def move(self, branch: str | None, old: str, new: str) -> None:
        """Move a branch, or with None a detached HEAD. An error says what state that left."""
        if not (there := await self.ensure_possible(branch, old, new)):
            with anyio.CancelScope(shield=True):
                await self.repo.move(_ref(branch), old=old, new=new)
            return
        try:
            await self._update(there, branch, old, new)
        except BaseException as error:
            await self._undo(there, old, new, after=describe(error) if is_failure(error) else "")
            if not isinstance(error, BraidworkError | OSError):
                raise
            if await self.repo.resolve(_ref(branch)) == new:  # git died after its last step
                return
            cause = f"{there.root} could not be updated: {error}\n"
            hint = "Nothing was changed. Fix that, then accept again."
            raise UserError(cause, hint=hint) from None
        with suppress(OSError):  # the move is done, and the next `recover` tidies up
            self._close(there)

    async def recover(self) -> None:
        """Undo a move that a dead process left, unless its ref had moved."""
        if not self.unfinished:
            return
        git_dir, old, new = json.loads(self._record.read_bytes())
        for checkout in await checkouts(self.repo):
            found = await self.repo.git.maybe(
                "rev-parse", "--resolve-git-dir", checkout.path / ".git"
            )
            if found and Path(found).resolve() == self.repo.common_dir / git_dir:
                await self._undo(await Repository.discover(checkout.path), old, new)
        self._record.unlink(missing_ok=True)

    @property
    def _record(self) -> Path:
        return self.folder / "move.json"

    async def _update(self, there: Repository, branch: str | None, old: str, new: str) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        # Relative, so that the checkout is found again in a repository that was moved or copied.
        git_dir = str(there.git.git_dir.relative_to(there.common_dir))
        write_atomically(self._record, json.dumps([git_dir, old, new]).encode())
        with self._editing_index(there) as git:
            (await self._backup(there, old, new)).make()
            await git("update-index", "-q", "--refresh")
            ran = await git.run("read-tree", "-m", "-u", old, new)
            if not ran.ok or "unable to unlink" in ran.output:  # for git, that is only a warning
                raise failure("read-tree", ran)
        await _ensure_on(there, branch)  # the index's lock does not stop `git switch -c`
        updates = f"update {_ref(branch)} {new} {old}\nupdate ORIG_HEAD {old}\n"
        options = ("--no-deref", "-m", "braidwork accept", "--stdin")
        with anyio.CancelScope(shield=True):
            await there.git("update-ref", *options, stdin=os.fsencode(updates))

    async def _undo(self, there: Repository, old: str, new: str, after: str = "") -> None:
        with anyio.CancelScope(shield=True):
            try:
                backup = await self._backup(there, old, new)
                if backup.folder.exists():
                    await self._restore(there, backup, old, new)
                self._close(there)
            except (BraidworkError, OSError) as error:
                cause = f"{after}\n{there.root} may be partly updated, and could not be restored: "
                hint = f"Fix that, then run `{self.command}` to finish the job."
                raise UserError(f"{cause}{error}\n".lstrip(), hint=hint) from None
            await there.git.run("update-index", "-q", "--refresh")  # links changed the ctimes

    async def _restore(self, there: Repository, backup: Backup, old: str, new: str) -> None:
        # What differs in HEAD is settled: the move ended, or the user has committed or switched.
        settled = {change.path for change in await changes_between(there.git, old, "HEAD")}
        paths = {change.path for change in backup.changes} - settled
        self._lock(there)
        await backup.restore(paths)
        not_new = await there.git.records("diff-index", "--cached", "-z", "--name-only", new, "--")
        if staged := paths.difference(not_new):
            with self._editing_index(there) as git:
                specs = nul_separated(f":(literal){path}" for path in staged)
                await git(
                    "reset", old, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=specs
                )

    async def _backup(self, there: Repository, old: str, new: str) -> Backup:
        return Backup(there.git, await changes_between(there.git, old, new), self.folder / "files")

    @contextmanager
    def _editing_index(self, there: Repository) -> Iterator[Git]:
        """A git that edits a copy of the index, which replaces the index if all goes well."""
        self._lock(there)
        index, private = there.git.git_dir / "index", there.git.git_dir / PRIVATE_INDEX
        _remove_private_index(there)
        shutil.copy2(index, private)
        yield there.git.with_env(GIT_INDEX_FILE=str(private))
        private.replace(index)

    def _lock(self, there: Repository) -> None:
        """Take git's own lock on the index. Its text tells it from the lock of a live git."""
        lock = there.git.git_dir / "index.lock"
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

    def _close(self, there: Repository) -> None:
        if _owner(lock := there.git.git_dir / "index.lock") == self.command:
            _remove_private_index(there)
            lock.unlink()
        self._record.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def _ref(branch: str | None) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def _owner(lock: Path) -> str | None:
    """The braidwork command that made an index lock, if one did."""
    with suppress(FileNotFoundError):
        if (text := lock.read_text(errors="replace")).startswith("braidwork "):
            return text
    return None


def _remove_private_index(there: Repository) -> None:
    for name in (PRIVATE_INDEX, f"{PRIVATE_INDEX}.lock"):
        (there.git.git_dir / name).unlink(missing_ok=True)


async def _ensure_on(there: Repository, branch: str | None) -> None:
    if await there.branch_named("HEAD") != branch:
        cause = f"{there.root} was switched away from {branch or 'its detached HEAD'}."
        raise UserError(cause, hint="Switch back to it.")


async def _ensure_clear(there: Repository, old: str, new: str) -> None:
    """Raises UserError if the move would disturb work of the user's."""
    if any((there.git.git_dir / name).exists() for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD")):
        cause = f"{there.root} is in the middle of a merge or a cherry-pick."
        raise UserError(cause, hint="Finish or abort that first.")
    if await there.git.records("ls-files", "--unmerged", "-z"):
        raise UserError(f"{there.root} has unresolved conflicts.", hint="Resolve them first.")
    changes = await changes_between(there.git, old, new)
    dirty = {change.path for change in changes}.intersection(await there.uncommitted())
    dirty.update(untracked_in_the_way(there.root, changes))
    if names := sorted(map(readable, dirty)):
        raise UserError(
            f"The run changes {few(names)}, where you have uncommitted work in {there.root}.",
            hint="Commit it, stash it or move it, then accept again.",
        )
