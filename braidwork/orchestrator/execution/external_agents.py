"""Builds external agents from a run's settings."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from braidwork.agents.external import VENDORS, adapter_for
from braidwork.agents.external.adapter import EVERY_TOOL, AgentOptions
from braidwork.agents.external.worker import ExternalAgent, briefing
from braidwork.agents.permissions import Permissions
from braidwork.core.errors import UserError
from braidwork.core.model import Effort
from braidwork.orchestrator.config.settings import NamedWorker, Settings
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.provision import INCLUDE_FILE
from braidwork.workspaces.slots.python_env import USUAL_NAMES

EXECUTABLE_LINK_OR_SUBMODULE = (b"100755", b"120000", b"160000")


def installed() -> list[str]:
    return [name for name, vendor in VENDORS.items() if shutil.which(vendor.program)]


async def ensure_in_worktrees(agent: ExternalAgent, repo: Repository, commit: str) -> None:
    """Raise UserError if the agent's program is a relative path that a new worktree would lack."""
    path = PurePath(agent.adapter.program)
    if not agent.runs_from_worktree or _may_be_provided(repo.root, path):
        return
    for place in (path, *path.parents[:-1]):
        entry = await repo.git.run("ls-tree", commit, "--", f":(literal){place}")
        if entry.stdout.startswith(EXECUTABLE_LINK_OR_SUBMODULE):
            return
    raise UserError(
        f"The worker {agent.name} runs `{agent.adapter.program}`, "
        "which is not an executable file in the commit that the run starts from.",
        hint="Commit it as executable, make it in `setup`, or give its absolute path.",
    )


def _may_be_provided(root: Path, path: PurePath) -> bool:
    """Return whether a worktree may get the path from its Python environment or included files."""
    included = (root / INCLUDE_FILE).exists() and shutil.which(root / path)
    return bool(included) or any(map(path.is_relative_to, USUAL_NAMES))


def inherit_program(host: NamedWorker, named: NamedWorker, settings: Settings) -> NamedWorker:
    """Return `named` set to run on the program and account of `host`, the run's default worker."""
    providers = adapter_for(host.agent, host.acp, host.command).providers
    provider, usual = (named.model or "").partition(":")[0], host.model or settings.model or ""
    # An agent that serves several providers may have a login for only the one in use.
    model_fits = provider in providers and (len(providers) == 1 or usual.startswith(f"{provider}:"))
    inherited = {key: getattr(host, key) for key in ("agent", "acp", "command", "keys", "state")}
    return named.model_copy(
        update={
            **inherited,
            **settings.model_options(named, host),
            "model": named.model if model_fits else host.model,
            "max_turns": named.max_turns or host.max_turns,
            "allow": named.allow or host.allow,
            "ask": (*host.ask, *named.ask),
            "deny": (*host.deny, *named.deny),
        }
    )


def external_agent(
    name: str,
    named: NamedWorker,
    settings: Settings,
    *,
    model: str | None = None,
    effort: Effort | None = None,
    checks: Sequence[str] = (),
    linters: Sequence[str] = (),
    read_only: bool = False,
    callers: Sequence[Permissions] = (),
) -> ExternalAgent:
    adapter = adapter_for(named.agent, named.acp, named.command)
    # One plan may mix agents, so the run's model applies only to agents that can use it.
    use_run_model = settings.model and settings.model.partition(":")[0] in adapter.providers
    declared = settings.workers.get(name)
    if declared and declared.allow and not declared.is_external and name not in VENDORS:
        callers = (*callers, Permissions(declared.allow))  # a coder's list restricts commands
    options = AgentOptions(
        model or named.model or (settings.model if use_run_model else None),
        named.max_turns or settings.max_turns,
        read_only,
        checks,
        (*callers, Permissions(named.allow, named.ask, named.deny)),
        named.keys,
        named.state,
        EVERY_TOOL if named.tools is None else EVERY_TOOL.intersection(named.tools),
        **settings.model_options(NamedWorker(effort=effort), named),
    )
    instructions = briefing(options, named.instructions)
    options = replace(options, checks=[*checks, *linters])  # permitted, but no condition of merging
    return ExternalAgent(name, adapter, options, instructions, settings.prices)
