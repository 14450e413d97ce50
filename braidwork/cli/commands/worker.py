"""Runs on many machines: the `worker` command, and attending a run that workers have."""

import signal
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import anyio
from cyclopts import Parameter

from braidwork.cli.commands.status import show_entries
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
from braidwork.orchestrator.temporal.backend import ensure_sdk, linked, syncing

if TYPE_CHECKING:
    from braidwork.orchestrator.temporal.client import RunClient

Tasks = tuple[PlanTask, ...]
WORKER_SECONDS = 30
"""How long to wait for a first worker, which may be starting just now."""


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
    from braidwork.orchestrator.temporal import connection, worker

    client, queue = await connection.connect(address, logs=True), connection.task_queue()
    where = f"{client.service_client.config.target_host}, namespace {client.namespace}"
    async with interruptible() as interrupt:
        show(f"Taking up to {plural(jobs, 'task')} from the queue {queue} at {where}.", stderr=True)
        await worker.serve(client, queue, jobs, interrupt.scope, _log)


def _log(text: str) -> None:
    show(f"{time.strftime('%H:%M:%S')} {text}", stderr=True)


async def attend(
    run: StoredRun,
    common: Common,
    *,
    confirm: Callable[[Tasks], Awaitable[Tasks | None]] | None = None,
    retry_failed: bool = False,
    detach: bool = False,
) -> Exit:
    """Hand a run to the workers, unless they have it, and show its progress and its report."""
    async with linked(run) as link, streaming(run, common):
        seen = len(run.events())
        if not run.is_remote:
            async with run.held():
                await link.submit(retry_failed=retry_failed, confirm=bool(confirm))
        if detach:
            if not await link.has_workers():
                warn(str(_nobody_listens(link)))
            show_started(run.id, common)
            return Exit.DONE
        left = await _follow(link, common, seen)
        if confirm and not (left or run.is_remote) and (proposal := link.ledger.proposal):
            if agreed := await confirm(proposal):
                async with run.held():
                    run.journal.append(Planned(agreed))
                    await link.submit()
                left = await _follow(link, common, len(run.events()))
            else:
                run.journal.update(reason="The plan was declined.")
    report = await report_of(run)
    show_report(report, common, run.redactor)
    return exit_code(report, interrupted=left or was_interrupted(run))


async def _follow(link: "RunClient", common: Common, seen: int) -> bool:
    """Until it ends, or can only wait for someone who is not here. True after a signal."""
    run = link.run
    leaving = f"No longer watching. Run {run.id} goes on."

    def going() -> bool:
        stuck = not is_attended() and run.journal.open_questions() and run.state().idle
        return run.is_remote and not stuck

    hint = "Ctrl-C stops the run, and saves its work. If the terminal closes, it goes on."
    async with (
        interruptible(leaving, on_ctrl_c=SAVING) as interrupt,
        viewing(run, common, hint, lambda: stored_entries(run, after=0)[:seen]) as note,
        syncing(link, warn),
        anyio.create_task_group() as beside,
    ):
        if is_attended():
            beside.start_soon(put_questions, run.journal)
        with interrupt.scope:
            await _await_a_worker(link)
            await show_entries(run, note, going, after=seen)
        if interrupt.signal == signal.SIGINT:
            run.journal.request_stop(None)
            await link.sync()
            await show_entries(run, note, lambda: run.is_remote, after=len(run.events()))
        beside.cancel_scope.cancel()
    return interrupt.happened


async def _await_a_worker(link: "RunClient") -> None:
    if await link.has_workers():
        return
    warn(str(_nobody_listens(link)))
    if not await link.finds_worker(WORKER_SECONDS) and link.run.is_remote:
        raise _nobody_listens(link)


def _nobody_listens(link: "RunClient") -> UserError:
    cluster = link.cluster
    return UserError(
        f"No worker listens to the queue {cluster.queue} in the namespace {cluster.namespace}.",
        hint=f"Run {link.run.id} is waiting there, and starts when one does: "
        f"`braidwork worker --temporal {cluster.address}`. `braidwork stop` takes it back.",
    )
