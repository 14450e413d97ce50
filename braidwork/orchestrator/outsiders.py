"""Makes a worker of another agent, as a run's settings describe it."""

import shutil
from collections.abc import Sequence

from braidwork.agents.external import VENDORS
from braidwork.agents.external.adapter import Adapter, Terms
from braidwork.agents.external.template import Template
from braidwork.agents.external.worker import ExternalAgent, briefing
from braidwork.agents.permissions import Permissions
from braidwork.orchestrator.settings import NamedWorker, Settings


def installed() -> list[str]:
    return [name for name, vendor in VENDORS.items() if shutil.which(vendor.program)]


def outsider(
    name: str,
    named: NamedWorker,
    settings: Settings,
    *,
    model: str | None = None,
    checks: Sequence[str] = (),
    read_only: bool = False,
    callers: Sequence[Permissions] = (),
) -> ExternalAgent:
    adapter = _adapter(named)
    # One plan may mix agents, so the run's model is only for those that can use it.
    shared = settings.model and settings.model.partition(":")[0] in adapter.providers
    terms = Terms(
        model or named.model or (settings.model if shared else None),
        named.max_turns or settings.max_turns,
        read_only,
        checks,
        (*callers, Permissions(named.allow, named.ask, named.deny)),
        named.keys,
        named.state,
    )
    return ExternalAgent(name, adapter, terms, briefing(terms, named.instructions), settings.prices)


def _adapter(named: NamedWorker) -> Adapter:
    if named.agent:
        return VENDORS[named.agent]
    if named.acp:
        from braidwork.agents.external.acp import Acp  # an extra

        return Acp(named.acp)
    return Template(named.command or "")
