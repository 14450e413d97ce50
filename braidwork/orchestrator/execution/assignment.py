"""What an attempt starts with: its worker, its prompt and its files."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from braidwork.agents.command import Command
from braidwork.agents.resume_turn import Reentry
from braidwork.core.context import Context
from braidwork.core.messages import calls_of
from braidwork.core.worker import Result, Task, Worker
from braidwork.orchestrator.execution import prompts
from braidwork.orchestrator.execution.race import Race
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.repair_brief import repair_brief
from braidwork.orchestrator.execution.task_worker import task_worker
from braidwork.orchestrator.scheduling import policy
from braidwork.orchestrator.scheduling.facts import AttemptEnded, AttemptStarted
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage.journal import Journal
from braidwork.workspaces.run_workspace import RunWorkspace

STARTED_OVER = "Its worktree was lost before its files were saved, so it started over."


@dataclass(frozen=True)
class Assignment:
    begun: AttemptStarted
    worker: Worker
    task: Task
    warnings: tuple[str, ...] = ()
    inbox: tuple[str, ...] = ()
    """The user's messages that its prompt cannot carry."""


@dataclass(frozen=True)
class Assigner:
    workspace: RunWorkspace
    registry: WorkerRegistry
    journal: Journal
    goal: str
    verify_copy: Callable[[State, AttemptEnded, Context], Awaitable[Result]]

    async def assign(self, state: State, id: str) -> Assignment:
        if await self._files_are_lost(task := state.tasks[id]):
            return replace(await self._fresh(state, id), warnings=(STARTED_OVER,))
        return await self._resumed(state, task) or await self._fresh(state, id)

    async def _fresh(self, state: State, id: str) -> Assignment:
        task, workspace, check = state.tasks[id], self.workspace, self.registry.settings.check
        spec, head = task.spec, workspace.queue.head
        saved = await workspace.repo.resolve(workspace.names.ref(id))
        begun = AttemptStarted(id, head, None, saved)
        brief = prompts.task_brief(
            self.goal, state, id, workspace.queue.protected, self.registry.linters
        )
        if task.repair == "coder":
            speaker, history = self.journal.conversation(id)
            begun, brief = await self._carry_over(state, task, begun, "" if history else brief)
            prompt = prompts.with_comments(brief, task)
            coder = task_worker(self.registry, spec, speaker)
            return Assignment(begun, coder, Task(prompt, history=history))

        if task.earlier and not spec.command:
            begun, brief = await self._carry_over(state, task.earlier, begun, brief)
        worker: Worker = Command() if spec.command else task_worker(self.registry, spec)
        if spec.attempts > 1:
            judge = partial(self.verify_copy, state)
            verify = judge if policy.needs_verdict(state, id) else None
            worker = Race(worker, spec, workspace, check, lambda: self.journal.asked(id), verify)
        return Assignment(begun, worker, Task(spec.command or prompts.with_comments(brief, task)))

    async def _carry_over(
        self, state: State, held: TaskState, begun: AttemptStarted, brief: str
    ) -> tuple[AttemptStarted, str]:
        """Start from the head with a held task's work merged in, and say what was wrong with it."""
        repo, head = self.workspace.repo, begun.base
        work = held.work.commit if held.work and not held.spec.read_only else None
        merged = await self.workspace.queue.combine(head, work or head, work and held.own_base)
        conflicts = tuple(
            replace(c, resolved_by=c.resolved_by or "repair") for c in merged.conflicts
        )
        begun = replace(begun, start=merged.tree, conflicts=conflicts, lock_files=merged.stale)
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

    async def _resumed(self, state: State, task: TaskState) -> Assignment | None:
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
            job = await self._fresh(state, task.spec.id)
            prompt = f"{job.task.prompt}\n\n{prompts.RESUMED}"
            return Assignment(begun, job.worker, Task(prompt))
        reentry = Reentry.into(history)
        # If it was waiting for approval, its next call had not begun. Only our coder can redo it.
        if reentry and is_ours and self.journal.has_asked(task.spec.id):
            coder = task_worker(self.registry, task.spec, speaker, reentry)
            unsaid = tuple(prompts.unsaid(task, history))
            return Assignment(begun, coder, Task("", history=reentry.history), inbox=unsaid)
        # A call that was cut may be half done, so whether to repeat it is for the model to say.
        finished = reentry.history if reentry else history
        cut = [call for message in history[len(finished) :] for call in calls_of(message)]
        coder = task_worker(self.registry, task.spec, speaker)
        prompt = "\n\n".join([prompts.resume_brief(cut), *prompts.unsaid(task, finished)])
        return Assignment(begun, coder, Task(prompt, history=finished))
