"""The middle tier, which is code and no model: feeds the scheduler facts, starts its actions."""

from collections.abc import Sequence
from typing import assert_never

import anyio
from anyio.abc import TaskGroup

from braidwork.core.context import Context
from braidwork.core.events import TaskChanged
from braidwork.core.text import few
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.execution.runtime import Host, Tell
from braidwork.orchestrator.scheduling.facts import Fact, Halted, TaskStopped
from braidwork.orchestrator.scheduling.scheduler import (
    Announce,
    Attempt,
    Interrupt,
    Land,
    Withdraw,
    step,
)
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.approvals import POLL_SECONDS
from braidwork.orchestrator.storage.journal import Journal


class Dispatcher:
    """A worker whose input is facts, such as a new plan. It runs until nothing is left to do."""

    name = "orchestrator"

    def __init__(self, host: Host, journal: Journal, state: State, *, check_base: bool) -> None:
        self.state = state
        self._host, self._journal, self._check_base = host, journal, check_base

    async def apply(self, ctx: Context, *facts: Fact) -> Result:
        result = await ctx.delegate(self, Task("Run the plan.", input=facts))
        if not result.ok:
            self.state, _ = step(self.state, Halted(result.error or result.stop))
        return result

    async def run(self, task: Task, ctx: Context) -> Result:
        async with anyio.create_task_group() as beside:
            beside.start_soon(self._host.keep_watch, ctx)
            await self._work(task.input, ctx, beside)
            beside.cancel_scope.cancel()
        return outcome_of(self.state, self._journal)

    async def _work(self, facts: Sequence[Fact], ctx: Context, beside: TaskGroup) -> None:
        def tell(fact: Fact) -> None:
            self._journal.append(fact)
            self.state, actions = step(self.state, fact)
            for action in actions:
                match action:
                    case Attempt(id):
                        work.start_soon(self._host.attempt, self.state, id, ctx, tell)
                    case Land(ids):
                        work.start_soon(self._host.land, [self.state.tasks[i] for i in ids], tell)
                    case Interrupt(id):
                        self._host.interrupt(id)
                    case Withdraw(id):
                        self._host.withdraw(id)
                    case Announce(id, status, reason):
                        ctx.emit(TaskChanged(ctx.span, id, status, reason))
                    case _:
                        assert_never(action)

        async with anyio.create_task_group() as work:
            for fact in facts:
                tell(fact)
            self._dismiss(tell)  # before any work has had a turn to start
            beside.start_soon(self._keep_dismissing, tell)
            if self._check_base and self.state.tasks:
                work.start_soon(self._host.check_base)

    def _dismiss(self, tell: Tell) -> None:
        """Carry out `braidwork stop --task`. A request stays in the journal until then."""
        for id in filter(None, self._journal.stops()):
            tell(TaskStopped(id))
            self._journal.drop_stop(id)

    async def _keep_dismissing(self, tell: Tell) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            self._dismiss(tell)


def outcome_of(state: State, journal: Journal) -> Result:
    """How the plan stands, once the scheduler has nothing more to start."""
    if not state.unfinished:
        return Result()
    stopped = [id for id, task in state.tasks.items() if task.status == "stopped"]
    cause = f"{few(stopped)} {'needs an answer' if journal.open_questions() else 'did not finish'}."
    return Result(stop="blocked", error=state.halted or cause)
