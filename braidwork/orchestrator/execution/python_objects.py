"""Workers and models that a program gives to a run. Only their names can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from braidwork.agents.agent import Agent
from braidwork.agents.coder import Coder
from braidwork.agents.external.public import External
from braidwork.core.errors import UserError
from braidwork.core.worker import Worker, require_worker
from braidwork.orchestrator.config.loader import validate
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.storage.header import Header


@dataclass(frozen=True)
class Missing:
    """Takes the place of an object that the run was created with, and this process lacks."""

    name: str
    is_worker: bool

    @property
    def error(self) -> UserError:
        what, argument = f"its `{self.name}`", f"{self.name}=..."
        if self.is_worker:
            what, argument = f"the worker {self.name!r}", f"workers={{{self.name!r}: ...}}"
        return UserError(
            f"This run needs {what}, which was given to it as a Python object.",
            hint=f"Resume it from Python, with `Run.open(repo, run, {argument})`.",
        )


@dataclass(frozen=True)
class PythonObjects:
    workers: Mapping[str, Worker | Missing] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """A `Model`, or for `planner` and `verifier` an `Agent`; or `Missing`."""

    def __bool__(self) -> bool:
        return bool(self.workers or self.settings)

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        """As the fields of a `Header`."""
        return {"python_workers": tuple(self.workers), "python_settings": tuple(self.settings)}

    def resuming(self, header: Header, changes: Settings) -> "PythonObjects":
        """These, and `Missing` for each stored name that neither they nor `changes` replace."""
        workers = (name for name in header.python_workers if name not in changes.workers)
        settings = (name for name in header.python_settings if name not in changes.given())
        return PythonObjects(
            {**{name: Missing(name, True) for name in workers}, **self.workers},
            {**{name: Missing(name, False) for name in settings}, **self.settings},
        )


def agent_of(worker: object) -> Agent | None:
    agent = worker.agent if isinstance(worker, Coder) else worker
    return agent if isinstance(agent, Agent) else None


def split_arguments(arguments: Mapping[str, Any], source: str) -> tuple[Settings, PythonObjects]:
    """Sort a Python caller's keyword arguments into settings and objects."""
    plain = {name: value for name, value in arguments.items() if value is not None}
    named = plain.pop("workers", {})
    if not isinstance(named, Mapping):
        raise TypeError("`workers` maps names to workers, as in {'mine': worker}.")
    named = dict(named)
    if not isinstance(worker := plain.get("worker", ""), str):
        require_worker(worker)
        named[worker.name], plain["worker"] = worker, worker.name
    for role in ("planner", "verifier"):
        if isinstance(agent := plain.get(role), External):
            name = agent.name if named.get(agent.name, agent) == agent else role
            named[name], plain[role] = agent, name
        elif not (isinstance(agent, str | Agent | None) or hasattr(agent, "respond")):
            raise TypeError(f"`{role}` must be an Agent, an External, a model, or a name.")
    planner = plain.get("planner")
    if hasattr(planner, "respond") or (isinstance(planner, str) and ":" in planner):
        plain["planner_model"] = plain.pop("planner")
    # A program that brings its own model may have no key for our default one.
    if (agent := agent_of(worker)) and not plain.keys() & {"model", "planner", "planner_model"}:
        plain["planner_model"] = agent.model

    tables, workers = {}, {}
    for name, one in named.items():
        if isinstance(one, Mapping | External):
            tables[name] = one.as_table() if isinstance(one, External) else one
        else:
            require_worker(one)
            workers[name] = one
    objects = {
        name: plain.pop(name)
        for name in ("model", "planner_model", "planner", "verifier")
        if hasattr(plain.get(name), "respond") or isinstance(plain.get(name), Agent)
    }
    if any(isinstance(one, Agent) for name, one in objects.items() if "model" in name):
        raise TypeError("An Agent is not a model. Pass it as `planner`, or in `workers`.")
    settings = validate(Settings, plain | {"workers": tables or None}, source)
    return settings, PythonObjects(workers, objects)
