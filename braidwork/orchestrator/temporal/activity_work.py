"""What a worker does in a stint, with the parts that do the same on one machine."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from socket import gethostname

import anyio

from braidwork.agents.external.worker import ExternalAgent
from braidwork.core.context import Context
from braidwork.core.errors import UserError
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.execution.conflict_watch import ConflictWatch, Watched
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.runtime import LocalHost
from braidwork.orchestrator.planning.rounds import Planning, Tasks
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Paused
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.approvals import JournalApprover
from braidwork.orchestrator.storage.journal import Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.temporal.checkpoints import ActivityState
from braidwork.orchestrator.temporal.payloads import ActivityInput, Ending
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.workspaces.git import GitError
from braidwork.workspaces.run_workspace import RunWorkspace

HANDED_ON = Result(stop="interrupted")


class _Spyhole(ConflictWatch):
    """Gives away the worktree of the one task that it watches."""

    watched: Watched | None = None

    @contextmanager
    def watching(self, id: str) -> Iterator[Watched]:
        with super().watching(id) as self.watched:
            yield self.watched


@dataclass
class ActivityWork:
    stint: ActivityInput
    ledger: RunLog
    state: State
    workspace: RunWorkspace
    journal: Journal
    recorder: Recorder
    standing: ActivityState

    def __post_init__(self) -> None:
        header, workspace = self.journal.header, self.workspace
        self._registry = WorkerRegistry(header.settings)
        self._spyhole = _Spyhole(workspace.repo, checked=False)
        self._attempts = Attempts(
            workspace, self._registry, self.journal, self.recorder, self._spyhole, header.goal
        )
        self._host = LocalHost(workspace, self._attempts)
        self._scope = anyio.CancelScope()
        self._saved: str | None = None

    async def perform(self, ctx: Context) -> None:
        if self.stint.duty == "attempt":
            await self._attempt(ctx)
        else:
            with self._scope:
                await (self._land() if self.stint.duty == "land" else self._plan(ctx))

    def interrupt(self) -> None:
        self._scope.cancel()
        self._host.interrupt(self.stint.task)

    async def _attempt(self, ctx: Context) -> None:
        id, registry = self.stint.task, self._registry
        task = self.state.tasks[id]
        if task.spec.prompt or task.repair == "coder":
            await _ensure_usable(registry, registry.required_backends([task.spec], planning=False))
        ctx.tree.approver = JournalApprover(self.journal, self._attempts.paused)
        ctx.tree.may_wait = partial(self._attempts.may_wait, deadline=ctx.deadline)
        await self._host.attempt(self.state, id, ctx, self._tell)

    async def _land(self) -> None:
        queue = self.workspace.queue
        queue.green = bool(self.ledger.green)
        if self.ledger.green is None:
            await self._host.check_base()
            self.standing.green = queue.green
        landing = self.state.landing
        batch = [task for id, task in self.state.tasks.items() if id in landing]
        await self._host.land(batch, self._tell)

    async def _plan(self, ctx: Context) -> None:
        async def confirm(tasks: Tasks) -> Tasks | None:
            if self.ledger.opening.confirm:
                self.standing.proposal = tasks
            return None if self.standing.proposal else tasks

        registry, preface = self._registry, "Your plan has been carried out."
        await _ensure_usable(registry, registry.required_backends([], planning=True))
        planning = Planning(
            registry, self, self.workspace, self.journal, self.recorder, confirm, None, preface
        )
        result = await planning.run(Task(self.journal.header.goal), ctx)
        self.standing.answer = self.journal.header.answer
        if self.standing.proposal:
            self.standing.ending = Ending("blocked", "Its plan is waiting for you to see it.")
        elif result is not HANDED_ON and (result.error or not result.ok):
            self.standing.ending = Ending(result.stop, result.error or "")

    async def apply(self, ctx: Context, *facts: Fact) -> Result:
        """The planner's stint ends with its plan. Another goes on once that has been run."""
        for fact in facts:
            self._tell(fact)
        return HANDED_ON

    def _tell(self, fact: Fact) -> None:
        standing = self.standing
        if isinstance(fact, AttemptEnded):
            standing.outcome = fact
            return
        standing.facts.append((time.time(), fact))
        if isinstance(fact, Paused) and fact.reason:  # no worker is held while a person thinks
            self.interrupt()
        if self.stint.duty == "land":
            standing.head, standing.green = self.workspace.queue.head, self.workspace.queue.green

    async def work_so_far(self) -> str | None:
        """A commit of the files of an attempt under way, as far as they can be had."""
        watched, repo = self._spyhole.watched, self.workspace.repo
        if watched and (slot := watched.slot):
            with suppress(GitError, OSError):  # they change under our hands; try next time
                tree = await slot.snapshot()
                if watched.slot and tree != await repo.tree_of(self._saved or slot.base):
                    self._saved = await repo.commit(tree, [slot.base], "Work in progress")
        return self._saved


async def _ensure_usable(registry: WorkerRegistry, cast: Sequence[str | ExternalAgent]) -> None:
    try:
        await registry.ensure_usable(cast)
    except UserError as error:
        raise UserError(f"On the worker {gethostname()}: {error.cause}", hint=error.hint) from None
