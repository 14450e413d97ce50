"""The `worker` command, which makes this machine a Temporal worker."""

import time
from typing import Annotated

import anyio
from cyclopts import Parameter

from braidwork.cli.options import Address
from braidwork.cli.terminal.console import show
from braidwork.cli.terminal.signals import interruptible
from braidwork.core.processes.open_files import ensure_open_files
from braidwork.core.text import plural
from braidwork.orchestrator.config.settings import from_environment, from_flags
from braidwork.orchestrator.temporal.backend import ensure_sdk


def worker(
    *, temporal: Address = None, jobs: Annotated[int | None, Parameter(metavar="N")] = None
) -> None:
    """Do tasks for runs on many machines, until it is stopped. Needs no repository.

    Example: `braidwork worker --temporal localhost:7233 --jobs 4`

    Args:
        temporal: The Temporal server. Default: TEMPORAL_ADDRESS, or your Temporal profile's.
        jobs: How many tasks it does at once.
    """
    ensure_sdk()
    settings = from_environment().under(from_flags({} if jobs is None else {"jobs": jobs}))
    ensure_open_files(settings.jobs)
    anyio.run(_work, temporal, settings.jobs)  # on asyncio, as Temporal's SDK needs


async def _work(address: str | None, jobs: int) -> None:
    from braidwork.orchestrator.temporal import connection
    from braidwork.orchestrator.temporal.worker import serve

    client, queue = await connection.connect(address, logs=True), connection.task_queue()
    where = f"{client.service_client.config.target_host}, namespace {client.namespace}"
    async with interruptible() as interrupt:
        show(f"Taking up to {plural(jobs, 'task')} from the queue {queue} at {where}.", stderr=True)
        await serve(client, queue, jobs, interrupt.scope, _log)


def _log(text: str) -> None:
    show(f"{time.strftime('%H:%M:%S')} {text}", stderr=True)
