"""The middle tier, which uses no model: feeds facts to the scheduler, and starts its actions."""

from collections.abc import Callable, Sequence
from typing import assert_never

import anyio
from anyio.abc import TaskGroup

from braidwork.core.context import Context
from braidwork.core.events import TaskChanged
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.execution.conflict_watch import watch_for_conflicts
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.scheduling import actions, scheduler
from braidwork.orchestrator.scheduling.commands import Stop, brought_by
from braidwork.orchestrator.scheduling.facts import Fact, Halted, TaskStopped
from braidwork.orchestrator.scheduling.policy import with_decision
from braidwork.orchestrator.storage.journal import POLL_SECONDS
from braidwork.orchestrator.storage.report import outcome_of
from braidwork.orchestrator.storage.runs import StoredRun


class Dispatcher:
    """A worker whose input is facts, such as a new plan. It runs until nothing is left to do."""

    name = "orchestrator"

    def __init__(self, runtime: Runtime, run: StoredRun, *, check_base: bool) -> None:
        self.state, self._run = run.state(), run
        self._runtime, self._journal, self._check_base = runtime, runtime.journal, check_base
        self._refs_lock = anyio.Lock()

    async def apply(self, ctx: Context, *facts: Fact) -> Result:
        result = await ctx.delegate(self, Task("Run the plan.", input=facts))
        if not result.ok:
            self.state, _ = scheduler.step(self.state, Halted(result.error or result.stop))
        return result

    def note(self, fact: Fact) -> None:
        self._journal.append(fact)
        self.state = scheduler.replay([fact], self.state)

    async def run(self, task: Task, ctx: Context) -> Result:
        async with anyio.create_task_group() as beside:
            beside.start_soon(watch_for_conflicts, self._runtime.attempts, ctx)
            await self._work(task.input, ctx, beside)
            beside.cancel_scope.cancel()
        return outcome_of(self.state, self._journal)

    async def _work(self, facts: Sequence[Fact], ctx: Context, beside: TaskGroup) -> None:
        runtime = self._runtime

        def tell(fact: Fact) -> None:
            self._journal.append(fact := with_decision(self.state, fact))
            if brought_by(fact):
                work.start_soon(self._keep_brought_work)
            self.state, due = scheduler.step(self.state, fact)
            for action in due:
                match action:
                    case actions.Attempt(id):
                        work.start_soon(runtime.attempts.run, self.state, id, ctx, tell)
                    case actions.Land(ids):
                        if any(self.state.tasks[id].by_hand for id in ids):
                            work.start_soon(self._keep_brought_work)  # its attempt has ended now
                        work.start_soon(runtime.land, [self.state.tasks[i] for i in ids], tell)
                    case actions.Interrupt(id):
                        runtime.attempts.interrupt(id)
                    case actions.Withdraw(id):
                        runtime.workspace.queue.withdraw(id)
                    case actions.Deliver(id):
                        runtime.attempts.deliver(self.state.tasks[id])
                    case actions.Announce(id, status, reason):
                        ctx.emit(TaskChanged(ctx.span, id, status, reason))
                    case _:
                        assert_never(action)

        async with anyio.create_task_group() as work:
            for fact in facts:
                tell(fact)
            self._apply_commands(tell)  # before any attempt has had a chance to start
            beside.start_soon(self._poll_commands, tell)
            if self._check_base and self.state.tasks:
                work.start_soon(runtime.check_base)

    def _apply_commands(self, tell: Callable[[Fact], None]) -> None:
        for number, command in self._journal.pending_commands().items():
            if isinstance(command, Stop) and command.task:
                with self._journal.transaction():
                    self._journal.mark_applied(number)
                    tell(TaskStopped(command.task))
        self._journal.apply_changes(lambda: self.state, tell)

    async def _keep_brought_work(self) -> None:
        async with self._refs_lock:
            await self._run.keep_brought_work()

    async def _poll_commands(self, tell: Callable[[Fact], None]) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            self._apply_commands(tell)
