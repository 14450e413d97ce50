"""Carries out the scheduler's actions on this machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from braidwork.core.context import Context
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.scheduling.facts import Fact, Landed
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.merging.landing import Candidate
from braidwork.workspaces.run_workspace import RunWorkspace

Tell = Callable[[Fact], None]


class Host(Protocol):
    """Each action may be done again after a crash, and tells its outcome as facts."""

    async def attempt(self, state: State, id: str, ctx: Context, tell: Tell) -> None: ...

    async def land(self, tasks: Sequence[TaskState], tell: Tell) -> None: ...

    def interrupt(self, id: str) -> None: ...

    def withdraw(self, id: str) -> None:
        """Take a task out of the batch that is landing, unless the branch has moved already."""

    async def check_base(self) -> None:
        """Raises UserError if the check is red before any task can be to blame."""

    async def keep_watch(self, ctx: Context) -> None:
        """Runs beside the workers, until it is cancelled."""


@dataclass(frozen=True)
class LocalHost:
    workspace: RunWorkspace
    attempts: Attempts

    async def attempt(self, state: State, id: str, ctx: Context, tell: Tell) -> None:
        await self.attempts.run(state, id, ctx, tell)

    async def land(self, tasks: Sequence[TaskState], tell: Tell) -> None:
        batch = [self._candidate(task) for task in tasks]
        for task in tasks:
            if task.dismissed:
                self.withdraw(task.spec.id)
        await self.workspace.queue.land(batch, lambda landing: tell(Landed(landing)))

    def interrupt(self, id: str) -> None:
        self.attempts.interrupt(id)

    def withdraw(self, id: str) -> None:
        self.workspace.queue.withdraw(id)

    async def check_base(self) -> None:
        await self.workspace.queue.check_head()

    async def keep_watch(self, ctx: Context) -> None:
        await self.attempts.conflict_watch.keep_watch(ctx)

    def _candidate(self, task: TaskState) -> Candidate:
        spec, work = task.spec, task.work
        assert work
        # A task with nothing to merge comes here only to have its own check run.
        commit = work.base if spec.read_only else work.commit or work.base
        # What a command printed stays out of history: it could be anything, secrets included.
        body = f"Made by running:\n\n{spec.command[:2000]}" if spec.command else work.summary
        subject = spec.title or (spec.id if spec.command else spec.text)
        message = self.workspace.names.message(spec.id, subject, body)
        return Candidate(
            spec.id, commit, message, spec.check, task.brought, task.lock_files, task.own_base
        )
