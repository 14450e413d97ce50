"""The planner's part in a run: its plans go to the orchestrator, and their summaries come back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

import anyio

from braidwork.core.context import Context
from braidwork.core.tool import Finish
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.config.plan import Tasks
from braidwork.orchestrator.execution.prompts import run_summary
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.planning.planner import Planner
from braidwork.orchestrator.scheduling.facts import Fact, Planned
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import PLANNER


class FactSink(Protocol):
    """The middle tier, as the planner sees it."""

    state: State

    async def apply(self, ctx: Context, *facts: Fact) -> Result: ...


@dataclass
class Planning:
    runtime: Runtime
    orchestrator: FactSink
    confirm: Callable[[Tasks], Awaitable[Tasks | None]]
    interview: Callable[[str], Awaitable[str | None]] | None
    preface: str = "The run was stopped, and has been resumed."
    """What a planner is told first if it continues from the journal."""
    slots_to_fill: int = 0
    """How many worktrees to set up while the planner thinks."""
    _filled: anyio.Event = field(default_factory=anyio.Event)
    _cut_short: Result | None = None
    """Why the run itself ended the planner's work."""

    async def run(self, task: Task, ctx: Context) -> Result:
        """Plan until the planner answers. The result is `done` if no resume could add a task."""

        workspace = self.runtime.workspace
        queue = workspace.queue

        async def on_plan(tasks: Tasks, ctx: Context) -> object:
            agreed = tasks if self.orchestrator.state.rounds else await self.confirm(tasks)
            result = Result(stop="blocked", error="The plan was declined.")
            if agreed:
                await self._filled.wait()  # or the tasks would skip those slots, and make more
                result = await self.orchestrator.apply(ctx, Planned(agreed))
            if not result.ok:
                self._cut_short = result
                return Finish(None, result.stop, result.error)
            await slot.check_out(queue.head)
            edited = "The user edited your plan. " if agreed != tasks else ""
            return edited + self._summary()

        if self.orchestrator.state.rounds:
            news = f"{self.preface} {self._summary()}"
            task = Task(news, history=self.runtime.journal.conversation(PLANNER)[1])
        async with workspace.pool.lease(queue.head, role="bare") as slot:
            head, state = (lambda: queue.head), (lambda: self.orchestrator.state)
            registry, base = self.runtime.registry, self.runtime.journal.header.base
            planner = Planner(registry, slot, head, state, on_plan, self.interview, start=base)
            agent = await planner.agent()
            self.runtime.recorder.follow(PLANNER, ctx, agent.name, task)
            async with anyio.create_task_group() as beside:
                beside.start_soon(self._fill_pool)
                result = await ctx.delegate(agent, task, workspace=slot)
                beside.cancel_scope.cancel()
        return self._cut_short or self._conclude(result)

    async def _fill_pool(self) -> None:
        workspace = self.runtime.workspace
        await workspace.pool.fill(workspace.queue.head, self.slots_to_fill)
        self._filled.set()

    def _conclude(self, result: Result) -> Result:
        if not (result.ok or self._out_of_plans):  # its tasks may be done, but the goal is not
            return Result(stop=result.stop, error=f"The planner stopped: {result.error}")
        self.runtime.journal.update(answer=result.output if result.ok else "")
        return Result(error=None if self.orchestrator.state.tasks else "The planner made no plan.")

    @property
    def _out_of_plans(self) -> bool:
        return self.orchestrator.state.rounds > self.runtime.registry.settings.max_replans

    def _summary(self) -> str:
        closing = "You cannot plan again: answer with a summary." if self._out_of_plans else ""
        return run_summary(self.orchestrator.state, closing)
