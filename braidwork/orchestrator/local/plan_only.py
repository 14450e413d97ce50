"""Planning alone: the planner's first valid plan is handed back, and nothing is run."""

from dataclasses import dataclass

from braidwork.core.context import Context, RunScope
from braidwork.core.tool import Finish
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.execution.otel import exporting
from braidwork.orchestrator.planning.planner import Planner
from braidwork.orchestrator.preflight import Launch
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.scheduling.state import State
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision


async def plan_only(launch: Launch, observer: Observer) -> Result:
    """Run the planner, and store no run. If it ends `done`, its output is the tasks."""
    header = launch.header
    async with (
        exporting(header.settings, observer.on_event) as listener,
        RunScope(on_event=listener) as tree,
    ):
        return await tree.root().delegate(
            _Drafter(launch, observer),
            header.goal,
            budget=header.settings.budget,
            scope=observer.interrupt,
        )


@dataclass(frozen=True)
class _Drafter:
    launch: Launch
    observer: Observer
    name: str = "plan"

    async def run(self, task: Task, ctx: Context) -> Result:
        async def on_plan(planned: Planned, ctx: Context) -> Finish:
            return Finish(planned.tasks)

        repo, header = self.launch.repo, self.launch.header
        pool = Pool(repo, await Provision.read(repo, None), "plan", self.launch.sandbox)
        async with pool.lease(header.base, role="bare") as slot:
            registry, interview = self.launch.registry, self.observer.interview
            planner = Planner(registry, slot, lambda: header.base, State, on_plan, interview)
            result = await ctx.delegate(await planner.agent(), task, workspace=slot)
        if result.ok and isinstance(result.output, str):
            error = f"The planner made no plan. It said: {result.output}"
            return Result(stop="failed", error=error)
        return result
