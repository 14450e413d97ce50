"""Atomically fast-forwards a branch together with the checkout that has it.

`git merge --ff-only` cannot do that. It moves whichever branch is current when it ends, and a
failure leaves some files updated. This module backs up and updates the files, then the index, and
the ref last. Until the ref has moved, everything can be undone, even by a later process.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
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
from braidwork.workspaces.snapshot import copy_of_index
from braidwork.workspaces.staged import changes_between

PRIVATE_INDEX = "index.braidwork"


@dataclass(frozen=True)
class Move:
    branch: str | None
    """None for a detached HEAD."""
    old: str
    new: str
    files: str
    """What the checkout's files go from: `old`, or a commit of some of its uncommitted work."""
    is_first: bool = False
    """Whether the branch may have no commit yet. `old` is then an empty one."""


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

    async def ensure_possible(self, move: Move) -> Repository | None:
        """Return the checkout that has the branch. Raises UserError if the move would fail."""
        ensure_at_rest(self.repo, branch := move.branch)
        local: Repository | None = self.repo
        if branch:
            holder = await holder_of(self.repo, branch)
            local = await Repository.discover(holder.path) if holder else None
        if await self.repo.resolve(_ref(branch)) != await self._expected(move):
            raise UserError(f"{branch or 'HEAD'} moved meanwhile.", hint="Accept again.")
        if local:
            await _ensure_on_branch(local, branch)
            await _ensure_no_local_changes(local, move)
        return local

    async def move(self, move: Move) -> None:
        """Move a branch, or a detached HEAD. Errors say what state is left."""
        if not (local := await self.ensure_possible(move)):
            with anyio.CancelScope(shield=True):
                await self.repo.move(
                    _ref(move.branch), old=await self._expected(move), new=move.new
                )
            return
        index = move.old if move.files == move.old else await _staged_tree(local)
        try:
            await self._update(local, move, index)
        except BaseException as error:
            await self._undo(local, move, index, after=describe(error) if is_failure(error) else "")
            if not isinstance(error, BraidworkError | OSError):
                raise
            if (
                await self.repo.resolve(_ref(move.branch)) == move.new
            ):  # git died after its last step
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
        git_dir, old, new, *rest = json.loads(self._intent_file.read_bytes())
        files, index = rest or (old, old)  # the first release stored neither
        for candidate in await checkouts(self.repo):
            found = await self.repo.git.maybe(
                "rev-parse", "--resolve-git-dir", candidate.path / ".git"
            )
            if found and Path(found).resolve() == self.repo.common_dir / git_dir:
                await self._undo(
                    await Repository.discover(candidate.path), Move(None, old, new, files), index
                )
        self._intent_file.unlink(missing_ok=True)

    @property
    def _intent_file(self) -> Path:
        return self.folder / "move.json"

    async def _expected(self, move: Move) -> str | None:
        """What the ref must point to. None if it must not exist."""
        is_unborn = move.is_first and not await self.repo.resolve(_ref(move.branch))
        return None if is_unborn else move.old

    async def _update(self, local: Repository, move: Move, index: str) -> None:
        """`index` is a tree of what the user has staged, for an undo."""
        branch, old, new = move.branch, move.old, move.new
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        # Relative, so that the checkout is found again in a repository that was moved or copied.
        git_dir = str(local.git.git_dir.relative_to(local.common_dir))
        write_atomically(
            self._intent_file, json.dumps([git_dir, old, new, move.files, index]).encode()
        )
        with self._editing_index(local) as git:
            (await self._backup(local, move)).make()
            await _stage(git, move)
            ran = await git.run("read-tree", "-m", "-u", move.files, new)
            if not ran.ok or "unable to unlink" in ran.output:  # git itself only warns of that
                raise failure("read-tree", ran)
        await _ensure_on_branch(local, branch)  # the index's lock does not stop `git switch -c`
        updates = f"update {_ref(branch)} {new} {old}\nupdate ORIG_HEAD {old}\n"
        if not await self._expected(move):
            updates = f"create {_ref(branch)} {new}\n"
        options = ("--no-deref", "-m", "braidwork accept", "--stdin")
        with anyio.CancelScope(shield=True):
            await local.git("update-ref", *options, stdin=os.fsencode(updates))

    async def _undo(self, local: Repository, move: Move, index: str, after: str = "") -> None:
        with anyio.CancelScope(shield=True):
            try:
                backup = await self._backup(local, move)
                if backup.folder.exists():
                    await self._restore(local, backup, move, index)
                self._clean_up(local)
            except (BraidworkError, OSError) as error:
                cause = f"{after}\n{local.root} may be partly updated, and could not be restored: "
                hint = f"Fix that, then run `{self.command}` to finish the job."
                raise UserError(f"{cause}{error}\n".lstrip(), hint=hint) from None
            await local.git.run("update-index", "-q", "--refresh")  # hard links changed ctimes

    async def _restore(self, local: Repository, backup: Backup, move: Move, index: str) -> None:
        # Skip paths that differ in HEAD: the move finished, or the user has committed or switched.
        old, new, head = move.old, move.new, await local.resolve("HEAD") or move.old
        if head == new != old:
            return
        in_head = {change.path for change in await changes_between(local.git, old, head)}
        paths = {change.path for change in backup.changes} - in_head
        self._lock(local)
        await backup.restore(paths)
        paths |= {one.path for one in await changes_between(local.git, old, move.files)} - in_head
        not_new = await local.git.records("diff-index", "--cached", "-z", "--name-only", new, "--")
        if staged := paths.difference(not_new):
            with self._editing_index(local) as git:
                await _reset(git, index, staged)

    async def _backup(self, local: Repository, move: Move) -> Backup:
        changes = await changes_between(local.git, move.files, move.new)
        return Backup(local.git, changes, self.folder / "files")

    @contextmanager
    def _editing_index(self, local: Repository) -> Iterator[Git]:
        """Yield a Git that edits a copy of the index. On success, the copy replaces the index."""
        self._lock(local)
        index, private = local.git.git_dir / "index", local.git.git_dir / PRIVATE_INDEX
        _remove_private_index(local)
        with suppress(FileNotFoundError):  # a new repository has no index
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


async def _reset(git: Git, tree: str, paths: Iterable[str]) -> None:
    specs = nul_separated(f":(literal){path}" for path in paths)
    await git("reset", tree, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=specs)


async def _stage(git: Git, move: Move) -> set[str]:
    """Stage the uncommitted work that the move commits, and return its paths."""
    if paths := {change.path for change in await changes_between(git, move.old, move.files)}:
        await _reset(git, move.files, paths)
    await git("update-index", "-q", "--refresh")
    return paths


async def _staged_tree(local: Repository) -> str:
    with copy_of_index(local.git.git_dir / "index", local.git) as (git, _):
        return await git("write-tree")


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


async def _ensure_no_local_changes(local: Repository, move: Move) -> None:
    """Raise UserError if the move would disturb the user's uncommitted work."""
    if any((local.git.git_dir / name).exists() for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD")):
        cause = f"{local.root} is in the middle of a merge or a cherry-pick."
        raise UserError(cause, hint="Finish or abort that first.")
    if await local.git.records("ls-files", "--unmerged", "-z"):
        raise UserError(f"{local.root} has unresolved conflicts.", hint="Resolve them first.")
    changes = await changes_between(local.git, move.files, move.new)
    dirty = set(await local.uncommitted())
    if move.files != move.old:  # those files count only if they have been edited again
        with copy_of_index(local.git.git_dir / "index", local.git) as (git, _):
            dirty -= await _stage(git, move)
            dirty.update(await git.records("diff-files", "-z", "--name-only"))
    dirty &= {change.path for change in changes}
    dirty.update(untracked_in_the_way(local.root, changes))
    if names := sorted(map(readable, dirty)):
        cause = f"The run changes {few(names)}, where you have uncommitted work in {local.root}."
        raise UserError(cause, hint="Commit it, stash it or move it, then accept again.")
