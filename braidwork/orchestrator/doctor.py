"""Whether this machine and repository are ready for a run, and how to fix what is not."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.settings import Settings, from_environment, resolve_settings
from braidwork.orchestrator.execution.external_agents import installed
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import detect_backend

LOW_DISK = 2 * 2**30


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str = ""


async def examine(folder: Path) -> list[Finding]:
    findings, settings = [], Settings()
    places = [platformdirs.user_cache_path("braidwork")]
    try:
        repo = await Repository.discover(folder)
        findings.append(Finding("git", "ok", f"{await repo.git('version')}, in {repo.root}"))
        places.append(repo.common_dir)
    except UserError as error:
        repo = None
        findings.append(Finding("git", "problem", error.cause, error.hint))
    try:
        settings = resolve_settings(repo.root, Settings()) if repo else from_environment()
        findings.append(Finding("settings", "ok", ", ".join(settings.given()) or "the defaults"))
    except UserError as error:
        findings.append(Finding("settings", "problem", error.cause, error.hint))
    return [*findings, await _keys(settings), await _sandbox(), _agents(settings), _disk(places)]


async def _keys(settings: Settings) -> Finding:
    registry = WorkerRegistry(settings)
    try:
        registry.ensure_known((), "")
        needed = registry.requirements((), planning=True)
        if not (models := list(dict.fromkeys(one for one in needed if isinstance(one, str)))):
            return Finding("keys", "ok", f"none needed, as {settings.worker} plans and works")
        await registry.ensure_usable(models)
    except UserError as error:
        return Finding(
            "keys", "warning", error.cause, f"{error.hint} `merge` and commands need none."
        )
    return Finding(
        "keys", "ok", f"set for {', '.join(models)}; not tried, as that would cost money"
    )


async def _sandbox() -> Finding:
    found = await detect_backend()
    if found.backend:
        note = f" ({found.why_not})" if found.faults else ""
        return Finding("sandbox", "ok", found.backend.name + note)
    detail = f"none, so commands can write anywhere ({found.why_not})"
    return Finding("sandbox", "warning", detail, "On Linux, install bubblewrap.")


def _agents(settings: Settings) -> Finding:
    registry = WorkerRegistry(settings)
    try:
        registry.ensure_known((), "")
        names = dict.fromkeys([*installed(), *registry.offered, settings.planner])
        agents = [agent for name in names if name and (agent := registry.external(ANY_TASK, name))]
        for agent in agents:
            agent.ensure_usable(dollar_limit=False)
    except UserError as error:
        return Finding("agents", "problem", error.cause, error.hint)
    found = (f"{agent.name} ({agent.account})" for agent in agents)
    return Finding("agents", "ok", f"on PATH: {', '.join(found) or 'none'}")


def _disk(places: list[Path]) -> Finding:
    existing = (next(one for one in (place, *place.parents) if one.exists()) for place in places)
    free, place = min((shutil.disk_usage(place).free, place) for place in existing)
    detail = f"{free / 2**30:.1f} GB free at {place}"
    if free < LOW_DISK:
        return Finding("disk", "warning", detail, "Make room; `braidwork clean` frees worktrees.")
    return Finding("disk", "ok", detail)
