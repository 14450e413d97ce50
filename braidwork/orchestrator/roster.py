"""Who does a task: the workers that a run's settings name, and the models behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from braidwork.agents import providers
from braidwork.agents.agent import Agent
from braidwork.agents.coder import Coder
from braidwork.agents.permissions import Permissions
from braidwork.agents.prices import ensure_priced
from braidwork.core.context import Context, Tree
from braidwork.core.errors import UserError
from braidwork.core.model import Model
from braidwork.core.text import clip
from braidwork.core.tool import Tool
from braidwork.core.worker import Result, Task
from braidwork.core.wrapper import Wrapper
from braidwork.orchestrator.documents import nearest
from braidwork.orchestrator.plan import PlanTask
from braidwork.orchestrator.settings import DEFAULT_MODEL, DEFAULT_WORKER, NamedWorker, Settings
from braidwork.patterns.as_tool import as_tool
from braidwork.patterns.handoff import handoff

TOOL_NAMES = ("read", "write", "edit", "search", "bash", "give_up", "read_more")
DESCRIPTION_TOKENS = 300


@dataclass(frozen=True)
class Roster:
    settings: Settings
    stand_in: Model | None = None
    """Takes the place of every model, as in the demo."""

    @property
    def workers(self) -> dict[str, NamedWorker]:
        general = NamedWorker(description="A software engineer, for any task.")
        return {DEFAULT_WORKER: general, **self.settings.workers}

    @property
    def planner_model(self) -> str:
        return self.settings.planner_model or self.settings.model or DEFAULT_MODEL

    def model_for(self, task: PlanTask, worker: str | None = None) -> str:
        named = self.workers[worker or task.worker or self.settings.worker]
        return task.model or named.model or self.settings.model or DEFAULT_MODEL

    def agent(self, name: str, model: str, **options: Any) -> Agent:
        options = {"max_turns": self.settings.max_turns, **options}
        price = self.settings.prices.get(model)
        return Agent(name, model=self.stand_in or model, price=price, **options)

    def coder(self, task: PlanTask, name: str | None = None, *wrappers: Wrapper) -> "_Coder":
        """The task's own worker, or the one named if there is such."""
        own = task.worker or self.settings.worker
        return _Coder(name if name and name in self.workers else own, self, task, wrappers)

    def ensure_known(self, tasks: Iterable[PlanTask], source: str) -> None:
        wanted = [("the `worker` setting", self.settings.worker)]
        wanted += [(f"{source}: task {task.id!r}", task.worker) for task in tasks if task.worker]
        for place, name in wanted:
            if name not in self.workers:
                hint = nearest(name, self.workers, "workers")
                raise UserError(f"{place}: there is no worker named {name!r}.", hint=hint)

    async def ensure_usable(self, models: Iterable[str]) -> None:
        """Find a missing key or price now, and not when the run is under way."""
        async with Tree() as tree:
            for model in () if self.stand_in else dict.fromkeys(models):
                providers.connect(model, tree)
                if self.settings.max_budget_usd:
                    ensure_priced(model, self.settings.prices.get(model))


@dataclass(frozen=True)
class _Coder:
    """Built when it runs, because coders can hand off to one another in a circle."""

    name: str
    roster: Roster
    spec: PlanTask
    wrappers: tuple[Wrapper, ...] = ()

    @property
    def description(self) -> str:
        return clip(self.roster.workers[self.name].description, DESCRIPTION_TOKENS)

    async def run(self, task: Task, ctx: Context) -> Result:
        roster, settings = self.roster, self.roster.settings
        named = roster.workers[self.name]
        own = Permissions(named.allow, named.ask, named.deny)
        wrappers = self.wrappers if own in self.wrappers else (*self.wrappers, own)
        agent = roster.agent(
            self.name,
            roster.model_for(self.spec, self.name),
            instructions=named.instructions,
            max_turns=named.max_turns or settings.max_turns,
            tools=self._colleagues(wrappers)
            if named.tools is None or "delegate" in named.tools
            else [],
            wrappers=wrappers,
        )
        checks = filter(None, [settings.quick_check or settings.check, self.spec.check])
        coder = Coder(agent, "\n".join(checks), self.spec.read_only, named.tools)
        return await coder.run(task, ctx)

    def _colleagues(self, wrappers: Sequence[Wrapper]) -> list[Tool]:
        """The other workers. Its rules go with the work, or asking another would get round them."""
        rules = tuple(wrapper for wrapper in wrappers if isinstance(wrapper, Permissions))
        tools = []
        for name in {DEFAULT_WORKER, *self.roster.settings.workers} - {self.name}:
            other = self.roster.coder(self.spec, name, *rules)
            tools.append(handoff(other))
            if name != DEFAULT_WORKER:  # it shares the worktree, so it runs alone
                tool = as_tool(other, name=f"ask_{name}" if name in TOOL_NAMES else None)
                tools.append(replace(tool, writes=True))
        return sorted(tools, key=lambda tool: tool.name)
