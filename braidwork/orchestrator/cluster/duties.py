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
from braidwork.orchestrator.approvals import Approvals
from braidwork.orchestrator.cluster.ledger import Ledger
from braidwork.orchestrator.cluster.parcels import Standing
from braidwork.orchestrator.cluster.wire import Ending, Stint
from braidwork.orchestrator.hosting.attempts import Attempts
from braidwork.orchestrator.hosting.host import LocalHost
from braidwork.orchestrator.hosting.lookout import Lookout, Watched
from braidwork.orchestrator.hosting.roster import Roster
from braidwork.orchestrator.planning.rounds import Planning, Tasks
from braidwork.orchestrator.records.journal import Journal
from braidwork.orchestrator.records.recorder import Recorder
from braidwork.orchestrator.scheduling.facts import Attempted, Fact, Paused
from braidwork.orchestrator.scheduling.state import State
from braidwork.workspaces.braid import Braid
from braidwork.workspaces.git import GitError

HANDED_ON = Result(stop="interrupted")


class _Spyhole(Lookout):
    """Gives away the worktree of the one task that it watches."""

    watched: Watched | None = None

    @contextmanager
    def watching(self, id: str) -> Iterator[Watched]:
        with super().watching(id) as self.watched:
            yield self.watched


@dataclass
class Duties:
    stint: Stint
    ledger: Ledger
    state: State
    braid: Braid
    journal: Journal
    recorder: Recorder
    standing: Standing

    def __post_init__(self) -> None:
        header, braid = self.journal.header, self.braid
        self._roster = Roster(header.settings)
        self._spyhole = _Spyhole(braid.repo, checked=False)
        self._attempts = Attempts(
            braid, self._roster, self.journal, self.recorder, self._spyhole, header.goal
        )
        self._host = LocalHost(braid, self._attempts)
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
        id, roster = self.stint.task, self._roster
        task = self.state.tasks[id]
        if task.spec.prompt or task.repair == "coder":
            await _ensure_usable(roster, roster.cast([task.spec], planning=False))
        ctx.tree.approver = Approvals(self.journal, self._attempts.paused)
        ctx.tree.may_wait = partial(self._attempts.may_wait, deadline=ctx.deadline)
        await self._host.attempt(self.state, id, ctx, self._tell)

    async def _land(self) -> None:
        queue = self.braid.queue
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

        roster, preface = self._roster, "Your plan has been carried out."
        await _ensure_usable(roster, roster.cast([], planning=True))
        planning = Planning(
            roster, self, self.braid, self.journal, self.recorder, confirm, None, preface
        )
        result = await planning.run(Task(self.journal.header.goal), ctx)
        self.standing.answer = self.journal.header.answer
        if self.standing.proposal:
            self.standing.ending = Ending("blocked", "Its plan is waiting for you to see it.")
        elif result is not HANDED_ON and (result.error or not result.ok):
            self.standing.ending = Ending(result.stop, result.error or "")

    async def carry_out(self, ctx: Context, *facts: Fact) -> Result:
        """The planner's stint ends with its plan. Another goes on once that has been run."""
        for fact in facts:
            self._tell(fact)
        return HANDED_ON

    def _tell(self, fact: Fact) -> None:
        standing = self.standing
        if isinstance(fact, Attempted):
            standing.outcome = fact
            return
        standing.facts.append((time.time(), fact))
        if isinstance(fact, Paused) and fact.reason:  # no worker is held while a person thinks
            self.interrupt()
        if self.stint.duty == "land":
            standing.head, standing.green = self.braid.queue.head, self.braid.queue.green

    async def work_so_far(self) -> str | None:
        """A commit of the files of an attempt under way, as far as they can be had."""
        watched, repo = self._spyhole.watched, self.braid.repo
        if watched and (slot := watched.slot):
            with suppress(GitError, OSError):  # they change under our hands; try next time
                tree = await slot.snapshot()
                if watched.slot and tree != await repo.tree_of(self._saved or slot.base):
                    self._saved = await repo.commit(tree, [slot.base], "Work in progress")
        return self._saved


async def _ensure_usable(roster: Roster, cast: Sequence[str | ExternalAgent]) -> None:
    try:
        await roster.ensure_usable(cast)
    except UserError as error:
        raise UserError(f"On the worker {gethostname()}: {error.cause}", hint=error.hint) from None
