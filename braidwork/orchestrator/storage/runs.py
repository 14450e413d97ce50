"""The runs of a repository. Each has a folder in the git directory, with its journal and a lock."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import anyio
from filelock import BaseFileLock

from braidwork.core import redaction
from braidwork.core.errors import UserError
from braidwork.core.events import Event
from braidwork.core.files import try_lock
from braidwork.core.traces.records import Record, event_of
from braidwork.core.traces.trace import Trace
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.scheduling.facts import Planned, Unlanded
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.header import Header
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Journal
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.refs import RunRefs, new_run_id, trailer_value
from braidwork.workspaces.repository import Repository

JOURNAL = "journal.sqlite"


@dataclass(frozen=True)
class StoredRun:
    repo: Repository
    id: str
    journal: Journal

    @property
    def folder(self) -> Path:
        return runs_folder(self.repo) / self.id

    @property
    def names(self) -> RunRefs:
        return RunRefs(self.id)

    @property
    def live(self) -> bool:
        """Whether a process or a workflow has the run. A process that dies loses its lock."""
        if lock := try_lock(self.folder / "lock"):
            lock.release()
        return lock is None or self.is_remote

    @property
    def is_remote(self) -> bool:
        """Whether a Temporal workflow has the run, so that it needs no process here."""
        return self.journal.header.workflow is not None

    @property
    def is_running(self) -> bool:
        """Whether it is being executed, and is not only locked, as by `discard`."""
        return self.live and self.journal.header.ended is None

    @property
    def is_being_accepted(self) -> bool:
        if lock := try_lock(self.folder / "accept.lock"):
            lock.release()
        return lock is None

    @cached_property
    def trace(self) -> Trace:
        return Trace(self.folder)

    @cached_property
    def redactor(self) -> redaction.Redactor:
        return redaction.Redactor(redaction.of_user(self.repo.root))

    def events(self, after: int = 0) -> list[Record]:
        """Its stored records, without the first `after`. Asking again for what is new is cheap."""
        return self.trace.events(after)

    async def follow(
        self, on_event: Callable[[Event], None], after: int, is_going: Callable[[], bool]
    ) -> None:
        """Pass on the events that another process stores, from position `after`, until it ends."""
        going = True
        while going:
            going = is_going()  # first, so that its last events are read after it has ended
            for record in self.events(after):
                on_event(event_of(record, self.trace.content))
                after += 1
            await anyio.sleep(POLL_SECONDS if going else 0)

    def state(self) -> State:
        with self.journal.decoding():
            return replay(self.journal.facts())

    async def head(self) -> str:
        """Raises UserError if the run's branch has been deleted."""
        branch = self.names.branch
        if head := await self.repo.resolve(self.names.branch_ref):
            return head
        hint = f"Each task's work is still under {self.names.task_refs}/."
        if kept := await self.repo.resolve(self.names.discarded):
            hint = f"To get it back: `git branch {branch} {kept[:12]}`."
        raise UserError(f"The branch {branch} is gone.", hint=hint)

    async def unlanded(self, state: State, head: str) -> Unlanded | None:
        """The merged tasks that `head` lacks. One whose commit was rewritten is still there.

        Read `state` before `head`, or a task that lands in between would seem to be missing.
        """
        merged = {id: task.commit for id, task in state.tasks.items() if task.status == "merged"}
        if not merged:
            return None
        base = self.journal.header.base
        commits = set((await self.repo.git("rev-list", head, f"^{base}")).split())
        if missing := [id for id, commit in merged.items() if commit not in commits]:
            rewritten = await landed_on(self.repo, self.id, base, head)
            missing = [id for id in missing if trailer_value(id) not in rewritten]
        return Unlanded(tuple(missing)) if missing else None

    async def keep_brought_work(self) -> None:
        """Put work that no worker made at its task's ref. Its own may move, or may not exist."""
        kept, names = await self.repo.refs(self.names.task_refs), self.names
        wanted = {
            id: task.work.commit
            for id, task in self.state().tasks.items()
            if (task.brought or task.by_hand) and task.work and task.work.commit
            if not (task.begun or task.repair) and kept.get(names.ref(id)) != task.work.commit
        }
        new = {names.ref(id): commit for id, commit in wanted.items() if names.ref(id) not in kept}
        await self.repo.create_refs(new)  # at once, since `merge` may bring hundreds
        for id in (id for id in wanted if names.ref(id) not in new):
            await self.repo.keep(names.ref(id), wanted[id], archive=names.archive(id))

    @asynccontextmanager
    async def accepting(self) -> AsyncIterator[None]:
        """Take the lock for `accept`, which is apart so that the run can go on meanwhile."""
        if not (lock := await self._lock("accept.lock")):
            raise UserError(f"Run {self.id} is being accepted.", hint="Wait for that to end.")
        try:
            yield
        finally:
            lock.release()

    async def _lock(self, name: str) -> BaseFileLock | None:
        with anyio.move_on_after(0.5):  # a reader takes the lock for an instant, to test it
            while not (lock := try_lock(self.folder / name)):
                await anyio.sleep(0.02)
        return lock

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Take the run's lock, to be the only process that changes it."""
        if self.is_remote or not (lock := await self._lock("lock")):
            hint = f"Wait for it to end, or run `braidwork stop {self.id}`."
            raise UserError(f"Run {self.id} is still going.", hint=hint)
        try:
            yield
        finally:
            lock.release()


def runs_folder(repo: Repository) -> Path:
    return repo.common_dir / "braidwork" / "runs"


def run_ids(repo: Repository) -> list[str]:
    """Oldest first."""
    return sorted(path.parent.name for path in runs_folder(repo).glob(f"[0-9]*/{JOURNAL}"))


def new_run(repo: Repository, header: Header, planned: Planned | None) -> str:
    """Store a new run, and return its id."""
    id = new_run_id()
    # Made whole under another name, so that a crash leaves no half of a run to trip over.
    draft = runs_folder(repo) / f"draft-{id}"
    draft.mkdir(parents=True, mode=0o700)  # prompts and outputs are for their owner alone
    with closing(Journal.create(draft / JOURNAL, header)) as journal:
        if planned:
            journal.append(planned)
    draft.rename(draft.with_name(id))
    return id


def load_run(repo: Repository, name: str | None = None) -> StoredRun:
    """The run with this id, or a unique part of one; by default, the latest not discarded."""
    id = run_named(repo, name) if name else _latest(repo)
    return StoredRun(repo, id, Journal(runs_folder(repo) / id / JOURNAL))


@contextmanager
def open_run(repo: Repository, name: str | None = None) -> Iterator[StoredRun]:
    run = load_run(repo, name)
    with closing(run.journal):
        yield run


def _latest(repo: Repository) -> str:
    for id in reversed(run_ids(repo)):
        with open_run(repo, id) as run:
            if not (run.journal.header.discarded or run.journal.header.nested):
                return id
    if ids := run_ids(repo):
        raise UserError("Every run has been discarded.", hint=f"Name one, such as {ids[-1]}.")
    raise UserError(f"There is no run in {repo.root}.", hint='Start one: `braidwork run "GOAL"`.')


def run_named(repo: Repository, name: str) -> str:
    ids = run_ids(repo)
    matches = [id for id in ids if name.removeprefix("braidwork/") in id]
    if len(matches) != 1:
        count = "More than one run matches" if matches else "There is no run"
        raise UserError(f"{count} {name!r}.", hint=nearest(name, reversed(matches or ids), "runs"))
    return matches[0]
