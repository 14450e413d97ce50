"""What is settled before a run starts. All that can be refused is, before anything is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.agents.external.worker import ExternalAgent
from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.plan import Plan, PlanTask, ensure_sound, expand, read_plan
from braidwork.orchestrator.config.runnable import ensure_runnable
from braidwork.orchestrator.config.selection import select
from braidwork.orchestrator.config.settings import (
    TABLES,
    Settings,
    resolve_settings,
)
from braidwork.orchestrator.execution.external_agents import ensure_in_worktrees
from braidwork.orchestrator.execution.otel import ensure_exportable
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from braidwork.orchestrator.execution.replay import header_of_replay
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Planned
from braidwork.orchestrator.storage.journal import Cluster, Header
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.detect_checks import propose
from braidwork.workspaces.git import readable
from braidwork.workspaces.merge_sources import MergeSource, read_sources
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import ensure_room_for_branches
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.submodules import submodules_of

CLUSTER_JOBS = 64
"""By default. Each worker has a limit of its own, and what none has room for waits its turn."""


@dataclass(frozen=True)
class Launch:
    repo: Repository
    header: Header
    tasks: tuple[PlanTask, ...] = ()
    sources: tuple[MergeSource, ...] = ()
    """For `merge`: the work behind each task."""
    proposed: tuple[str, ...] = ()
    """The settings that nobody gave, and that come from the project's files."""
    warnings: tuple[str, ...] = ()
    sandbox: Sandbox | None = None
    recorded: Planned | None = None
    """For `replay`: the plan as the run first had it."""

    @property
    def planned(self) -> Planned | None:
        if self.sources:
            return bringing(self.sources)
        return Planned(self.tasks) if self.tasks else self.recorded

    @property
    def plan(self) -> Plan:
        settings = self.header.settings.given()
        if self.header.kind == "goal":  # the repository has these, and a copy would go stale
            settings = {name: value for name, value in settings.items() if name not in TABLES}
        if settings.get("sandbox") == "off":  # a plan gets passed on, and that choice must not be
            del settings["sandbox"]
        settings.pop("otel", None)  # nor must this one
        return Plan(goal=self.header.goal or None, tasks=self.tasks, **settings)


async def for_goal(
    repo: Repository, goal: str, flags: Settings, base: str | None, cluster: Cluster | None = None
) -> Launch:
    if not goal.strip():
        raise UserError("The goal is empty.", hint="Say in a sentence or two what you want done.")
    header = await _header(repo, "goal", goal, resolve_settings(repo.root, flags), base, cluster)
    return await _with_workers_checked(await _with_proposal(await _launch(repo, header)))


async def for_plan(
    repo: Repository,
    path: Path,
    flags: Settings,
    base: str | None,
    only: Sequence[str] = (),
    cluster: Cluster | None = None,
) -> Launch:
    plan = read_plan(path)
    settings = resolve_settings(repo.root, flags, plan)
    header = await _header(repo, "plan", plan.goal or "", settings, base, cluster)
    tasks = await _tasks_of(plan, str(path), repo, header)
    launch = replace(await _launch(repo, header), tasks=select(only, plan, tasks))
    return await _with_workers_checked(launch)


async def for_merge(
    repo: Repository, names: Mapping[str, Path], flags: Settings, base: str | None
) -> Launch:
    header = await _header(repo, "merge", "", resolve_settings(repo.root, flags), base)
    sources = await read_sources(repo, names, header.base, header.target)
    places = {source.name: readable(str(source.place)) for source in sources if source.place}
    launch = await _launch(repo, header.model_copy(update={"places": places}))
    return await _with_proposal(replace(launch, tasks=bringing(sources).tasks, sources=sources))


def bringing(sources: Sequence[MergeSource]) -> Planned:
    """A task for each, whose work is done already."""
    tasks = (PlanTask(id=s.name, title=f"Merge {s.name}", prompt=s.log or s.name) for s in sources)
    work = (AttemptEnded(s.name, "done", s.start, s.commit, s.log, files=s.files) for s in sources)
    return Planned(tuple(tasks), tuple(work))


async def for_replay(run: StoredRun, ignore: Sequence[str]) -> Launch:
    header, planned = header_of_replay(run, ignore)
    await run.repo.require_commit(header.base)
    await ensure_ready(header, ())
    return replace(await _launch(run.repo, header), recorded=planned)


async def amended(run: StoredRun, path: Path) -> tuple[PlanTask, ...]:
    """The tasks of a plan that the user has edited, for a run that has started."""
    plan, header = read_plan(path), run.journal.header
    if plan.given() or plan.goal:
        cause = f"{path}: only the tasks can change once the run has started."
        raise UserError(cause, hint="Remove the settings, or say no and start again with flags.")
    tasks = await _tasks_of(plan, str(path), run.repo, header)
    await ensure_ready(header, tasks)
    return tasks


async def _tasks_of(
    plan: Plan, source: str, repo: Repository, header: Header
) -> tuple[PlanTask, ...]:
    WorkerRegistry(header.settings).ensure_known(plan.tasks, source)
    tasks = await expand(plan.tasks, repo, header.base, source)
    ensure_sound(tasks, source)
    return tasks


async def ensure_ready(header: Header, tasks: Sequence[PlanTask]) -> None:
    """Raises UserError unless each model that the run may call has a key, and any price needed."""
    settings = header.settings
    registry = WorkerRegistry(settings)
    registry.ensure_known(tasks, "The plan")
    if header.cluster:  # keys and programs are the workers' own
        return
    ensure_exportable(settings)
    if header.replayed:
        return
    await registry.ensure_usable(required_backends_of(header, tasks))


def required_backends_of(header: Header, tasks: Sequence[PlanTask]) -> list[str | ExternalAgent]:
    """The models and the other agents that a run may call on."""
    registry = WorkerRegistry(header.settings)
    registry.ensure_known(tasks, "The plan")
    prompted = [task for task in tasks if task.prompt and header.kind != "merge"]
    if header.settings.max_repairs and registry.repairs_anything:
        prompted = list(tasks)
    return registry.required_backends(prompted, planning=header.kind == "goal")


async def _header(
    repo: Repository,
    kind: str,
    goal: str,
    settings: Settings,
    base: str | None,
    cluster: Cluster | None = None,
) -> Header:
    if cluster:
        settings = Settings(jobs=CLUSTER_JOBS).under(settings)
    ensure_runnable(Plan(goal=goal, tasks=(), **settings.given()), "The settings")
    await ensure_room_for_branches(repo)
    commit = await repo.require_commit(base or "HEAD")
    target = await repo.branch_named(base or "HEAD") or await repo.branch_named("HEAD")
    on_target = await repo.contains(f"refs/heads/{target}" if target else "HEAD", commit)
    values = {"kind": kind, "goal": goal, "base": commit, "target": target, "settings": settings}
    return Header.model_validate(values | {"on_target": on_target, "cluster": cluster})


async def _with_workers_checked(launch: Launch) -> Launch:
    """The part of `ensure_ready` that needs no key or installed program, so a dry run has it."""
    header, registry = launch.header, WorkerRegistry(launch.header.settings)
    if not header.cluster:
        registry.ensure_consistent(required_backends_of(header, launch.tasks))
    # A setup command, or a task that is needed, may yet make a program.
    if not header.settings.setup:
        first = {task.worker: task for task in launch.tasks if task.prompt and not task.needs}
        agents = [registry.external(task) for task in first.values()]
        if header.kind == "goal":
            agents += [registry.planner, registry.external(ANY_TASK)]
        for agent in filter(None, agents):
            await ensure_in_worktrees(agent, launch.repo, header.base)
    return launch


async def _with_proposal(launch: Launch) -> Launch:
    settings = launch.header.settings
    if settings.check is not None:
        return launch
    proposal = await propose(launch.repo, launch.header.base)
    offered = {"check": proposal.check, "setup": proposal.setup if settings.setup is None else None}
    taken = {name: value for name, value in offered.items() if value}
    settings = settings.under(Settings.model_validate(taken))
    changes = {"settings": settings, "setup_proposed": "setup" in taken}
    header = launch.header.model_copy(update=changes)
    return replace(launch, header=header, proposed=tuple(taken))


async def _launch(repo: Repository, header: Header) -> Launch:
    sandbox = None if header.cluster else await Sandbox.choose(repo, header.settings.policy)
    warnings = []
    if header.kind != "merge" and (files := [readable(path) for path in await repo.uncommitted()]):
        warnings.append(f"Workers will not see your uncommitted changes to {few(files)}.")
    modules = await submodules_of(repo, header.base)
    if header.cluster and modules:
        paths = few([readable(module.path) for module in modules])
        warnings.append(f"Workers will find {paths} empty, unless the setup command fills that.")
    elif empty := [readable(module.path) for module in modules if not module.source]:
        warnings.append(
            f"Workers will find {few(empty)} empty. To fill submodules, first run "
            "`git submodule update --init --recursive`."
        )
    return Launch(repo, header, warnings=tuple(warnings), sandbox=sandbox)
