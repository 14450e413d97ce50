"""An activity's own work, on the same `Runtime` as the local backend: attempt, land or plan."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from socket import gethostname

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import UserError
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.config.plan import PlanTask, Tasks
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.planning.rounds import Planning
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Paused
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.temporal.checkpoints import ActivityState
from braidwork.orchestrator.temporal.payloads import ActivityInput, Ending
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.workspaces.git import GitError

PLAN_SUBMITTED = Result(stop="interrupted")


@dataclass
class ActivityWork:
    activity: ActivityInput
    log: RunLog
    state: State
    runtime: Runtime
    standing: ActivityState
    _scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    _saved: str | None = None

    async def perform(self, ctx: Context) -> None:
        if self.activity.duty == "attempt":
            await self._attempt(ctx)
        else:
            with self._scope:
                await (self._land() if self.activity.duty == "land" else self._plan(ctx))

    def interrupt(self) -> None:
        self._scope.cancel()
        self.runtime.attempts.interrupt(self.activity.task)

    async def work_so_far(self) -> str | None:
        """A commit of the files of an attempt under way, as far as they can be read."""
        if attempt := self.runtime.attempts.running.get(self.activity.task):
            with suppress(GitError, OSError):  # its files are changing; try again next time
                await attempt.commit_progress()
            self._saved = attempt.commit
        return self._saved

    async def apply(self, ctx: Context, *facts: Fact) -> Result:
        """The planner's activity ends with its plan. Another continues once that has been run."""
        for fact in facts:
            self._tell(fact)
        return PLAN_SUBMITTED

    def note(self, fact: Fact) -> None:
        self._tell(fact)
        self.state = replay([fact], self.state)

    async def _attempt(self, ctx: Context) -> None:
        task = self.state.tasks[self.activity.task]
        if task.verifying:
            await self._ensure_usable([], planning=False, verifying=True)
        elif task.spec.prompt or task.repair == "coder":
            await self._ensure_usable([task.spec], planning=False)
        await self.runtime.attempts.run(self.state, task.spec.id, ctx, self._tell)

    async def _land(self) -> None:
        queue = self.runtime.workspace.queue
        queue.gate.green = bool(self.log.green)
        if self.log.green is None:
            await self.runtime.check_base()
            self.standing.green = queue.green
        landing = self.state.landing
        batch = [task for id, task in self.state.tasks.items() if id in landing]
        try:
            await self.runtime.land(batch, self._tell)
        finally:
            if (late := self.runtime.journal.header.late_check) != self.log.header.late_check:
                self.standing.late_check, self.standing.green = late, queue.green

    async def _plan(self, ctx: Context) -> None:
        async def confirm(tasks: Tasks) -> Tasks | None:
            if self.log.opening.confirm:
                self.standing.proposal = tasks
            return None if self.standing.proposal else tasks

        self.runtime.workspace.queue.gate.green = bool(self.log.green)
        verifying = self.state.awaits_verdict
        await self._ensure_usable([], planning=not verifying, verifying=verifying)
        planning = Planning(self.runtime, self, confirm, None, "Your plan has been carried out.")
        planning.may_get_more_budget = not self.activity.whole
        result = await planning.step(Task(self.log.header.goal), ctx)
        self.standing.answer = self.runtime.journal.header.answer
        if self.standing.proposal:
            self.standing.ending = Ending("blocked", "Its plan is waiting for you to see it.")
        elif result is not PLAN_SUBMITTED and (result.error or not result.ok):
            self.standing.ending = Ending(result.stop, result.error or "")

    def _tell(self, fact: Fact) -> None:
        standing, queue = self.standing, self.runtime.workspace.queue
        if isinstance(fact, AttemptEnded):
            standing.outcome = fact
            return
        standing.facts.append((time.time(), fact))
        if isinstance(fact, Paused) and fact.reason:  # free the worker while a person thinks
            self.interrupt()
        if self.activity.duty == "land":
            standing.head, standing.green = queue.head, queue.green

    async def _ensure_usable(self, tasks: Sequence[PlanTask], **roles: bool) -> None:
        registry = self.runtime.registry
        try:
            await registry.ensure_usable(registry.requirements(tasks, **roles))
        except UserError as error:
            cause = f"On the worker {gethostname()}: {error.cause}"
            raise UserError(cause, hint=error.hint) from None
