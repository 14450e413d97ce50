"""Whether this machine and repository are ready for a run, and how to fix what is not."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import platformdirs

from braidwork.agents.model_check import ModelCheck
from braidwork.core.errors import UserError
from braidwork.core.processes.open_files import ensure_open_files
from braidwork.orchestrator.config.settings import (
    DEFAULT_MODEL,
    Settings,
    from_environment,
    resolve_settings,
)
from braidwork.orchestrator.execution.external_agents import installed
from braidwork.orchestrator.execution.otel import ensure_exportable
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from braidwork.workspaces.git import REFTABLE_LOCK, UNLOCK_REFTABLE
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import detect_backend

LOW_DISK = 2 * 2**30
STALE_SECONDS = 60
State = Literal["ok", "warning", "problem"]
STATES: dict[bool | None, State] = {True: "ok", None: "warning", False: "problem"}


@dataclass(frozen=True)
class Finding:
    name: str
    state: State
    detail: str
    remedy: str = ""


async def examine(folder: Path, flags: Settings, *, live: bool = False) -> list[Finding]:
    """With `live`, also try the model on its real service, which costs money."""
    findings, settings = [], flags
    places = [platformdirs.user_cache_path("braidwork")]
    try:
        repo = await Repository.discover(folder)
        findings.append(await _git(repo))
        places.append(repo.common_dir)
    except UserError as error:
        repo = None
        findings.append(Finding("git", "problem", error.cause, error.hint))
    try:
        if repo:
            settings = resolve_settings(repo.root, flags, folder=repo.folder)
        else:
            settings = from_environment().under(flags)
        findings.append(Finding("settings", "ok", ", ".join(settings.given()) or "the defaults"))
    except UserError as error:
        findings.append(Finding("settings", "problem", error.cause, error.hint))
    findings += [await _keys(settings), await _sandbox(), _agents(settings), _disk(places)]
    findings += _obstacles(settings)
    return findings + (await _try_model(settings) if live else [])


async def _git(repo: Repository) -> Finding:
    lock = repo.common_dir / REFTABLE_LOCK
    with suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime > STALE_SECONDS:
            return Finding("git", "problem", f"{lock} blocks every ref", UNLOCK_REFTABLE)
    return Finding("git", "ok", f"{await repo.git('version')}, in {repo.root}")


def _obstacles(settings: Settings) -> Iterator[Finding]:
    """What would stop a run at its start, and is worth a line only then."""
    checks = {
        "jobs": partial(ensure_open_files, settings.jobs),
        "otel": partial(ensure_exportable, settings),
    }
    for name, check in checks.items():
        try:
            check()
        except UserError as error:
            yield Finding(name, "problem", error.cause, error.hint)


async def _try_model(settings: Settings) -> list[Finding]:
    model = settings.model or DEFAULT_MODEL
    check = ModelCheck(WorkerRegistry(settings).agent("doctor", model))
    found = [Finding(one.name, STATES[one.worked], one.detail) async for one in check.outcomes()]
    cost = "" if check.usage.cost_usd is None else f", ${check.usage.cost_usd:.3f}"
    return [*found, Finding("cost", "ok", f"{check.usage.tokens:,} tokens of {model}{cost}")]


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
    return Finding("keys", "ok", f"set for {', '.join(models)}; `doctor --live` tries a model")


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
    detail = f"on PATH: {', '.join(found) or 'none'}"
    if any(agent.adapter.exposed_login(agent.options) for agent in agents):
        remedy = "That server gets the login's token. Set its own key, or unset its address."
        return Finding("agents", "warning", detail, remedy)
    return Finding("agents", "ok", detail)


def _disk(places: list[Path]) -> Finding:
    existing = (next(one for one in (place, *place.parents) if one.exists()) for place in places)
    free, place = min((shutil.disk_usage(place).free, place) for place in existing)
    detail = f"{free / 2**30:.1f} GB free at {place}"
    if free < LOW_DISK:
        return Finding("disk", "warning", detail, "Make room; `braidwork clean` frees worktrees.")
    return Finding("disk", "ok", detail)
