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
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots import admin
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.slot import Slot
from braidwork.workspaces.slots.slot_files import (
    Claim,
    Record,
    Role,
    SlotFiles,
    remove,
    slots_folder,
)
from braidwork.workspaces.snapshot import odd_entries

SAVE_SECONDS = 120
LONGEST_TMPDIR = 40
"""The path of a Unix socket has room for about a hundred bytes."""


class Pool:
    def __init__(
        self, repo: Repository, provision: Provision, run: str, sandbox: Sandbox | None = None
    ) -> None:
        self.repo = repo
        self.sandbox = sandbox or Sandbox()
        self.env = child_environment() | {"BRAIDWORK_RUN": run}
        self._provision = provision
        self._home = pool_folder(repo)
        self._held: set[int] = set()
        self._used_by: dict[str | None, list[int]] = {}
        self._worktree_turn = anyio.Lock()
        self._cores = anyio.Semaphore(os.cpu_count() or 1)

    @asynccontextmanager
    async def lease(
        self,
        base: str,
        *,
        role: Role = "work",
        claim: Claim | None = None,
        start: str | None = None,
        task: str | None = None,
    ) -> AsyncIterator[Slot]:
        """A clean worktree on `base`, with the files of `start` if that is given.

        With a claim, its files are saved on the way out, however that comes about.
        """
        # A task goes back to its slot if it can, as some agents tie a session to its folder.
        before = self._used_by.get(task, []) if claim else []
        for number in itertools.chain(before, itertools.count()):
            with self._hold(number) as files:
                if not (files and (record := await self._vacate(files, role))):
                    continue
                if task and claim:
                    self._used_by[task] = [number]
                slot = await self._open(files, record, base)
                slot.task = task
                with self._temporary_folder(slot):
                    await self._prepare(slot, start)
                    slot.record.claim = claim
                    files.store(slot.record)
                    try:
                        yield slot
                    finally:
                        await self._settle(slot)
                if slot.stranded:
                    hint = "Make that change in the submodule's own repository."
                    raise FatalError(" ".join(slot.stranded), hint=hint)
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
        for side in sorted(self._home.glob("*.side")):
            with self._hold(int(side.stem)) as files:
                if files:
                    await self._vacate(files)

    async def empty(self) -> tuple[int, dict[str, str]]:
        """Remove the slots that are free. Gives how many, and the others with the reason."""
        removed, kept = 0, {}
        for side in sorted(self._home.glob("*.side")):
            with self._hold(int(side.stem)) as files:
                if not files:
                    kept[str(side.with_suffix(""))] = "a run is using it"
                elif not (record := await self._vacate(files)):
                    kept[str(files.root)] = "it holds work that could not be put in a commit"
                elif files.root.parent.exists():
                    await self._remove(files, record)
                    removed += 1
        return removed, kept

    async def _remove(self, files: SlotFiles, record: Record) -> None:
        await anyio.to_thread.run_sync(remove, files.root.parent)
        async with self._worktree_turn, locked(self._home / "worktrees.lock"):
            if record.admin and files.owns(record.admin):
                remove(record.admin)
        for entry in files.side.iterdir():
            if entry.name != "lock":  # another process may have it open, and be about to take it
                remove(entry)

    @contextmanager
    def _hold(self, number: int) -> Iterator[SlotFiles | None]:
        side = self._home / f"{number}.side"
        if number in self._held or not (lock := try_lock(side / "lock")):
            yield None
            return
        self._held.add(number)
        try:
            # Some tools take a project's name from its folder, so the worktree has the same.
            yield SlotFiles(number, self._home / str(number) / project_name(self.repo), side)
        finally:
            self._held.remove(number)
            lock.release()

    @contextmanager
    def _temporary_folder(self, slot: Slot) -> Iterator[None]:
        """In a sandbox, the only one that commands can write to."""
        if self.sandbox.backend:
            parent = (
                tempfile.gettempdir() if len(tempfile.gettempdir()) < LONGEST_TMPDIR else "/tmp"
            )
            slot.record.temporary = Path(
                tempfile.mkdtemp(prefix="braidwork-", dir=parent)
            ).resolve()
            slot.files.store(slot.record)  # so that it is found after a crash
        try:
            yield
        finally:
            _drop_temporary_folder(slot.files, slot.record)

    async def _prepare(self, slot: Slot, start: str | None) -> None:
        if slot.record.role == "bare":
            await slot.clean(keep=[])
        else:
            await self._provision.apply(slot)
        if start:  # after setup, which conflict markers in a manifest would break
            await slot.take_files(start)
            slot.start = start

    async def _vacate(self, files: SlotFiles, role: Role | None = None) -> Record | None:
        """The slot's record, if it has this role, or any, and holds nobody's work any longer."""
        try:
            record = files.load() or Record(role=role or "work")
            role = role or record.role
            _drop_temporary_folder(files, record)
            if record.role == role and record.claim:
                await self._settle(Slot(self, files, record, record.claim.base))
                record.prepared = None
                await anyio.to_thread.run_sync(remove, files.root)  # it did not end in good order
        except (ValueError, FatalError):
            return None  # its files may be the only copy of something, so they stay as they are
        return record if record.role == role else None

    async def _settle(self, slot: Slot) -> None:
        if not (claim := slot.record.claim):
            return
        try:
            if slot.root.exists():
                with anyio.fail_after(SAVE_SECONDS, shield=True):
                    await slot.save(claim)
        except (GitError, OSError) as error:
            cause = f"The work could not be put in a commit ({describe(error)})."
            raise FatalError(cause, hint=f"Its files are kept in {slot.root}.") from error
        slot.record.claim = None
        slot.files.store(slot.record)
        if slot.stranded:  # cleaning does not reach into every submodule
            remove(slot.root)

    async def _open(self, files: SlotFiles, record: Record, base: str) -> Slot:
        if files.is_reusable(record.admin):
            slot = Slot(self, files, record, base)
            try:
                link = files.root / ".git"
                remove(link)
                link.write_bytes(b"gitdir: %s\n" % os.fsencode(slot.git.git_dir))
                admin.restore(slot.git.git_dir, files.root)
                if not any(entry.hidden for entry in await odd_entries(slot.git)):
                    await slot.check_out(base)
                    return slot
            except (GitError, OSError):
                pass  # whatever its last worker did to it, a new one will do
        async with self._cores:  # all at once, the first would be ready no sooner than the last
            slot = Slot(self, files, await self._rebuild(files, record, base), base)
            await slot.check_out(base)
        return slot

    async def _rebuild(self, files: SlotFiles, old: Record, base: str) -> Record:
        await anyio.to_thread.run_sync(remove, files.root)
        # Git fails at random when worktrees are added side by side. The slow part, checking out,
        # can wait until after the lock.
        async with self._worktree_turn, locked(self._home / "worktrees.lock"):
            with anyio.CancelScope(shield=True):
                if old.admin and files.owns(old.admin):
                    remove(old.admin)
                git = self.repo.git.with_config(*WHOLE_TREE)
                await git("worktree", "add", "-ff", "--no-checkout", "--detach", files.root, base)
        link = (files.root / ".git").read_bytes().removeprefix(b"gitdir: ").removesuffix(b"\n")
        folder = (files.root / os.fsdecode(link)).resolve()
        admin.restore(folder, files.root)  # git copies in the config of a sparse checkout
        record = Record(role=old.role, admin=folder)
        files.store(record)
        return record


def _drop_temporary_folder(files: SlotFiles, record: Record) -> None:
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
