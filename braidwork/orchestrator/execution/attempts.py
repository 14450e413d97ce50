"""One attempt at a task: a first try, a repair or a verification, or one of those resumed."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import get_args

import anyio

from braidwork.agents.command import Command
from braidwork.core.budget import Budget
from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError, Stop
from braidwork.core.worker import Result
from braidwork.orchestrator.execution import prompts
from braidwork.orchestrator.execution.assignment import Assigner
from braidwork.orchestrator.execution.outcome import outcome
from braidwork.orchestrator.execution.race import Race
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.verifier import Verifier, verdict_of
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Paused
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage.journal import Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.report import Report
from braidwork.workspaces.machine_faults import MachineFault
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.slots.slot import Slot

AWAITS_APPROVAL = "It was waiting for approval."


@dataclass
class RunningAttempt:
    """An attempt under way. It may be interrupted before it has had a chance to start."""

    tell: Callable[[Fact], None] = lambda fact: None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    questions: int = 0
    time_left: float = 0
    inbox: list[str] = field(default_factory=list)
    told: int | None = None
    """How many of the user's messages are in its prompt or its inbox. None if it takes none."""
    slot: Slot | None = None
    commit: str | None = None
    """Its work so far, as `commit_progress` last saw it."""
    files: frozenset[str] = frozenset()
    """The files that `commit` changes."""

    async def commit_progress(self) -> None:
        """Put its files, as they are now, in a commit that is under no ref."""
        if not (slot := self.slot):
            return
        repo, tree = slot.pool.repo, await slot.snapshot()
        # If it has just ended, the slot may hold another task's files by now.
        if self.slot and tree != await repo.tree_of(self.commit or slot.base):
            self.commit = await repo.commit(tree, [slot.base], "Work in progress")
            self.files = frozenset(await repo.changed(slot.base, tree))


@dataclass(frozen=True)
class Attempts:
    workspace: RunWorkspace
    registry: WorkerRegistry
    journal: Journal
    recorder: Recorder
    verifier: Verifier
    goal: str
    running: dict[str, RunningAttempt] = field(default_factory=lambda: defaultdict(RunningAttempt))

    def interrupt(self, id: str) -> None:
        self.running[id].scope.cancel()

    def deliver(self, task: TaskState) -> None:
        """Put the user's new messages where the task's worker reads them before its next turn."""
        attempt = self.running.get(task.spec.id)
        if attempt and attempt.told is not None:
            attempt.inbox += map(prompts.message, task.comments[attempt.told :])
            attempt.told = max(attempt.told, len(task.comments))

    @contextmanager
    def paused(self, id: str, reason: str) -> Iterator[None]:
        """While a task waits for a person, its time does not run. Its forks may each be asking."""
        attempt = self.running[id]
        if not attempt.questions:
            attempt.time_left = attempt.scope.deadline - anyio.current_time()
            attempt.scope.deadline = math.inf
        attempt.questions += 1
        attempt.tell(Paused(id, reason))
        try:
            yield
        finally:
            attempt.questions -= 1
            if not attempt.questions:
                attempt.scope.deadline = anyio.current_time() + attempt.time_left
        if not attempt.questions:
            attempt.tell(Paused(id, None))

    def may_wait(self, seconds: float, ctx: Context, *, deadline: float) -> bool:
        """A wait for a quota counts against the run's deadline, but not against the task's."""
        if anyio.current_time() + seconds >= deadline:
            return False
        if attempt := self.running.get(ctx.span.task_id or ""):
            attempt.scope.deadline += seconds
        return True

    async def run(self, state: State, id: str, ctx: Context, tell: Callable[[Fact], None]) -> None:
        """Tells `AttemptStarted`, and then, even if it is cancelled, `AttemptEnded`."""
        task, attempt = state.tasks[id], self.running[id]
        attempt.tell = tell
        if task.verifying:
            await self._verify(state, task, ctx, attempt)
            return
        if task.repair == "coder" or not task.spec.command:
            attempt.told = len(task.comments)
        assigner = Assigner(
            self.workspace, self.registry, self.journal, self.goal, self._verify_copy
        )
        job = await assigner.assign(state, id)
        attempt.inbox += job.inbox
        seconds = task.spec.timeout or self.registry.settings.task_timeout
        talks = not isinstance(job.worker, Command | Race)
        self.recorder.follow(id, ctx, job.worker.name, job.task if talks else None)
        tell(job.begun)

        result = None
        try:
            async with self.workspace.slot_for(id, job.begun.base, job.begun.start) as slot:
                attempt.slot = slot
                result = await ctx.delegate(
                    job.worker,
                    job.task,
                    budget=Budget(seconds=seconds),
                    workspace=slot,
                    task_id=id,
                    inbox=attempt.inbox,
                    scope=attempt.scope,
                )
        except BraidworkError as error:
            result = Result(stop=error.stop, error=str(error))
        finally:
            used, attempt.slot = attempt.slot, None
            result = result and _storable(result)
            if result and result.stop in ("timeout", "interrupted"):
                result = self._explained(result, id, attempt.scope, seconds)
            elif result and result.stop == "failed":
                result = self._unless_machine_fault(result)
            elif result and result.stop == "max_turns" and ctx.account.exhausted():
                result = replace(result, stop="budget")  # the limit was not the task's own
            with anyio.CancelScope(shield=True):
                fact = await outcome(
                    self.workspace, self.journal, task, job.begun, result, used, ctx
                )
                if isinstance(job.worker, Race) and fact.stop == "done":
                    fact = replace(fact, verdict=await job.worker.verdict_on(fact))
            del self.running[id]
            # A worker that does not read its inbox is sent back with the message.
            unread = sum(map(prompts.is_message, attempt.inbox))
            heard = task.heard if attempt.told is None else attempt.told - unread
            tell(replace(fact, warnings=job.warnings + fact.warnings, heard=heard))

    async def _verify(
        self, state: State, task: TaskState, ctx: Context, attempt: RunningAttempt
    ) -> None:
        id, result = task.spec.id, None
        assert task.work
        repo, earlier, is_same = self.workspace.repo, task.rejected, False
        try:
            if earlier and earlier.commit and task.work.commit:
                is_same = not await repo.changed(earlier.commit, task.work.commit)
            result = await self.verifier.on_task(state, task.work, ctx, attempt.scope)
        finally:
            del self.running[id]
            ended = result or ctx.cancelled()
            fact = AttemptEnded(id, ended.stop, task.work.base, error=ended.error or "")
            before = earlier.verdict if earlier else None
            verdict = verdict_of(ended).after(before, is_same_work=is_same)
            attempt.tell(replace(fact, cut_off=not result, verdict=verdict))

    async def _verify_copy(self, state: State, work: AttemptEnded, ctx: Context) -> Result:
        """A verification has a time limit of its own, in a race as at any other time."""
        self.running[work.id].scope.deadline += self.registry.settings.task_timeout
        return await self.verifier.on_task(state, work, ctx)

    def _unless_machine_fault(self, result: Result) -> Result:
        try:
            self.workspace.pool.ensure_writable(result.error or "")
        except MachineFault as fault:
            return replace(result, stop=fault.stop, error=str(fault))
        return result

    def _explained(
        self, result: Result, id: str, scope: anyio.CancelScope, seconds: float
    ) -> Result:
        if self.journal.has_asked(id):
            return replace(result, stop="blocked", error=AWAITS_APPROVAL)
        if anyio.current_time() >= scope.deadline:
            return replace(result, stop="timeout", error=f"It timed out after {seconds:g} s.")
        return replace(result, stop="interrupted", error="It was stopped.")


def _storable(result: Result) -> Result:
    """A worker of the user's can put anything in a result, and `orchestrate` gives a report."""
    if result.stop not in get_args(Stop):
        return replace(result, stop="failed", error=f"Its stop is not known: {result.stop!r}.")
    if isinstance(inner := result.output, Report):
        result = replace(result, output=inner.summary or f"Its run {inner.run} is {inner.status}.")
    return replace(result, error=result.error and str(result.error))
