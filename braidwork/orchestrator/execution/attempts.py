"""One attempt at a task: a first try, a repair or a verification, or one of those resumed."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

import anyio

from braidwork.agents.command import Command
from braidwork.agents.resume_turn import Reentry
from braidwork.core.budget import Budget
from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError, Stop
from braidwork.core.messages import calls_of
from braidwork.core.text import few
from braidwork.core.worker import Result, Task, Worker
from braidwork.orchestrator.execution import prompts
from braidwork.orchestrator.execution.race import Race
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.repair_brief import repair_brief
from braidwork.orchestrator.execution.task_worker import task_worker
from braidwork.orchestrator.execution.verifier import Verifier, verdict_of
from braidwork.orchestrator.scheduling import policy
from braidwork.orchestrator.scheduling.facts import AttemptEnded, AttemptStarted, Fact, Paused
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage.journal import Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.report import Report
from braidwork.patterns.reporting import summary_of
from braidwork.workspaces.machine_faults import MachineFault
from braidwork.workspaces.merging.blame import files_undone
from braidwork.workspaces.merging.conflicts import combine
from braidwork.workspaces.merging.trees import files_with_new_markers
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.slots.slot import USED_STASH, Slot

AWAITS_APPROVAL = "It was waiting for approval."
STARTED_OVER = "Its worktree was lost before its files were saved, so it started over."


@dataclass(frozen=True)
class _Assignment:
    begun: AttemptStarted
    worker: Worker
    task: Task
    warnings: tuple[str, ...] = ()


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
        if await self._files_are_lost(task):
            job = replace(await self._assign(state, id), warnings=(STARTED_OVER,))
        else:
            job = await self._resumed(state, task) or await self._assign(state, id)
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
                fact = await self._outcome(task, job.begun, result, used, ctx)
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

    async def _assign(self, state: State, id: str) -> _Assignment:
        task, workspace, check = state.tasks[id], self.workspace, self.registry.settings.check
        spec, head = task.spec, workspace.queue.head
        saved = await workspace.repo.resolve(workspace.names.ref(id))
        begun = AttemptStarted(id, head, None, saved)
        brief = prompts.task_brief(self.goal, state, id, workspace.queue.protected)
        if task.repair == "coder":
            speaker, history = self.journal.conversation(id)
            begun, brief = await self._carry_over(state, task, begun, "" if history else brief)
            prompt = prompts.with_comments(brief, task)
            coder = task_worker(self.registry, spec, speaker)
            return _Assignment(begun, coder, Task(prompt, history=history))

        if task.earlier and not spec.command:
            begun, brief = await self._carry_over(state, task.earlier, begun, brief)
        worker: Worker = Command() if spec.command else task_worker(self.registry, spec)
        if spec.attempts > 1:
            judge = partial(self._verify_copy, state)
            verify = judge if policy.needs_verdict(state, id) else None
            worker = Race(worker, spec, workspace, check, lambda: self.journal.asked(id), verify)
        return _Assignment(begun, worker, Task(spec.command or prompts.with_comments(brief, task)))

    async def _carry_over(
        self, state: State, held: TaskState, begun: AttemptStarted, brief: str
    ) -> tuple[AttemptStarted, str]:
        """Start from the head with a held task's work merged in, and say what was wrong with it."""
        repo, head, checked = self.workspace.repo, begun.base, bool(self.registry.settings.check)
        work = held.work.commit if held.work and not held.spec.read_only else None
        merged = await combine(
            repo, head, work or head, checked=checked, since=work and held.own_base
        )
        conflicts = tuple(
            replace(c, resolved_by=c.resolved_by or "repair") for c in merged.conflicts
        )
        begun = replace(begun, start=merged.tree, conflicts=conflicts, lock_files=merged.lock_files)
        return begun, await repair_brief(repo, state, held, head, merged, brief)

    async def _files_are_lost(self, task: TaskState) -> bool:
        """A conversation must not go on without its files: the model would take them for done."""
        ref = self.workspace.names.ref(task.spec.id)
        if not task.begun or (task.spec.command and task.repair != "coder"):
            return False
        if self.workspace.pool.is_unsaved(ref):
            return True
        had_files = task.begun.ref_was or (task.work and task.work.stopped and task.work.commit)
        return bool(had_files) and not await self.workspace.repo.resolve(ref)

    async def _resumed(self, state: State, task: TaskState) -> _Assignment | None:
        """A coder that was cut off goes on from its last turn, with its files."""
        if not task.begun:
            return None
        speaker, history = self.journal.conversation(task.spec.id)
        name = task.spec.worker or self.registry.settings.worker
        is_ours = name not in self.registry.objects.workers
        if not history and (is_ours or task.spec.command or task.spec.attempts > 1):
            return None
        saved = await self.workspace.repo.resolve(self.workspace.names.ref(task.spec.id))
        begun = task.begun
        if saved != begun.ref_was:
            begun = replace(begun, start=saved, ref_was=saved)
        if begun.start and not await self.workspace.repo.has(begun.start):
            return None  # a repair began on another machine, and had saved nothing yet
        if not history:  # the user's own worker, which keeps no conversation
            job = await self._assign(state, task.spec.id)
            prompt = f"{job.task.prompt}\n\n{prompts.RESUMED}"
            return _Assignment(begun, job.worker, Task(prompt))
        reentry = Reentry.into(history)
        # If it was waiting for approval, its next call had not begun. Only our coder can redo it.
        if reentry and is_ours and self.journal.has_asked(task.spec.id):
            coder = task_worker(self.registry, task.spec, speaker, reentry)
            self.running[task.spec.id].inbox += prompts.unsaid(task, history)
            return _Assignment(begun, coder, Task("", history=reentry.history))
        # A call that was cut may be half done, so whether to repeat it is for the model to say.
        finished = reentry.history if reentry else history
        cut = [call for message in history[len(finished) :] for call in calls_of(message)]
        coder = task_worker(self.registry, task.spec, speaker)
        prompt = "\n\n".join([prompts.resume_brief(cut), *prompts.unsaid(task, finished)])
        return _Assignment(begun, coder, Task(prompt, history=finished))

    async def _outcome(
        self,
        task: TaskState,
        begun: AttemptStarted,
        result: Result | None,
        slot: Slot | None,
        ctx: Context,
    ) -> AttemptEnded:
        id, ended = task.spec.id, result or ctx.cancelled()
        work = slot.work if slot else None
        if ended.history and ended.last_worker:  # a race's winner is only known now
            self.journal.start_conversation(id, ended.last_worker.name, ended.history)
        files = await self.workspace.repo.changed(begun.base, work) if work else ()
        said, error = summary_of(ended), ended.error or ""
        fact = AttemptEnded(
            id, ended.stop, begun.base, work, said, error, files, cut_off=not result
        )
        if slot and slot.used_stash:
            fact = replace(fact, warnings=(USED_STASH,))
        if fact.stopped:
            return fact
        self.journal.withdraw_questions(id)
        if task.repair and task.work and task.work.commit:
            fact = await self._vetted(begun, fact)
            return await self._repaired(task, task.work, task.work.commit, fact)
        if before := task.earlier and task.earlier.work and task.earlier.work.commit:
            fact = await self._vetted(begun, fact)
            if fact.commit and begun.start:
                undone = await files_undone(self.workspace.repo, before, fact.base, fact.commit)
                return replace(fact, undone=undone)
        return fact

    async def _vetted(self, begun: AttemptStarted, fact: AttemptEnded) -> AttemptEnded:
        """Fail a repair that leaves a conflict, whether or not the conflict has markers."""
        left = [one.path for one in begun.conflicts if one.resolved_by == "repair"]
        if not (left and begun.start and fact.stop == "done"):
            return fact
        repo = self.workspace.repo
        if marked := await files_with_new_markers(repo, begun.base, fact.commit or begun.base):
            error = f"It left conflict markers in {few(marked)}."
            return replace(fact, stop="failed", error=error, retry=True)
        # A conflict with no markers, as in a binary file, looks resolved if it is left alone.
        touched = {*fact.files, *await repo.changed(begun.base, begun.start)}
        if dropped := [path for path in left if path not in touched]:
            error = f"It left out the task's change to {few(dropped)}."
            return replace(fact, stop="failed", error=error)
        return fact

    async def _repaired(
        self, task: TaskState, first: AttemptEnded, before: str, fact: AttemptEnded
    ) -> AttemptEnded:
        repo, names, id = self.workspace.repo, self.workspace.names, fact.id
        if fact.stop != "done" or not fact.commit:
            if task.landing:  # the work as it was is of more use than a repair that failed
                await repo.keep(names.ref(id), before, archive=names.archive(id))
            return fact
        work = fact.commit
        if task.brought:  # the commits that were brought stay in its history
            work = await repo.commit(f"{work}^{{tree}}", [fact.base, before], f"Repair {id}")
            await repo.move(names.ref(id), old=fact.commit, new=work)
        summary = fact.summary
        if task.repair == "coder" and not task.spec.command:
            summary = f"{first.summary}\n\nRepair: {summary}".strip()
        undone = await files_undone(repo, before, fact.base, work)
        return replace(fact, commit=work, summary=summary, undone=undone)


def _storable(result: Result) -> Result:
    """A worker of the user's can put anything in a result, and `orchestrate` gives a report."""
    if result.stop not in get_args(Stop):
        return replace(result, stop="failed", error=f"Its stop is not known: {result.stop!r}.")
    if isinstance(inner := result.output, Report):
        result = replace(result, output=inner.summary or f"Its run {inner.run} is {inner.status}.")
    return replace(result, error=result.error and str(result.error))
