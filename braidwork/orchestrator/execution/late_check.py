"""Proposes a check for a run that started with no commits, once its branch has a project."""

from collections.abc import Awaitable, Callable

from braidwork.orchestrator.storage.header import LateCheck
from braidwork.orchestrator.storage.journal import Journal
from braidwork.workspaces.detect_checks import propose
from braidwork.workspaces.repository import Repository

AWAITS_CHECK = "A check has been proposed, and is waiting for you to see it."
ConfirmCheck = Callable[[LateCheck], Awaitable[bool]]
"""Is shown the proposal, and says whether the run is to use it."""


async def settle(
    repo: Repository, journal: Journal, head: str, confirm: ConfirmCheck | None
) -> LateCheck | None:
    """Store and return the decision, if one is due at this head. With nobody to ask, it is yes."""
    header = journal.header
    if not header.awaits_check or not (proposal := await propose(repo, head)).check:
        return None
    setup = proposal.setup if header.settings.setup is None else None
    decision = LateCheck(check=proposal.check, setup=setup, since=head)
    if confirm and not await confirm(decision):
        decision = LateCheck(check="", since=head)
    journal.update(**header.changes_for(decision))
    return decision
