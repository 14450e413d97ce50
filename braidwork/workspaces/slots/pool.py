"""Worktrees, kept in the user's cache and reused, because making one is slow.

Runs in the same repository share a pool: a slot belongs to whoever holds its lock.
"""

import hashlib
import itertools
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio

from braidwork.core.errors import BraidworkError, FatalError, describe
from braidwork.core.files import locked, try_lock
from braidwork.workspaces.environment import child_environment
from braidwork.workspaces.git import WHOLE_TREE, GitError
from braidwork.workspaces.machine_faults import ensure_writable, unwritable
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots import admin, reuse
from braidwork.workspaces.slots.listing import Listing
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.slot import Slot
from braidwork.workspaces.slots.state import (
    Role,
    SaveTarget,
    SlotFiles,
    SlotState,
    remove,
    slots_folder,
    slots_of,
)

SAVE_SECONDS = 120
LONGEST_TMPDIR = 40
"""The path of a Unix socket has room for about a hundred bytes."""


class Pool:
    def __init__(
        self, repo: Repository, provision: Provision, run: str, sandbox: Sandbox | None = None
    ) -> None:
        self.repo, self.provision = repo, provision
        self.sandbox = sandbox or Sandbox()
        self.env = child_environment() | {"BRAIDWORK_RUN": run}
        self.listings: dict[str, Listing] = {}
        """By commit, since many slots check out the same one."""
        self._home = pool_folder(repo)
        self._held: set[Path] = set()
        self._used_by: dict[str | None, list[int]] = {}
        self._worktree_turn = anyio.Lock()
        self._cores = anyio.Semaphore(os.cpu_count() or 1)

    @asynccontextmanager
    async def lease(
        self,
        base: str,
        *,
        role: Role = "work",
        claim: SaveTarget | None = None,
        start: str | None = None,
        task: str | None = None,
    ) -> AsyncIterator[Slot]:
        """A clean worktree on `base`, with the files of `start` if that is given.

        With a claim, its files are saved on the way out, however that comes about.
        """
        # A task goes back to its slot if it can, as some agents tie a session to its folder.
        before = self._used_by.get(task, []) if claim else []
        for number in itertools.chain(before, itertools.count()):
            files = SlotFiles.numbered(self._home, number, project_name(self.repo))
            with self._hold(files) as held:
                if not (held and (record := await self._vacate(files, role))):
                    continue
                slot = Slot(self, files, record, base, task=task)
                with self._temporary_folder(slot):
                    with self._blaming_the_machine():
                        if not await self._open(slot, start):
                            continue
                        self._stake(slot, claim)
                    try:
                        yield slot
                    finally:
                        await self._settle(slot)
                if slot.fault:
                    raise slot.fault
                return

    async def fill(self, base: str, count: int) -> None:
        """Set up slots that will soon be wanted, side by side as their tasks would."""

        async def set_up_one() -> None:
            with suppress(BraidworkError):  # the task that meets the same trouble will report it
                async with self.lease(base):
                    pass

        async with anyio.create_task_group() as filling:
            for _ in range(count):
                filling.start_soon(set_up_one)

    async def rescue(self) -> None:
        """Save what the workers of dead runs left in their slots."""
        for files in slots_of(self.repo.common_dir, self._home, project_name(self.repo)):
            with self._hold(files) as held:
                if held:
                    await self._vacate(files)

    async def empty(self) -> tuple[int, dict[str, str]]:
        """Remove the slots that are free. Gives how many, and the others with the reason."""
        removed, kept = 0, {}
        for files in slots_of(self.repo.common_dir, self._home, project_name(self.repo)):
            with self._hold(files) as held:
                if not held:
                    kept[str(files.root.parent)] = "a run is using it"
                elif not (record := await self._vacate(files)):
                    kept[str(files.root)] = "it holds work that could not be put in a commit"
                elif files.root.parent.exists():
                    try:
                        await self._remove(files, record)
                        removed += 1
                    except OSError as error:
                        kept[str(files.root)] = f"it could not be removed ({error})"
        return removed, kept

    def is_unsaved(self, ref: str) -> bool:
        """Whether files that were meant for this ref have yet to reach it, and may be lost."""
        return self._unsaved_mark(ref).exists()

    def mark_saved(self, ref: str) -> None:
        self._unsaved_mark(ref).unlink(missing_ok=True)

    def ensure_writable(self, output: str = "") -> None:
        """After a failure: raise MachineFault if it is the fault of a folder that we work in."""
        try:
            self._home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(self._home, error) from error
        ensure_writable([self._home, self.repo.common_dir, Path(tempfile.gettempdir())], output)

    @contextmanager
    def _blaming_the_machine(self) -> Iterator[None]:
        try:
            yield
        except (GitError, OSError) as error:
            self.ensure_writable(str(error))
            if isinstance(error, GitError):
                raise
            raise FatalError(f"No worktree could be made: {error}.") from error

    def _unsaved_mark(self, ref: str) -> Path:
        """It is in the repository, where it outlasts a cache that is deleted."""
        name = hashlib.sha256(os.fsencode(ref)).hexdigest()[:16]
        return self.repo.common_dir / "braidwork" / "unsaved" / name

    def _stake(self, slot: Slot, claim: SaveTarget | None) -> None:
        slot.record.claim = claim
        slot.files.store(slot.record)
        if claim and slot.task:
            self._used_by[slot.task] = [slot.number]
        if claim and claim.ref:
            self._unsaved_mark(claim.ref).parent.mkdir(parents=True, exist_ok=True)
            self._unsaved_mark(claim.ref).touch()

    async def _remove(self, files: SlotFiles, record: SlotState) -> None:
        record.reusable = False  # in case this stops half way
        files.store(record)
        await anyio.to_thread.run_sync(remove, files.root.parent)
        async with self._worktree_turn, locked(self._home / "worktrees.lock"):
            if record.admin and files.owns(record.admin):
                remove(record.admin)
        for entry in files.state_dir.iterdir():
            if entry.name != "lock":  # another process may have it open, and be about to take it
                remove(entry)

    @contextmanager
    def _hold(self, files: SlotFiles) -> Iterator[bool]:
        try:
            lock = None if files.state_dir in self._held else try_lock(files.state_dir / "lock")
        except OSError as error:
            raise unwritable(files.state_dir, error) from error
        if not lock:
            yield False
            return
        self._held.add(files.state_dir)
        try:
            yield True
        finally:
            self._held.remove(files.state_dir)
            lock.release()

    @contextmanager
    def _temporary_folder(self, slot: Slot) -> Iterator[None]:
        """In a sandbox, the only one that commands can write to."""
        if self.sandbox.backend:
            with self._blaming_the_machine():
                usual = tempfile.gettempdir()
                parent = usual if len(usual) < LONGEST_TMPDIR else "/tmp"
                made = tempfile.mkdtemp(prefix="braidwork-", dir=parent)
            slot.record.temporary = Path(made).resolve()
        try:
            yield
        finally:
            _drop_temporary_folder(slot.files, slot.record)

    async def _vacate(self, files: SlotFiles, role: Role | None = None) -> SlotState | None:
        """The slot's record, if it has this role, or any, and holds nobody's work any longer."""
        try:
            record = files.load(self.repo.common_dir) or SlotState(role=role or "work")
            role = role or record.role
            _drop_temporary_folder(files, record)
            if record.role == role and record.claim:
                await self._settle(Slot(self, files, record, record.claim.base), crashed=True)
        except (ValueError, OSError, BraidworkError):
            return None  # its files may be the only copy of something, so they stay as they are
        return record if record.role == role else None

    async def _settle(self, slot: Slot, *, crashed: bool = False) -> None:
        """Save a slot's work, and note whether the next holder can use the slot as it is."""
        record, claim = slot.record, slot.record.claim
        try:
            with anyio.fail_after(SAVE_SECONDS, shield=True):
                # Checks with a setup get a new worktree each time, so theirs is not looked at.
                spent = record.role == "check" and self.provision.setup
                damaged = spent or await reuse.repair_damage(slot)
                if claim:
                    await slot.save(claim)
            if claim and claim.ref and not slot.vanished:
                self.mark_saved(claim.ref)
        except (GitError, OSError) as error:
            if not claim:
                return
            self.ensure_writable(str(error))
            cause = f"The work could not be put in a commit ({describe(error)})."
            raise FatalError(cause, hint=f"Its files are kept in {slot.root}.") from error
        record.claim, record.reusable = None, not (crashed or damaged or slot.fault)
        with suppress(OSError):  # then it is only made again
            slot.files.store(record)
            if slot.admin:
                admin.link(slot.root, slot.admin)

    async def _open(self, slot: Slot, start: str | None) -> bool:
        """Make a slot ready for its holder. False if what is in it cannot be removed."""
        reusable = slot.files.is_reusable(slot.record)
        slot.record.reusable = False  # until it is given back in good order
        slot.files.store(slot.record)
        if reusable:
            with suppress(GitError, OSError):  # whatever was done to it, a new one will do
                if await reuse.reset(slot):
                    await self._prepare(slot, start)
                    return True
        async with self._cores:  # all at once, the first would be ready no sooner than the last
            try:
                await anyio.to_thread.run_sync(remove, slot.root)
            except OSError:  # as when a container left files that belong to root
                return False
            await self._add_worktree(slot)
            await slot.check_out(slot.base)
        await self._prepare(slot, start, is_new=True)
        return True

    async def _prepare(self, slot: Slot, start: str | None, *, is_new: bool = False) -> None:
        await self.provision.apply(slot, is_new=is_new)
        if start:  # after setup, which conflict markers in a manifest would break
            await slot.take_files(start)
            slot.start = start

    async def _add_worktree(self, slot: Slot) -> None:
        files, old = slot.files, slot.record
        # Git fails at random when worktrees are added side by side. The slow part, checking out,
        # can wait until after the lock.
        async with self._worktree_turn, locked(self._home / "worktrees.lock"):
            with anyio.CancelScope(shield=True):
                if slot.admin:
                    remove(slot.admin)
                add = ("worktree", "add", "-ff", "--no-checkout", "--detach")
                await self.repo.git.with_config(*WHOLE_TREE)(*add, files.root, slot.base)
        link = (files.root / ".git").read_bytes().removeprefix(b"gitdir: ").removesuffix(b"\n")
        folder = (files.root / os.fsdecode(link)).resolve()
        admin.restore(folder, files.root)  # git copies in the config of a sparse checkout
        slot.record = SlotState(role=old.role, admin=folder, temporary=old.temporary)
        files.store(slot.record)


def _drop_temporary_folder(files: SlotFiles, record: SlotState) -> None:
    if record.temporary:
        with suppress(OSError):
            remove(record.temporary)
            record.temporary = None
            files.store(record)


def project_name(repo: Repository) -> str:
    folder = repo.common_dir
    return folder.parent.name if folder.name.startswith(".") else folder.stem


def pool_folder(repo: Repository) -> Path:
    digest = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:10]
    return slots_folder() / digest
