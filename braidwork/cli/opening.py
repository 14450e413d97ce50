"""Opens the run that a command names, with its news if it is on other machines."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from braidwork.cli.terminal.console import warn
from braidwork.core.errors import BraidworkError
from braidwork.orchestrator.storage.runs import StoredRun, open_run
from braidwork.orchestrator.temporal.backend import linked, syncing
from braidwork.workspaces.repository import Repository


@asynccontextmanager
async def current_run(
    repo: Repository, name: str | None, *, to_act: bool = False, quiet: bool = False
) -> AsyncIterator[StoredRun]:
    """To look, the last news will do. To act, the run must be reached, and hears what was done."""
    with open_run(repo, name) as run:
        if not run.is_remote:
            yield run
            return
        async with linked(run) as link:
            async with syncing(link, None if to_act else warn):
                if link.deserted and run.is_remote and not quiet:
                    warn(f"No worker listens to the queue {link.cluster.queue}, so the run waits.")
                yield run
            if to_act:
                await link.sync()


async def refresh(repo: Repository, id: str) -> None:
    """A run that was on other machines may have ended since it was last opened."""
    with suppress(BraidworkError):  # whoever opens it next says what is wrong with it
        async with current_run(repo, id, quiet=True):
            pass
