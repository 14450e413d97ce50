"""The runs of a repository. Each has a folder in the git directory, with its journal and a lock."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import anyio

from braidwork.core import redaction
from braidwork.core.errors import UserError
from braidwork.core.files import try_lock
from braidwork.core.traces.records import Record
from braidwork.core.traces.trace import Trace
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import Header, Journal
from braidwork.workspaces.refs import RunRefs, new_run_id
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
        """The system drops the lock when its process dies, so this is true of no dead run."""
        if lock := try_lock(self.folder / "lock"):
            lock.release()
        return lock is None or self.is_remote

    @property
    def is_remote(self) -> bool:
        """Whether it goes on in a workflow, which needs no process here."""
        return self.journal.header.workflow is not None

    @cached_property
    def trace(self) -> Trace:
        return Trace(self.folder)

    @cached_property
    def redactor(self) -> redaction.Redactor:
        return redaction.Redactor(redaction.of_user(self.repo.root))

    def events(self, after: int = 0) -> list[Record]:
        """Its stored records, less the first `after`. Asking again for what is new is cheap."""
        return self.trace.events(after)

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

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Be the one process that changes this run."""
        lock = None
        with anyio.move_on_after(0.5):  # a reader takes the lock for an instant, to test it
            while not self.is_remote and not (lock := try_lock(self.folder / "lock")):
                await anyio.sleep(0.02)
        if not lock:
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


@contextmanager
def new_run(repo: Repository, header: Header, planned: Planned | None) -> Iterator[StoredRun]:
    id = new_run_id()
    # Made whole under another name, so that a crash leaves no half of a run to trip over.
    draft = runs_folder(repo) / f"draft-{id}"
    draft.mkdir(parents=True, mode=0o700)  # prompts and outputs are for their owner alone
    with closing(Journal.create(draft / JOURNAL, header)) as journal:
        if planned:
            journal.append(planned)
    draft.rename(draft.with_name(id))
    with open_run(repo, id) as run:
        yield run


@contextmanager
def open_run(repo: Repository, name: str | None = None) -> Iterator[StoredRun]:
    """The run with this id, or a unique part of one; by default, the latest not discarded."""
    id = run_named(repo, name) if name else _latest(repo)
    with closing(Journal(runs_folder(repo) / id / JOURNAL)) as journal:
        yield StoredRun(repo, id, journal)


def _latest(repo: Repository) -> str:
    for id in reversed(run_ids(repo)):
        with open_run(repo, id) as run:
            if not run.journal.header.discarded:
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
