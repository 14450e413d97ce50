"""Who does a task: the workers that a run's settings name, and the models behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

from braidwork.agents import providers
from braidwork.agents.agent import Agent
from braidwork.agents.external import VENDORS
from braidwork.agents.external.worker import ExternalAgent
from braidwork.agents.offer import ahead_of, between
from braidwork.agents.permissions import Permissions
from braidwork.agents.prices import ensure_priced
from braidwork.core.context import RunScope
from braidwork.core.errors import UserError
from braidwork.core.model import Model
from braidwork.core.tool import Tool
from braidwork.orchestrator.config.loader import brief, nearest
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import (
    DEFAULT_MODEL,
    DEFAULT_WORKER,
    NamedWorker,
    Settings,
)
from braidwork.orchestrator.execution.external_agents import external_agent, inherit_program
from braidwork.orchestrator.execution.python_objects import Missing, PythonObjects, agent_of

ANY_TASK = PlanTask(id="any", prompt="Any.")
Requirement = str | Model | ExternalAgent | Missing
"""Something that a run may call on. A string names a model."""


@dataclass
class WorkerRegistry:
    settings: Settings
    """Its check and setup can change during a run that started with no commits."""
    objects: PythonObjects = field(default_factory=PythonObjects)
    model_override: Model | None = None
    """Takes the place of every model, in a replay."""
    linters: Sequence[str] = ()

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
        inherits = host.is_external and self.settings.worker not in self.objects.workers
        for name, named in workers.items():
            # Our coder bills an API key, so it is used only if a table names a model, or it.
            ours = not named.file and (named.model or name == DEFAULT_WORKER)
            if inherits and not (named.is_external or ours):
                workers[name] = inherit_program(host, named, self.settings)
        for name, worker in self.objects.workers.items():
            workers[name] = NamedWorker(description=getattr(worker, "description", ""))
        return workers

    @property
    def colleagues(self) -> set[str]:
        """The workers that our coder may call, or hand off to."""
        return {DEFAULT_WORKER, *self.settings.workers} - {*self.unsupported, *self.objects.workers}

    @cached_property
    def unsupported(self) -> dict[str, str]:
        """The workers whose restrictions the run's agent cannot enforce, each with those."""
        played = (
            agent
            for name, written in self.settings.workers.items()
            if not (written.is_external or name in VENDORS)
            if (agent := self.external(ANY_TASK, name))
        )
        return {agent.name: limits for agent in played if (limits := agent.unenforceable)}

    @property
    def offered(self) -> dict[str, NamedWorker]:
        """The workers that a planner may choose. Others would bill an account that nobody named."""
        workers = self.workers
        names = [DEFAULT_WORKER, self.settings.worker, *self.settings.workers]
        if not (self._has_coder or workers[DEFAULT_WORKER].is_external):
            names = [name for name in names if name != DEFAULT_WORKER]
        names += self.objects.workers
        return {name: workers[name] for name in names if name not in self.unsupported}

    @property
    def _has_coder(self) -> bool:
        return self.is_our_coder(self.settings.worker)

    def is_our_coder(self, name: str) -> bool:
        return not (self.workers[name].is_external or name in self.objects.workers)

    @property
    def repairs_anything(self) -> bool:
        """Whether someone was named who can repair the work of a command or a branch."""
        return bool(self._default_model) or not self._has_coder

    @property
    def planner(self) -> ExternalAgent | None:
        """The external agent that plans, if any. One that codes also plans, to need no API key."""
        settings, workers = self.settings, self.workers
        implied = workers[settings.worker].agent and not settings.planner_model
        if self.objects.settings.keys() & {"planner", "planner_model"}:
            return None
        name = settings.planner or (settings.worker if implied else DEFAULT_WORKER)
        if not workers[name].is_external:
            return None
        return external_agent(
            name, workers[name], settings, model=settings.planner_model, read_only=True
        )

    @property
    def verifier(self) -> Requirement:
        """The external agent or the model that verifies: by default, whoever plans."""
        settings, name = self.settings, self.settings.verifier
        if given := self.objects.settings.get("verifier"):
            return given.model if isinstance(given, Agent) else cast(Requirement, given)
        if name and ":" in name:
            return name
        if own := self.objects.workers.get(name or ""):
            return own if isinstance(own, Missing) else cast(Agent, agent_of(own)).model
        if name and not self.workers[name].is_external:
            return self.model_for(ANY_TASK, name)
        if not (chosen := name or (self.planner and self.planner.name)):
            return self.planner_model
        # It is not read-only, since it must run things. Its worktree is thrown away.
        model, checks = None if name else settings.planner_model, self._checks(ANY_TASK)
        return external_agent(chosen, self.workers[chosen], settings, model=model, checks=checks)

    def _checks(self, task: PlanTask) -> list[str]:
        return list(filter(None, [self.settings.quick_check or self.settings.check, task.check]))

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
            effort=task.effort,
            checks=self._checks(task),
            linters=self.linters,
            read_only=task.read_only,
            callers=callers,
        )

    @property
    def _default_model(self) -> str | Model | Missing | None:
        return self.objects.settings.get("model") or self.settings.model

    @property
    def planner_model(self) -> str | Model | Missing:
        objects = self.objects.settings
        if agent := objects.get("planner"):
            return agent if isinstance(agent, Missing) else cast(Agent, agent).model
        given = objects.get("planner_model") or self.settings.planner_model
        return given or self._default_model or DEFAULT_MODEL

    def model_for(self, task: PlanTask, worker: str | None = None) -> str | Model | Missing:
        named = self.workers[worker or task.worker or self.settings.worker]
        return task.model or named.model or self._default_model or DEFAULT_MODEL

    def agent(self, name: str, model: str | Model | Missing, **options: Any) -> Agent:
        if isinstance(model, Missing):
            raise model.error
        options = {"max_turns": self.settings.max_turns, **self.settings.model_options(), **options}
        price = self.settings.prices.get(model if isinstance(model, str) else model.name)
        return Agent(name, model=self.model_override or model, price=price, **options)

    def planning_agent(self, instructions: str, tools: Sequence[Tool]) -> Agent:
        """Our planner, or the user's own agent with our instructions and tools added."""
        if isinstance(own := self.objects.settings.get("planner"), Agent):
            told, offered = between(instructions, own.instructions), ahead_of(tools, own.tools)
            return replace(own, name="planner", output_type=None, instructions=told, tools=offered)
        return self.agent("planner", self.planner_model, instructions=instructions, tools=tools)

    def ensure_known(self, tasks: Iterable[PlanTask], source: str) -> None:
        wanted = [("the `worker` setting", self.settings.worker)]
        wanted += [(f"{source}: task {task.id!r}", task.worker) for task in tasks if task.worker]
        if planner := self.settings.planner:
            wanted.append(("the `planner` setting", planner))
        if (verifier := self.settings.verifier) and ":" not in verifier:
            wanted.append(("the `verifier` setting", verifier))
            own = self.objects.workers.get(verifier)
            if own and not (isinstance(own, Missing) or agent_of(own)):
                cause = f"The worker {verifier!r} cannot be given a verifier's tools."
                raise UserError(cause, hint="Name an Agent, an External or a model.")
        for place, name in wanted:
            if name not in self.workers:
                hint = nearest(name, self.workers, "workers")
                cause = f"{place}: there is no worker named {brief(repr(name))}."
                raise UserError(cause, hint=hint)

    def requirements(
        self, tasks: Iterable[PlanTask], *, planning: bool, verifying: bool = False
    ) -> list[Requirement]:
        """The models and other agents that these tasks, any planner and any verifier may use."""
        tasks = [*tasks, ANY_TASK] if planning else list(tasks)
        if planning:
            tasks += (ANY_TASK.model_copy(update={"worker": name}) for name in self._plannable)
        needed: list[Requirement] = [self.planner or self.planner_model] if planning else []
        if verifying:
            needed.append(self.verifier)
        uses_our_coder = False
        for task in {(task.worker, task.model): task for task in tasks}.values():
            name = task.worker or self.settings.worker
            if isinstance(own := self.objects.workers.get(name), Missing):
                needed.append(own)
            elif own is None:
                needed.append(self.external(task) or self.model_for(task))
            uses_our_coder |= self.is_our_coder(name)
        if uses_our_coder:  # which may hand off to these
            names = sorted(self.colleagues)
            others = (self.external(ANY_TASK, name) or self.workers[name].model for name in names)
            needed += filter(None, [self._default_model, *others])
        return needed

    @property
    def _plannable(self) -> list[str]:
        """The workers that a plan may name, and that our coder's own requirements do not cover."""
        if self._has_coder:
            return list(self.objects.workers)
        # A teammate's program is no reason not to start. A plan that names it is sent back.
        agents = {name: self.external(ANY_TASK, name) for name in self.offered}
        return [name for name, agent in agents.items() if not (agent and agent.missing)]

    def ensure_consistent(self, needed: Sequence[Requirement]) -> None:
        """Raises UserError for what no key or installed program would put right."""
        limited = bool(self.settings.max_budget_usd)
        for one in needed:
            if isinstance(one, Missing):
                raise one.error
            if isinstance(one, ExternalAgent):
                one.ensure_consistent(dollar_limit=limited)
                if one.adapter in VENDORS.values() and not self.settings.sandbox_network:
                    cause = f"{one.name} runs in the sandbox, and needs the network for its model."
                    raise UserError(cause, hint="Set sandbox_network to true.")
            elif limited and isinstance(one, str):
                ensure_priced(one, self.settings.prices.get(one))

    async def ensure_usable(self, needed: Sequence[Requirement]) -> None:
        """Find a missing key, price or program now, and not when the run is under way."""
        for agent in (one for one in needed if isinstance(one, ExternalAgent)):
            agent.ensure_usable(dollar_limit=bool(self.settings.max_budget_usd))
        self.ensure_consistent(needed)
        async with RunScope() as scope:
            for model in dict.fromkeys(one for one in needed if isinstance(one, str)):
                await providers.connect(model, scope)
