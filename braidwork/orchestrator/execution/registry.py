"""Who does a task: the workers that a run's settings name, and the models behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from braidwork.agents import providers
from braidwork.agents.agent import Agent
from braidwork.agents.external import VENDORS
from braidwork.agents.external.worker import ExternalAgent
from braidwork.agents.permissions import Permissions
from braidwork.agents.prices import ensure_priced
from braidwork.core.context import RunScope
from braidwork.core.errors import UserError
from braidwork.core.model import Model
from braidwork.orchestrator.config.loader import brief, nearest
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import (
    DEFAULT_MODEL,
    DEFAULT_WORKER,
    NamedWorker,
    Settings,
)
from braidwork.orchestrator.execution.external_agents import external_agent, inherit_program

ANY_TASK = PlanTask(id="any", prompt="Any.")


@dataclass(frozen=True)
class WorkerRegistry:
    settings: Settings
    model_override: Model | None = None
    """Takes the place of every model, as in the demo."""

    @cached_property
    def workers(self) -> dict[str, NamedWorker]:
        general = NamedWorker(description="A software engineer, for any task.")
        workers = {DEFAULT_WORKER: general, **self.settings.workers}
        for vendor in VENDORS:  # a table with a vendor's name holds that agent's settings
            named = workers.get(vendor, general)
            workers[vendor] = (
                named if named.is_external else named.model_copy(update={"agent": vendor})
            )
        host = workers.get(self.settings.worker, general)
        for name, named in workers.items() if host.is_external else ():
            # Our coder would bill a key. Only a table's own model, or its name, asks for that.
            ours = not named.file and (named.model or name == DEFAULT_WORKER)
            if not (named.is_external or ours):
                workers[name] = inherit_program(host, named, self.settings)
        return workers

    @property
    def colleagues(self) -> set[str]:
        """Those that our coder may call, or hand off to."""
        return {DEFAULT_WORKER, *self.settings.workers} - self.unsupported.keys()

    @cached_property
    def unsupported(self) -> dict[str, str]:
        """Workers that the run's agent cannot be, each with the limits that it would not keep."""
        played = (
            agent
            for name, written in self.settings.workers.items()
            if not (written.is_external or name in VENDORS)
            if (agent := self.external(ANY_TASK, name))
        )
        return {agent.name: limits for agent in played if (limits := agent.unenforceable)}

    @property
    def offered(self) -> dict[str, NamedWorker]:
        """Those that a planner may choose. Any other would bill an account that nobody named."""
        workers = self.workers
        names = [DEFAULT_WORKER, self.settings.worker, *self.settings.workers]
        if not (self._has_coder or workers[DEFAULT_WORKER].is_external):
            names = [name for name in names if name != DEFAULT_WORKER]
        return {name: workers[name] for name in names if name not in self.unsupported}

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
        return external_agent(
            name, workers[name], settings, model=settings.planner_model, read_only=True
        )

    def external(
        self, task: PlanTask, name: str | None = None, callers: Sequence[Permissions] = ()
    ) -> ExternalAgent | None:
        """The task's worker, or the one named, if that is another program."""
        settings, name = self.settings, name or task.worker or self.settings.worker
        if not (named := self.workers[name]).is_external:
            return None
        own = name == (task.worker or settings.worker)
        return external_agent(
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
        return Agent(name, model=self.model_override or model, price=price, **options)

    def ensure_known(self, tasks: Iterable[PlanTask], source: str) -> None:
        wanted = [("the `worker` setting", self.settings.worker)]
        wanted += [(f"{source}: task {task.id!r}", task.worker) for task in tasks if task.worker]
        if planner := self.settings.planner:
            wanted.append(("the `planner` setting", planner))
        for place, name in wanted:
            if name not in self.workers:
                hint = nearest(name, self.workers, "workers")
                cause = f"{place}: there is no worker named {brief(repr(name))}."
                raise UserError(cause, hint=hint)

    def required_backends(
        self, tasks: Iterable[PlanTask], *, planning: bool
    ) -> list[str | ExternalAgent]:
        """The models and the other agents that these tasks, and any planner, may call on."""
        tasks = [*tasks, *[ANY_TASK] * planning]
        for name in self.offered if planning and not self._has_coder else ():
            # A teammate's program is no reason not to start. A plan that names it is sent back.
            if not ((agent := self.external(ANY_TASK, name)) and agent.missing):
                tasks.append(ANY_TASK.model_copy(update={"worker": name}))
        kinds = {(task.worker, task.model): task for task in tasks}.values()
        cast = [self.external(task) or self.model_for(task) for task in kinds]
        if any(isinstance(one, str) for one in cast):  # our own coder may hand off to these
            names = sorted(self.colleagues)
            others = (self.external(ANY_TASK, name) or self.workers[name].model for name in names)
            cast += filter(None, [self.settings.model, *others])
        return [self.planner or self.planner_model, *cast] if planning else cast

    def ensure_consistent(self, cast: Sequence[str | ExternalAgent]) -> None:
        """Raises UserError for what no key or installed program would put right."""
        limited = bool(self.settings.max_budget_usd)
        for one in cast:
            if isinstance(one, ExternalAgent):
                one.ensure_consistent(dollar_limit=limited)
                if one.adapter in VENDORS.values() and not self.settings.sandbox_network:
                    cause = f"{one.name} runs in the sandbox, and needs the network for its model."
                    raise UserError(cause, hint="Set sandbox_network to true.")
            elif limited and not self.model_override:
                ensure_priced(one, self.settings.prices.get(one))

    async def ensure_usable(self, cast: Sequence[str | ExternalAgent]) -> None:
        """Find a missing key, price or program now, and not when the run is under way."""
        models = [one for one in cast if isinstance(one, str)]
        for agent in (one for one in cast if isinstance(one, ExternalAgent)):
            agent.ensure_usable(dollar_limit=bool(self.settings.max_budget_usd))
        self.ensure_consistent(cast)
        async with RunScope() as tree:
            for model in () if self.model_override else dict.fromkeys(models):
                await providers.connect(model, tree)
