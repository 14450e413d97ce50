"""Who does a task: the workers that a run's settings name, and the models behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from braidwork.agents import providers
from braidwork.agents.agent import Agent
from braidwork.agents.coder import Coder
from braidwork.agents.external import VENDORS
from braidwork.agents.external.worker import ExternalAgent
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
from braidwork.orchestrator.outsiders import outsider
from braidwork.orchestrator.plan import PlanTask
from braidwork.orchestrator.settings import DEFAULT_MODEL, DEFAULT_WORKER, NamedWorker, Settings
from braidwork.patterns.as_tool import as_tool
from braidwork.patterns.handoff import handoff

TOOL_NAMES = ("read", "write", "edit", "search", "bash", "give_up", "read_more")
DESCRIPTION_TOKENS = 300
ANY_TASK = PlanTask(id="any", prompt="Any.")


@dataclass(frozen=True)
class Roster:
    settings: Settings
    stand_in: Model | None = None
    """Takes the place of every model, as in the demo."""

    @property
    def workers(self) -> dict[str, NamedWorker]:
        general = NamedWorker(description="A software engineer, for any task.")
        workers = {DEFAULT_WORKER: general, **self.settings.workers}
        for vendor in VENDORS:  # a table with a vendor's name holds that agent's settings
            named = workers.get(vendor, general)
            own = named.is_external or named.tools is not None
            workers[vendor] = named if own else named.model_copy(update={"agent": vendor})
        return workers

    @property
    def offered(self) -> dict[str, NamedWorker]:
        """Those that a planner may choose. Any other would bill an account that nobody named."""
        settings, workers = self.settings, self.workers
        names = [settings.worker, *settings.workers]
        return {name: workers[name] for name in [DEFAULT_WORKER] * self._has_coder + names}

    @property
    def _has_coder(self) -> bool:
        return not self.workers[self.settings.worker].is_external

    @property
    def repairs_anything(self) -> bool:
        """Whether someone was named who can mend the work of a command or a branch."""
        return bool(self.settings.model) or not self._has_coder

    @property
    def planner(self) -> ExternalAgent | None:
        """None for our own. Someone who works with a vendor's agent may have no key for that."""
        settings, workers = self.settings, self.workers
        implied = workers[settings.worker].agent and not settings.planner_model
        name = settings.planner or (settings.worker if implied else DEFAULT_WORKER)
        if not workers[name].is_external:
            return None
        return outsider(name, workers[name], settings, model=settings.planner_model, read_only=True)

    def external(
        self, task: PlanTask, name: str | None = None, callers: Sequence[Permissions] = ()
    ) -> ExternalAgent | None:
        """The task's worker, or the one named, if that is another program."""
        settings, name = self.settings, name or task.worker or self.settings.worker
        if not (named := self.workers[name]).is_external:
            return None
        own = name == (task.worker or settings.worker)
        return outsider(
            name,
            named,
            settings,
            model=task.model if own else None,
            checks=self.checks_for(task),
            read_only=task.read_only,
            callers=callers,
        )

    def checks_for(self, task: PlanTask) -> list[str]:
        return list(filter(None, [self.settings.quick_check or self.settings.check, task.check]))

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
        if planner := self.settings.planner:
            wanted.append(("the `planner` setting", planner))
        for place, name in wanted:
            if name not in self.workers:
                hint = nearest(name, self.workers, "workers")
                raise UserError(f"{place}: there is no worker named {name!r}.", hint=hint)

    def cast(self, tasks: Iterable[PlanTask], *, planning: bool) -> list[str | ExternalAgent]:
        """The models and the other agents that these tasks, and any planner, may call on."""
        tasks = [*tasks, *[ANY_TASK] * planning]
        kinds = {(task.worker, task.model): task for task in tasks}.values()
        cast = [self.external(task) or self.model_for(task) for task in kinds]
        if any(isinstance(one, str) for one in cast):  # our own coder may hand off to these
            named = self.settings.workers
            others = (self.external(ANY_TASK, name) or named[name].model for name in named)
            cast += filter(None, [self.settings.model, *others])
        return [self.planner or self.planner_model, *cast] if planning else cast

    async def ensure_usable(self, cast: Sequence[str | ExternalAgent]) -> None:
        """Find a missing key, price or program now, and not when the run is under way."""
        models = [one for one in cast if isinstance(one, str)]
        for agent in (one for one in cast if isinstance(one, ExternalAgent)):
            agent.ensure_usable(dollar_limit=bool(self.settings.max_budget_usd))
            if agent.adapter in VENDORS.values() and not self.settings.sandbox_network:
                cause = f"{agent.name} runs in the sandbox, and needs the network for its model."
                raise UserError(cause, hint="Set sandbox_network to true.")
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
        callers = [wrapper for wrapper in self.wrappers if isinstance(wrapper, Permissions)]
        if external := roster.external(self.spec, self.name, callers):
            if roster.stand_in:  # it would call its own model, and that is paid for
                return Result(stop="failed", error=f"A replay does not start {self.name}.")
            return await external.run(task, ctx)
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
        checks = roster.checks_for(self.spec)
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
