"""A goal's rounds: the planner plans, the tasks run, and a verifier judges the planner's answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Notice
from braidwork.core.tool import Finish
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.config.plan import Tasks
from braidwork.orchestrator.execution.prompts import run_summary, unmet_goal
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.execution.verifier import verdict_of
from braidwork.orchestrator.planning.planner import Planner
from braidwork.orchestrator.scheduling.facts import Fact, GoalVerified, Planned, PlannerAnswered
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import PLANNER

NO_MORE_PLANS = "You cannot plan again: answer with a summary if the goal is met, or give_up."


class FactSink(Protocol):
    """The middle tier, as the planner sees it."""

    state: State

    async def apply(self, ctx: Context, *facts: Fact) -> Result: ...

    def note(self, fact: Fact) -> None:
        """Store a fact that starts no task."""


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
    may_get_more_budget: bool = False
    """On Temporal: whether running out of budget only means that a new allocation is needed."""
    _filled: anyio.Event = field(default_factory=anyio.Event)
    _cut_short: Result | None = None
    """Why the run itself ended the planner's work."""

    async def step(self, task: Task, ctx: Context) -> Result:
        """Let the planner plan until it answers, or verify that answer: whichever is due."""
        result, state = Result(), self.orchestrator.state
        if state.awaits_verdict:
            result = await self._verify(ctx)
        elif not state.answer:
            result = await self._plan(task, ctx)
        state = self.orchestrator.state
        if result.ok and state.answer and not state.awaits_verdict:
            self.runtime.journal.update(answer=state.answer.text)
        return result

    async def _verify(self, ctx: Context) -> Result:
        head, verifier = self.runtime.workspace.queue.head, self.runtime.attempts.verifier
        result = await verifier.on_goal(self.orchestrator.state, head, ctx)
        if result.stop in ("blocked", "interrupted") or (
            result.stop == "budget" and self.may_get_more_budget
        ):
            return Result(stop=result.stop, error=f"The verifier stopped: {result.error}")
        verdict = verdict_of(result)
        if earlier := self.orchestrator.state.verified:
            verdict = verdict.after(earlier.verdict, is_same_work=earlier.commit == head)
        if verdict.met is False:
            ctx.emit(Notice(ctx.span, f"The goal is not met: {' '.join(verdict.missing)}"))
        replan = verdict.met is False and not self._out_of_plans
        self.orchestrator.note(GoalVerified(head, verdict, replan))
        return Result()

    async def _plan(self, task: Task, ctx: Context) -> Result:
        workspace = self.runtime.workspace
        queue, replayed = workspace.queue, self.runtime.journal.header.replayed

        async def on_plan(planned: Planned, ctx: Context) -> object:
            tasks = planned.tasks
            agreed = tasks if self.orchestrator.state.rounds else await self.confirm(tasks)
            if replayed and not replayed.continues:
                planned = replace(planned, continued=())
            result = Result(stop="blocked", error="The plan was declined.")
            if agreed:
                await self._filled.wait()  # or the tasks would skip those slots, and make more
                result = await self.orchestrator.apply(ctx, planned.edited(agreed))
            if not result.ok:
                self._cut_short = result
                return Finish(None, result.stop, result.error)
            await slot.check_out(queue.head)
            edited = "The user edited your plan. " if agreed != tasks else ""
            return edited + self._summary()

        if self.orchestrator.state.rounds:
            task = Task(self._news(), history=self.runtime.journal.conversation(PLANNER)[1])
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
        state = self.orchestrator.state
        if isinstance(result.output, PlannerAnswered):
            self.orchestrator.note(result.output)
            return Result()
        # With plans left, a resume could add a task: the tasks may be done, but the goal is not.
        if not (result.ok or self._out_of_plans):
            return Result(stop=result.stop, error=f"The planner stopped: {result.error}")
        self.orchestrator.note(
            PlannerAnswered(result.output if result.ok else "", error=result.error or "")
        )
        return Result(error=None if state.tasks else "The planner made no plan.")

    def _news(self) -> str:
        """What a planner is told when it continues from the journal."""
        state = self.orchestrator.state
        if state.verified and state.verified_at > state.changed_at:
            return unmet_goal(state.verified.verdict)
        return f"{self.preface} {self._summary()}"

    @property
    def _out_of_plans(self) -> bool:
        return self.orchestrator.state.rounds > self.runtime.registry.settings.max_replans

    def _summary(self) -> str:
        closing = NO_MORE_PLANS if self._out_of_plans else ""
        gate = self.runtime.workspace.queue.gate
        if self.runtime.journal.header.empty_root and gate.check and not gate.green:
            closing = f"The check `{gate.check}` fails on the branch. {closing}".strip()
        return run_summary(self.orchestrator.state, closing)
