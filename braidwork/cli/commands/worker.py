"""The `worker` command, which makes this machine a Temporal worker."""

import signal
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import anyio
from cyclopts import Parameter

from braidwork.orchestrator.temporal.backend import ensure_sdk
from braidwork.cli.confirm import put_questions
from braidwork.cli.options import Address, Common
from braidwork.cli.terminal.console import Exit, is_attended, show, warn
from braidwork.cli.terminal.signals import SAVING, interruptible
from braidwork.cli.views.live.entries import stored_entries
from braidwork.cli.views.live.stream import streaming
from braidwork.cli.views.live.view import viewing
from braidwork.cli.views.report import exit_code, show_report, show_started, was_interrupted
from braidwork.core.errors import UserError
from braidwork.core.text import plural
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import from_environment, from_flags
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun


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


