"""A task's worker: our coder with its colleagues and rules, another agent, or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from braidwork.agents.coder import Coder
from braidwork.agents.permissions import Permissions
from braidwork.core.context import Context
from braidwork.core.text import clip
from braidwork.core.tool import Tool
from braidwork.core.worker import Result, Task, Worker
from braidwork.core.wrapper import Wrapper
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.execution.delegation import delegation_tools
from braidwork.orchestrator.execution.python_objects import Missing
from braidwork.orchestrator.execution.registry import WorkerRegistry

DESCRIPTION_TOKENS = 300


def task_worker(
    registry: WorkerRegistry, task: PlanTask, speaker: str | None = None, *wrappers: Wrapper
) -> "TaskWorker":
    """The task's worker, or the colleague to whom that worker had handed the task off.

    Any other `speaker` is from before `resume --worker`, so the user has replaced it.
    """
    own = task.worker or registry.settings.worker
    colleagues = registry.colleagues if registry.is_our_coder(own) else ()
    name = speaker if speaker and speaker in colleagues else own
    return TaskWorker(name, registry, task, wrappers)


@dataclass(frozen=True)
class TaskWorker:
    """The agent is built only when it runs, as coders can hand off to one another in a circle."""

    name: str
    registry: WorkerRegistry
    spec: PlanTask
    wrappers: tuple[Wrapper, ...] = ()

    @property
    def description(self) -> str:
        return clip(self.registry.workers[self.name].description, DESCRIPTION_TOKENS)

    async def run(self, task: Task, ctx: Context) -> Result:
        registry, settings = self.registry, self.registry.settings
        check = settings.quick_check or settings.check
        if mine := registry.objects.workers.get(self.name):
            return await self._told_of_checks(mine, check).run(task, ctx)
        callers = [wrapper for wrapper in self.wrappers if isinstance(wrapper, Permissions)]
        if external := registry.external(self.spec, self.name, callers):
            if registry.model_override:  # it would call its own model, and that is paid for
                return Result(stop="failed", error=f"A replay does not start {self.name}.")
            return await external.run(task, ctx)
        named = registry.workers[self.name]
        own = Permissions(named.allow, named.ask, named.deny)
        wrappers = self.wrappers if own in self.wrappers else (*self.wrappers, own)
        may_delegate = named.tools is None or "delegate" in named.tools
        agent = registry.agent(
            self.name,
            registry.model_for(self.spec, self.name),
            instructions=named.instructions,
            max_turns=named.max_turns or settings.max_turns,
            tools=self._colleagues(wrappers) if may_delegate else [],
            wrappers=wrappers,
            **settings.model_options(self.spec, named),
        )
        coder = Coder(agent, check, self.spec.read_only, named.tools, task_check=self.spec.check)
        return await coder.run(task, ctx)

    def _told_of_checks(self, worker: Worker | Missing, check: str | None) -> Worker:
        if isinstance(worker, Missing):
            raise worker.error
        if not isinstance(worker, Coder):
            return worker
        return replace(
            worker,
            check=worker.check or check,
            read_only=worker.read_only or self.spec.read_only,
            task_check=self.spec.check,
        )

    def _colleagues(self, wrappers: Sequence[Wrapper]) -> list[Tool]:
        """Tools that call the other workers. They inherit its rules, so it cannot bypass them."""
        rules = tuple(wrapper for wrapper in wrappers if isinstance(wrapper, Permissions))
        names = sorted(self.registry.colleagues - {self.name})
        others = [TaskWorker(name, self.registry, self.spec, rules) for name in names]
        return delegation_tools(others)
