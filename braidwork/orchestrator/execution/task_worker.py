"""A task's worker at work: our coder with its colleagues and rules, or another agent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from braidwork.agents.coder import Coder
from braidwork.agents.permissions import Permissions
from braidwork.core.context import Context
from braidwork.core.text import clip
from braidwork.core.tool import Tool
from braidwork.core.worker import Result, Task
from braidwork.core.wrapper import Wrapper
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import DEFAULT_WORKER
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.patterns.as_tool import as_tool
from braidwork.patterns.handoff import handoff

TOOL_NAMES = ("read", "write", "edit", "search", "bash", "give_up", "read_more")
DESCRIPTION_TOKENS = 300


def task_worker(
    registry: WorkerRegistry, task: PlanTask, speaker: str | None = None, *wrappers: Wrapper
) -> "TaskWorker":
    """The task's worker, or whoever had it last if that worker could have handed it to them.

    Anyone else had it before `resume --worker`, and is the one that the user wants no more.
    """
    own = task.worker or registry.settings.worker
    colleagues = () if registry.workers[own].is_external else registry.colleagues
    return TaskWorker(
        speaker if speaker and speaker in colleagues else own, registry, task, wrappers
    )


@dataclass(frozen=True)
class TaskWorker:
    """Built when it runs, because coders can hand off to one another in a circle."""

    name: str
    registry: WorkerRegistry
    spec: PlanTask
    wrappers: tuple[Wrapper, ...] = ()

    @property
    def description(self) -> str:
        return clip(self.registry.workers[self.name].description, DESCRIPTION_TOKENS)

    async def run(self, task: Task, ctx: Context) -> Result:
        registry, settings = self.registry, self.registry.settings
        callers = [wrapper for wrapper in self.wrappers if isinstance(wrapper, Permissions)]
        if external := registry.external(self.spec, self.name, callers):
            if registry.model_override:  # it would call its own model, and that is paid for
                return Result(stop="failed", error=f"A replay does not start {self.name}.")
            return await external.run(task, ctx)
        named = registry.workers[self.name]
        own = Permissions(named.allow, named.ask, named.deny)
        wrappers = self.wrappers if own in self.wrappers else (*self.wrappers, own)
        agent = registry.agent(
            self.name,
            registry.model_for(self.spec, self.name),
            instructions=named.instructions,
            max_turns=named.max_turns or settings.max_turns,
            tools=self._colleagues(wrappers)
            if named.tools is None or "delegate" in named.tools
            else [],
            wrappers=wrappers,
        )
        check = settings.quick_check or settings.check
        coder = Coder(agent, check, self.spec.read_only, named.tools, task_check=self.spec.check)
        return await coder.run(task, ctx)

    def _colleagues(self, wrappers: Sequence[Wrapper]) -> list[Tool]:
        """The other workers. Its rules go with the work, or asking another would get round them."""
        rules = tuple(wrapper for wrapper in wrappers if isinstance(wrapper, Permissions))
        tools = []
        for name in self.registry.colleagues - {self.name}:
            other = TaskWorker(name, self.registry, self.spec, rules)
            tools.append(handoff(other))
            if name != DEFAULT_WORKER:  # it shares the worktree, so it runs alone
                tool = as_tool(other, name=f"ask_{name}" if name in TOOL_NAMES else None)
                tools.append(replace(tool, writes=True))
        return sorted(tools, key=lambda tool: tool.name)
