"""A pool of reusable worktrees in the user's cache folder, because creating one is slow.

Runs in the same repository share a pool: a slot belongs to whoever holds its lock.
"""

import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio

from braidwork.core.errors import BraidworkError, FatalError, describe
from braidwork.core.files import locked, try_lock
from braidwork.workspaces.environment import child_environment, slots_folder
from braidwork.workspaces.git import WHOLE_TREE, GitError
from braidwork.workspaces.machine_faults import unwritable
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots import reuse
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.slot import Slot
from braidwork.workspaces.slots.state import (
    Role,
    SaveTarget,
    SlotFiles,
    SlotState,
    link_admin,
    remove,
    sanitize_admin,
    slots_of,
)
from braidwork.workspaces.slots.worktree import PoolContext

SAVE_SECONDS = 120
LONGEST_TMPDIR = 40
"""Leaves room for a Unix socket in TMPDIR: a socket's path is limited to about 100 bytes."""


class Pool:
    def __init__(
        self, repo: Repository, provision: Provision, run: str, sandbox: Sandbox | None = None
    ) -> None:
        self.repo, self.provision = repo, provision
        self.sandbox = sandbox or Sandbox()
        self._folder = pool_folder(repo)
        env = child_environment() | {"BRAIDWORK_RUN": run}
        self._context = PoolContext(
            repo, self.sandbox, env, self._folder, provision.conversions, provision.untracked
        )
        self._locked: set[Path] = set()
        self._last_slot_of: dict[str | None, list[int]] = {}
        self._worktree_lock = anyio.Lock()
        self._cores = anyio.Semaphore(os.cpu_count() or 1)

    @asynccontextmanager
    async def lease(
        self,
        base: str,
        *,
        role: Role = "work",
        save_to: SaveTarget | None = None,
        start: str | None = None,
        task: str | None = None,
    ) -> AsyncIterator[Slot]:
        """Lease a clean worktree at `base`, with the files of `start` if that is given.

        With `save_to`, the files are committed on exit, even after an error or a cancellation.
        """
        # Prefer the task's previous slot, because some agents tie a session to its folder.
        before = self._last_slot_of.get(task, []) if save_to else []
        for number in itertools.chain(before, itertools.count()):
            files = SlotFiles.numbered(self._folder, number, project_name(self.repo))
            with self._try_lock(files) as acquired:
                if not (acquired and (state := await self._recover(files, role))):
                    continue
                slot = Slot(self._context, files, state, base, task, lease=self.lease)
                with self._temporary_folder(slot):
                    with self._detect_machine_faults():
                        if not await self._open(slot, start):
                            continue
                        self._mark_in_use(slot, save_to)
                    try:
                        yield slot
                    finally:
                        await self._release(slot)
                if slot.fault:
                    raise slot.fault
                return

    async def fill(self, base: str, count: int) -> None:
        """Set up `count` slots in advance. They are leased concurrently, as tasks would be."""

        async def set_up_one() -> None:
            with suppress(BraidworkError):  # a task will hit the same error and report it
                async with self.lease(base):
                    pass

        async with anyio.create_task_group() as group:
            for _ in range(count):
                group.start_soon(set_up_one)

    def slot_at(self, files: SlotFiles, base: str) -> Slot:
        """A worktree that is outside the pool's numbered slots, and so is never leased or reset."""
        state = files.load(self.repo.common_dir) or SlotState(role="work")
        return Slot(self._context, files, state, base, lease=self.lease)

    async def make_for_user(self, slot: Slot, start: str) -> None:
        """Make such a worktree anew, set it up, and leave it as an ordinary git worktree."""
        slot.files.state_dir.mkdir(parents=True, exist_ok=True)
        slot.state.reusable = False
        with self._temporary_folder(slot), self._detect_machine_faults():
            if not await self._open(slot, None):
                raise FatalError(f"{slot.root} could not be removed.", hint="Remove it yourself.")
        remove(slot.private_git.common_dir)
        link_admin(slot.root, slot.git.git_dir)
        await slot.take_files(start)
        slot.files.store(slot.state)

    async def rescue(self) -> None:
        """Save the work that crashed runs left in their slots."""
        for files in slots_of(self.repo.common_dir, self._folder, project_name(self.repo)):
            with self._try_lock(files) as acquired:
                if acquired:
                    await self._recover(files)

    async def empty(self) -> tuple[int, dict[str, str]]:
        """Remove all free slots. Returns how many were removed, and why each other one was kept."""
        removed, kept = 0, {}
        for files in slots_of(self.repo.common_dir, self._folder, project_name(self.repo)):
            with self._try_lock(files) as acquired:
                if not acquired:
                    kept[str(files.root.parent)] = "a run is using it"
                elif not (state := await self._recover(files)):
                    kept[str(files.root)] = "it holds work that could not be put in a commit"
                elif files.root.parent.exists():
                    try:
                        await self.remove(files, state)
                        removed += 1
                    except OSError as error:
                        kept[str(files.root)] = f"it could not be removed ({error})"
        return removed, kept

    def is_unsaved(self, ref: str) -> bool:
        """Check whether a slot's files were never saved to this ref, and so may be lost."""
        return self._unsaved_marker(ref).exists()

    def mark_saved(self, ref: str) -> None:
        self._unsaved_marker(ref).unlink(missing_ok=True)

    def ensure_writable(self, output: str = "") -> None:
        self._context.ensure_writable(output)

    @contextmanager
    def _detect_machine_faults(self) -> Iterator[None]:
        try:
            yield
        except (GitError, OSError) as error:
            self.ensure_writable(str(error))
            if isinstance(error, GitError):
                raise
            raise FatalError(f"No worktree could be made: {error}.") from error

    def _unsaved_marker(self, ref: str) -> Path:
        """Return the marker's path. It is in the repository, to survive deletion of the cache."""
        name = hashlib.sha256(os.fsencode(ref)).hexdigest()[:16]
        return self.repo.common_dir / "braidwork" / "unsaved" / name

    def _mark_in_use(self, slot: Slot, save_to: SaveTarget | None) -> None:
        slot.state.claim = save_to
        slot.files.store(slot.state)
        if save_to and slot.task:
            self._last_slot_of[slot.task] = [slot.number]
        if save_to and save_to.ref:
            self._unsaved_marker(save_to.ref).parent.mkdir(parents=True, exist_ok=True)
            self._unsaved_marker(save_to.ref).touch()

    async def remove(self, files: SlotFiles, state: SlotState) -> None:
        state.reusable = False  # in case the removal is interrupted
        files.store(state)
        await anyio.to_thread.run_sync(remove, files.root.parent)
        async with self._worktree_lock, locked(self._folder / "worktrees.lock"):
            if state.admin and files.owns(state.admin):
                remove(state.admin)
        for entry in files.state_dir.iterdir():
            if entry.name != "lock":  # another process may have opened it, about to lock it
                remove(entry)

    @contextmanager
    def _try_lock(self, files: SlotFiles) -> Iterator[bool]:
        try:
            lock = None if files.state_dir in self._locked else try_lock(files.state_dir / "lock")
        except OSError as error:
            raise unwritable(files.state_dir, error) from error
        if not lock:
            yield False
            return
        self._locked.add(files.state_dir)
        try:
            yield True
        finally:
            self._locked.remove(files.state_dir)
            lock.release()

    @contextmanager
    def _temporary_folder(self, slot: Slot) -> Iterator[None]:
        """In a sandbox, give the slot its own TMPDIR, the only one its commands can write to."""
        if self.sandbox.backend:
            with self._detect_machine_faults():
                usual = tempfile.gettempdir()
                parent = usual if len(usual) < LONGEST_TMPDIR else "/tmp"
                made = tempfile.mkdtemp(prefix="braidwork-", dir=parent)
            slot.state.temporary = Path(made).resolve()
        try:
            yield
        finally:
            _drop_temporary_folder(slot.files, slot.state)

    async def _recover(self, files: SlotFiles, role: Role | None = None) -> SlotState | None:
        """Save work left in a slot and return its state. None if that fails or `role` differs."""
        try:
            state = files.load(self.repo.common_dir) or SlotState(role=role or "work")
            role = role or state.role
            _drop_temporary_folder(files, state)
            if state.role == role and state.claim:
                slot = Slot(self._context, files, state, state.claim.base, lease=self.lease)
                await self._release(slot, crashed=True)
        except (ValueError, OSError, BraidworkError):
            return None  # leave the files alone: they may be the only copy of some work
        return state if state.role == role else None

    async def _release(self, slot: Slot, *, crashed: bool = False) -> None:
        """Save a slot's work, and record whether the next lease can reuse the worktree."""
        state, save_to = slot.state, slot.state.claim
        try:
            with anyio.fail_after(SAVE_SECONDS, shield=True):
                # A check with a setup command always gets a new worktree, so skip the damage scan.
                single_use = state.role == "check" and self.provision.setup
                damaged = single_use or await reuse.repair_damage(slot)
                if save_to:
                    await slot.save(save_to)
            if save_to and save_to.ref and not slot.vanished:
                self.mark_saved(save_to.ref)
        except (GitError, OSError) as error:
            if not save_to:
                return
            self.ensure_writable(str(error))
            cause = f"The work could not be put in a commit ({describe(error)})."
            raise FatalError(cause, hint=f"Its files are kept in {slot.root}.") from error
        state.claim, state.reusable = None, not (crashed or damaged or slot.fault)
        with suppress(OSError):  # at worst, the worktree is recreated
            slot.files.store(state)
            if slot.admin:
                link_admin(slot.root, slot.admin)

    async def _open(self, slot: Slot, start: str | None) -> bool:
        """Reset or recreate a slot's worktree. Returns False if the old one cannot be removed."""
        reusable = slot.files.is_reusable(slot.state)
        slot.state.reusable = False  # until it is released cleanly
        slot.files.store(slot.state)
        if reusable:
            with suppress(GitError, OSError):  # on any failure, fall back to a new worktree
                if await reuse.reset(slot):
                    await self._prepare(slot, start)
                    return True
        async with self._cores:  # limit concurrent checkouts, so that the first is ready early
            try:
                await anyio.to_thread.run_sync(remove, slot.root)
            except OSError:  # for example, a container left files owned by root
                return False
            await self._add_worktree(slot)
            await slot.check_out(slot.base)
        await self._prepare(slot, start, is_new=True)
        return True

    async def _prepare(self, slot: Slot, start: str | None, *, is_new: bool = False) -> None:
        await self.provision.apply(slot, is_new=is_new)
        if start:  # after setup, because conflict markers in a manifest would break setup
            await slot.take_files(start)
            slot.start = start

    async def _add_worktree(self, slot: Slot) -> None:
        files, old = slot.files, slot.state
        # Concurrent `git worktree add` commands fail at random, so take a lock. The slow part, the
        # checkout, happens after the lock is released.
        async with self._worktree_lock, locked(self._folder / "worktrees.lock"):
            with anyio.CancelScope(shield=True):
                if slot.admin:
                    remove(slot.admin)
                add = ("worktree", "add", "-ff", "--no-checkout", "--detach")
                await self.repo.git.with_config(*WHOLE_TREE)(*add, files.root, slot.base)
        link = (files.root / ".git").read_bytes().removeprefix(b"gitdir: ").removesuffix(b"\n")
        folder = (files.root / os.fsdecode(link)).resolve()
        sanitize_admin(folder, files.root)  # git copies in the user's sparse-checkout config
        slot.state = SlotState(role=old.role, admin=folder, temporary=old.temporary)
        files.store(slot.state)


def _drop_temporary_folder(files: SlotFiles, state: SlotState) -> None:
    shutil.rmtree(files.outputs, ignore_errors=True)
    if state.temporary:
        with suppress(OSError):
            remove(state.temporary)
            state.temporary = None
            files.store(state)


def project_name(repo: Repository) -> str:
    folder = repo.common_dir
    return folder.parent.name if folder.name.startswith(".") else folder.stem


def pool_folder(repo: Repository) -> Path:
    digest = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:10]
    return slots_folder() / digest
