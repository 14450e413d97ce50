"""For someone with no key and no settings: the agent that they already have."""

import shlex
from dataclasses import replace

from braidwork.cli.terminal.console import agree
from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.settings import DEFAULT_MODEL, Settings
from braidwork.orchestrator.execution.external_agents import installed
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from braidwork.orchestrator.preflight import Launch, ensure_ready

CHOICES = {"model", "planner_model", "worker", "planner"}


async def made_ready(launch: Launch, *, asking: bool) -> Launch:
    """The launch, with an agent from PATH if the user takes one. Raises UserError if not ready."""
    header = launch.header
    if header.kind == "goal" and not (header.cluster or CHOICES & header.settings.given().keys()):
        try:
            await WorkerRegistry(Settings()).ensure_usable([DEFAULT_MODEL])
        except UserError as no_key:
            chosen = await _offer(no_key, WorkerRegistry(header.settings), asking=asking)
            settings = header.settings.under(Settings(worker=chosen, planner=chosen))
            launch = replace(launch, header=header.model_copy(update={"settings": settings}))
    await ensure_ready(launch.header, launch.tasks)
    settings = launch.header.settings
    if header.kind == "goal" and (unsupported := list(WorkerRegistry(settings).unsupported)):
        note = f"Left out, as {settings.worker} cannot be held to their limits: {few(unsupported)}."
        return replace(launch, warnings=(*launch.warnings, note))
    return launch


async def _offer(no_key: UserError, registry: WorkerRegistry, *, asking: bool) -> str:
    if not (found := installed()):
        raise no_key
    for name in found if asking else ():
        agent = registry.external(ANY_TASK, name)
        assert agent
        if await agree(f"There is no API key. Plan and work with {name}, {agent.account}?"):
            return name
    flags = (f"`{shlex.join(['--worker', name, '--planner', name])}`" for name in found)
    hint = f"{no_key.hint} Or use an agent that you have: add {' or '.join(flags)}."
    raise UserError(no_key.cause, hint=hint)
