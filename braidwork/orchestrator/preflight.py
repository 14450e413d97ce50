"""Settles a run's settings and plan before it starts. Bad input is refused before anything is made.

The checks that depend on where the work is done are in each backend's `inspect` and `prepare`.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from braidwork.agents.external.worker import ExternalAgent
from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator import starting_point
from braidwork.orchestrator.config import trust
from braidwork.orchestrator.config.claude_settings import unbound_rules
from braidwork.orchestrator.config.plan import (
    Plan,
    PlanTask,
    ensure_sound,
    expand,
    parse_plan,
    read_plan_with_notes,
)
from braidwork.orchestrator.config.runnable import ensure_runnable
from braidwork.orchestrator.config.selection import select
from braidwork.orchestrator.config.settings import FILE_NAME, TABLES, Settings, resolve_settings
from braidwork.orchestrator.execution.external_agents import ensure_in_worktrees
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.execution.registry import ANY_TASK, Requirement, WorkerRegistry
from braidwork.orchestrator.execution.replay import header_of_replay
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Planned
from braidwork.orchestrator.scheduling.policy import is_verified
from braidwork.orchestrator.storage.header import Cluster, Header
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.detect_checks import propose
from braidwork.workspaces.detectors.commit_hooks import hooks_of, propose_fix
from braidwork.workspaces.detectors.linters import linters_of
from braidwork.workspaces.git import readable
from braidwork.workspaces.merge_sources import MergeSource, read_sources
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox

log = logging.getLogger("braidwork")


@dataclass(frozen=True)
class RunRequest:
    """What the user asks for. It has one of `goal`, `plan` and `branches`."""

    goal: str | None = None
    plan: Path | Mapping[str, Any] | None = None
    branches: Mapping[str, Path] | None = None
    """Each name, with the path that it means if it is a worktree. Empty means every worktree."""
    only: Sequence[str] = ()
    base: str | None = None
    temporal: str | None = None
    remote: str | None = None
    settings: Settings = field(default_factory=Settings)
    objects: PythonObjects = field(default_factory=PythonObjects)
    include_uncommitted: bool = False


@dataclass(frozen=True)
class Launch:
    """A run that is about to start or resume."""

    repo: Repository
    header: Header
    tasks: tuple[PlanTask, ...] = ()
    """Those that are yet to be done."""
    objects: PythonObjects = field(default_factory=PythonObjects)
    sources: tuple[MergeSource, ...] = ()
    """For `merge`: the work behind each task."""
    proposed: tuple[str, ...] = ()
    """The settings that nobody gave, and that come from the project's files."""
    warnings: tuple[str, ...] = ()
    plan_notes: tuple[str, ...] = ()
    """Which form the plan's file has, and what in it was passed over."""
    sandbox: Sandbox | None = None
    recorded: Planned | None = None
    """For `replay`: the plan as the run first had it."""
    coding: tuple[PlanTask, ...] | None = None
    """For a resume: those of `tasks` that a coder has to work on, whatever the settings say."""

    @property
    def registry(self) -> WorkerRegistry:
        return WorkerRegistry(self.header.settings, self.objects)

    @property
    def requirements(self) -> list[Requirement]:
        """The models and the other agents that the run may call on."""
        header, registry = self.header, self.registry
        coding = self.coding
        if coding is None:
            coding = tuple(task for task in self.tasks if task.prompt and not self.sources)
        if header.settings.max_repairs and registry.repairs_anything:
            coding = self.tasks
        planning = header.kind == "goal" and header.answer is None
        return registry.requirements(coding, planning=planning, verifying=self.verifies)

    @property
    def verifies(self) -> bool:
        """Whether a verifier will be needed, for the goal or for a task."""
        header, verify = self.header, self.header.settings.verify
        if header.kind == "goal" and (header.answer is None or self.tasks):
            return verify != "off"
        return any(
            is_verified(task, verify)
            for task in self.tasks
            if header.kind != "merge" or task.done_when
        )

    @property
    def planned(self) -> Planned | None:
        if self.sources:
            return plan_of_sources(self.sources)
        return Planned(self.tasks) if self.tasks else self.recorded

    @property
    def plan(self) -> Plan:
        settings = self.header.settings.given()
        if self.header.kind == "goal":  # the repository has these, and a copy would go stale
            settings = {name: value for name, value in settings.items() if name not in TABLES}
        if settings.get("sandbox") == "off":  # a plan gets passed on, and that choice must not be
            del settings["sandbox"]
        settings.pop("otel", None)  # nor must these
        settings.pop("notify", None)
        return Plan(goal=self.header.goal or None, tasks=self.tasks, **settings)

    def with_settings(self, settings: Settings) -> "Launch":
        changed = self.header.settings.under(settings)
        return replace(self, header=self.header.model_copy(update={"settings": changed}))

    def with_warning(self, warning: str) -> "Launch":
        return replace(self, warnings=(*self.warnings, warning))


class Consent:
    """The questions that come before a run is made. These answers suit a program."""

    async def choose_agent(self, installed: Sequence[ExternalAgent]) -> str | None:
        """There is no API key: name the installed agent that is to plan and work, if any."""
        return None

    async def confirm_commands(self, commands: Mapping[str, object]) -> bool:
        """Raise to refuse what the repository's settings execute. True trusts it from now on."""
        log.warning("This repository's %s has braidwork execute: %s", FILE_NAME, commands)
        return False

    async def ensure_trusted(self, repo: Repository, settings: Settings) -> None:
        """Ask about those of these commands that the repository gave, unless they are trusted."""
        commands = trust.unconfirmed(repo, settings)
        if commands and await self.confirm_commands(commands):
            trust.confirm(repo, commands)

    async def confirm_start(self, launch: Launch) -> None:
        """Raise to refuse the run."""
        for warning in launch.warnings:
            log.warning(warning)


async def for_request(
    repo: Repository, request: RunRequest, cluster: Cluster | None, defaults: Settings
) -> Launch:
    if request.goal is not None and not request.goal.strip():
        raise UserError("The goal is empty.", hint="Say in a sentence or two what you want done.")
    plan, source = None, "The plan"
    notes: tuple[str, ...] = ()
    if isinstance(request.plan, Path):
        (plan, notes), source = read_plan_with_notes(request.plan), str(request.plan)
    elif request.plan is not None:
        plan = parse_plan(dict(request.plan), source)
    settings = defaults.under(
        resolve_settings(repo.root, request.settings, plan, folder=repo.folder)
    )
    goal = request.goal or (plan and plan.goal) or ""
    ensure_runnable(Plan(goal=goal, tasks=(), **settings.given()), "The settings")
    kind = "plan" if plan else "goal" if goal else "merge"
    values = {"kind": kind, "goal": goal, "settings": settings, "cluster": cluster}
    start = await starting_point.choose(repo, request.base, uncommitted=request.include_uncommitted)
    if "empty_root" in start:  # no check can be expected to pass before there is a project
        values["settings"] = Settings(allow_red_base=True).under(settings)
    header = Header.model_validate(values | start | request.objects.names)
    launch = Launch(repo, header, objects=request.objects, plan_notes=notes)

    if request.branches is not None:
        await repo.require_commit(request.base or "HEAD")
        launch = await _with_sources(launch, request.branches)
    elif note := await starting_point.note_on_uncommitted(repo, header):
        launch = launch.with_warning(note)
    if plan:
        tasks = await expanded_tasks(launch, plan, source)
        launch = replace(launch, tasks=select(request.only, plan, tasks))
    else:
        launch.registry.ensure_known((), source)
        launch = await _with_proposals(launch)
    launch = await _with_project_rules(launch)
    for glob in settings.protect:
        if not await repo.files(header.base, glob):
            launch = launch.with_warning(
                f"`protect` has {glob}, which matches no committed file. Write it from the "
                "repository's root; ** matches any folders."
            )
    await _ensure_programs_are_committed(launch)
    return launch


async def for_replay(run: StoredRun, ignore: Sequence[str]) -> Launch:
    if names := run.journal.header.python_workers:
        cause = f"Run {run.id} had Python objects for workers, which are not here: {few(names)}."
        raise UserError(cause, hint="`braidwork trace --content` shows what was said.")
    header, planned = header_of_replay(run, ignore)
    await run.repo.require_commit(header.base)
    return Launch(run.repo, header, recorded=planned)


def plan_of_sources(sources: Sequence[MergeSource]) -> Planned:
    """A task for each branch or worktree, with its work done already."""
    tasks = (PlanTask(id=s.name, title=f"Merge {s.name}", prompt=s.log or s.name) for s in sources)
    work = (AttemptEnded(s.name, "done", s.start, s.commit, s.log, files=s.files) for s in sources)
    return Planned(tuple(tasks), tuple(work))


async def expanded_tasks(launch: Launch, plan: Plan, source: str) -> tuple[PlanTask, ...]:
    launch.registry.ensure_known(plan.tasks, source)
    tasks = await expand(plan.tasks, launch.repo, launch.header.base, source)
    ensure_sound(tasks, source)
    return tasks


async def _with_sources(launch: Launch, names: Mapping[str, Path]) -> Launch:
    sources = await read_sources(launch.repo, names, launch.header.base, launch.header.target)
    places = {source.name: readable(str(source.place)) for source in sources if source.place}
    header = launch.header.model_copy(update={"places": places})
    return replace(launch, header=header, tasks=plan_of_sources(sources).tasks, sources=sources)


async def _with_proposals(launch: Launch) -> Launch:
    repo, base, settings = launch.repo, launch.header.base, launch.header.settings
    offered: dict[str, str | None] = {}
    if settings.check is None:
        proposal = await propose(repo, base)
        offered = {"check": proposal.check, "setup": proposal.setup}
    # `merge --check` asks nothing. And pre-commit fetches its hooks when it first runs.
    if (offered or not launch.sources) and settings.sandbox_network:
        offered["fix"] = await propose_fix(repo, base)
    taken = {name: one for name, one in offered.items() if one and getattr(settings, name) is None}
    header = launch.header.model_copy(update={"setup_proposed": "setup" in taken})
    launch = replace(launch, header=header, proposed=tuple(taken))
    return launch.with_settings(Settings.model_validate(taken))


async def _with_project_rules(launch: Launch) -> Launch:
    """Add the project's linters, and warn of its rules and hooks that will not apply."""
    repo, header, settings = launch.repo, launch.header, launch.header.settings
    if header.kind == "goal" or (not launch.sources and any(task.prompt for task in launch.tasks)):
        linters = await linters_of(repo, header.base, settings.check or "")
        header = header.model_copy(update={"linters": linters})
        launch = replace(
            launch, header=header, warnings=(*launch.warnings, *unbound_rules(repo.root))
        )
    if hooks := await hooks_of(repo, header.base):
        warning = f"Git hooks do not run on a run's commits: {few(hooks)}."
        remedy = "" if settings.fix else " To run a formatter on each task, set `fix`."
        launch = launch.with_warning(warning + remedy)
    return launch


async def _ensure_programs_are_committed(launch: Launch) -> None:
    header, registry = launch.header, launch.registry
    # A setup command, or a task that is needed, may yet make a program.
    if header.settings.setup or launch.sources:
        return
    first = {task.worker: task for task in launch.tasks if task.prompt and not task.needs}
    agents = [registry.external(task) for task in first.values()]
    if header.kind == "goal":
        agents += [registry.planner, registry.external(ANY_TASK)]
    for agent in filter(None, agents):
        await ensure_in_worktrees(agent, launch.repo, header.base)
