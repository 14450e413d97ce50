"""Keeps the user's copy of a run current. Only a run that is away loads Temporal's SDK."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import anyio

from braidwork.core.errors import UserError
from braidwork.orchestrator.storage.approvals import POLL_SECONDS
from braidwork.orchestrator.storage.journal import Cluster
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.repository import Repository

if TYPE_CHECKING:
    from braidwork.orchestrator.temporal.client import RunClient

SHARE_OF_TIME = 0.2
"""With a large run or a slow remote, news is asked for less often."""
LONGEST_PAUSE = 10
Warn = Callable[[str], None]


def ensure_sdk() -> None:
    if not find_spec("temporalio"):
        raise UserError(
            "A run on many machines needs Temporal's SDK.",
            hint="Install it: `pip install 'braidwork[temporal]'`.",
        )


async def locate(repo: Repository, address: str, remote: str) -> Cluster:
    """Raises UserError unless both the server and the remote can be reached."""
    ensure_sdk()
    from braidwork.orchestrator.temporal import client

    return await client.locate(repo, address, remote)


@asynccontextmanager
async def linked(run: StoredRun) -> AsyncIterator["RunClient"]:
    ensure_sdk()
    from braidwork.orchestrator.temporal.client import client_for

    async with client_for(run) as link:
        yield link


@asynccontextmanager
async def syncing(link: "RunClient", warn: Warn | None) -> AsyncIterator[None]:
    """Sync now, and then beside the block. With `warn`, a failure is no reason to stop."""
    warned = False

    async def sync() -> None:
        nonlocal warned
        try:
            await link.sync()
            trouble = link.obstacle and f"The workers are held up, and keep trying. {link.obstacle}"
        except UserError as error:
            if not warn:
                raise
            trouble = f"What is shown may be out of date. {error}"
        if warn and trouble and not warned:
            warn(trouble)
        warned = bool(trouble)

    async def keep_syncing() -> None:
        pause = POLL_SECONDS
        while True:
            await anyio.sleep(pause)
            started = time.monotonic()
            await sync()
            took = time.monotonic() - started
            pause = min(max(POLL_SECONDS, took / SHARE_OF_TIME), LONGEST_PAUSE)

    await sync()
    async with anyio.create_task_group() as beside:
        beside.start_soon(keep_syncing)
        yield
        beside.cancel_scope.cancel()


async def stop_afar(run: StoredRun) -> None:
    """It gets through even if no news comes back."""
    async with linked(run) as link:
        run.journal.request_stop(None)
        try:
            await link.sync()
        finally:  # one that was refused must not be sent by whichever command comes next
            run.journal.drop_stop(None)


async def see_through(run: StoredRun) -> None:
    """Hand over a run that is held, and wait for its end. If this is cancelled, it goes on."""
    async with linked(run) as link:
        await link.submit()
        async with syncing(link, lambda warning: None):
            while run.is_remote:
                await anyio.sleep(POLL_SECONDS)
