"""The Temporal backend, on the user's machine. Reading a run that has ended loads no SDK."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import anyio

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.core.worker import Result
from braidwork.orchestrator.backend import Observer, Warn
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution import late_check
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.preflight import Consent, Launch
from braidwork.orchestrator.scheduling.commands import Stop
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.storage.header import Cluster
from braidwork.orchestrator.storage.journal import POLL_SECONDS
from braidwork.orchestrator.storage.report import was_interrupted
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.git import readable
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.submodules import submodules_of

if TYPE_CHECKING:
    from braidwork.orchestrator.temporal.client import RunClient

SHARE_OF_TIME = 0.2
"""With a large run or a slow remote, it syncs less often."""
LONGEST_PAUSE = 10
WORKER_SECONDS = 30
"""How long to wait for a first Temporal worker, which may be starting just now."""


def ensure_sdk() -> None:
    if not find_spec("temporalio"):
        hint = "Install it: `pip install 'braidwork[temporal]'`."
        raise UserError("A run on many machines needs Temporal's SDK.", hint=hint)


async def find_cluster(repo: Repository, address: str | None, remote: str | None) -> Cluster | None:
    """None if neither is given. Raises UserError unless both can be reached."""
    if not (address or remote):
        return None
    if not (address and remote):
        cause = "--temporal and --remote go together: code reaches the workers through the remote."
        raise UserError(cause, hint="Write `--temporal HOST:PORT --remote GIT_URL`.")
    ensure_sdk()
    from braidwork.orchestrator.temporal.client import locate

    return await locate(repo, address, remote)


class TemporalBackend:
    defaults = Settings(jobs=64)
    """Each Temporal worker has a limit of its own, and what none has room for waits its turn."""

    async def inspect(self, launch: Launch) -> Launch:
        if objects := launch.objects:
            names = few([*objects.workers, *objects.settings])
            cause = f"Python objects cannot be sent to Temporal's workers: {names}."
            raise UserError(cause, hint="Name a model or an agent, or run it on this machine.")
        if modules := await submodules_of(launch.repo, launch.header.base):
            paths = few([readable(module.path) for module in modules])
            return launch.with_warning(
                f"Workers will find {paths} empty, unless the setup command fills that."
            )
        return launch

    async def prepare(self, launch: Launch, consent: Consent) -> Launch:
        return launch  # each Temporal worker checks its own keys and programs

    async def execute(
        self, run: StoredRun, objects: PythonObjects, observer: Observer, *, retry_failed: bool
    ) -> Result:
        """If the caller is cancelled, the run goes on without it."""
        async with _client_for(run) as client:
            seen = len(run.events())
            await _submit(client, observer, retry_failed=retry_failed)
            observer.on_start()
            async with _syncing(client, observer.warn):
                with observer.interrupt:
                    await _wait(client, observer, seen)
                    if observer.confirm and not run.is_remote and client.log.proposal:
                        await _run_if_agreed(client, observer)
                    if observer.confirm and run.journal.header.reason == late_check.AWAITS_CHECK:
                        await _submit(client, observer, retry_failed=False)
                        await _wait(client, observer, len(run.events()))
                if observer.interrupt.cancel_called and run.is_remote and not observer.is_leaving():
                    seen = len(run.events())
                    await _send_stop(client)
                    await run.follow(observer.on_event, seen, lambda: run.is_remote)
        if observer.interrupt.cancel_called or was_interrupted(run):
            return Result(stop="interrupted", error="Interrupted.")
        return Result()

    async def detach(
        self, run: StoredRun, program: Sequence[str], warn: Warn, *, retry_failed: bool
    ) -> dict[str, object]:
        async with _client_for(run) as client:
            await _submit(client, Observer(), retry_failed=retry_failed)
            if not await client.has_workers():
                warn(str(_no_workers(client)))
        return {}

    @asynccontextmanager
    async def connected(self, run: StoredRun, warn: Warn | None) -> AsyncIterator[None]:
        if not run.is_remote:
            yield
            return
        async with _client_for(run) as client:
            async with _syncing(client, warn):
                if warn and client.no_workers and run.is_remote:
                    queue = client.cluster.queue
                    warn(f"No worker listens to the queue {queue}, so the run waits.")
                yield
            if not warn:
                await client.sync()

    async def stop(self, run: StoredRun) -> None:
        if run.is_remote:
            async with _client_for(run) as client:
                await _send_stop(client)
                async with _syncing(client, None):
                    while run.is_remote:
                        await anyio.sleep(POLL_SECONDS)


@asynccontextmanager
async def _client_for(run: StoredRun) -> AsyncIterator["RunClient"]:
    ensure_sdk()
    from braidwork.orchestrator.temporal.client import client_for

    async with client_for(run) as client:
        yield client


async def _submit(client: "RunClient", observer: Observer, *, retry_failed: bool) -> None:
    """Start a workflow for the run, unless one has it already."""
    if not (run := client.run).is_remote:
        async with run.held():
            if head := await run.repo.resolve(run.names.branch_ref):
                await late_check.settle(run.repo, run.journal, head, observer.confirm_check)
            await client.submit(retry_failed=retry_failed, confirm=bool(observer.confirm))


async def _wait(client: "RunClient", observer: Observer, seen: int) -> None:
    """Pass on events until the run ends, or can only wait for someone who is not here."""
    run = client.run
    if not await client.has_workers():
        observer.warn(str(_no_workers(client)))
        if not await client.finds_worker(WORKER_SECONDS) and run.is_remote:
            raise _no_workers(client)

    def is_going() -> bool:
        stuck = not observer.attended and run.journal.open_questions() and run.state().idle
        return run.is_remote and not stuck

    await run.follow(observer.on_event, seen, is_going)


async def _run_if_agreed(client: "RunClient", observer: Observer) -> None:
    """The workflow has ended with a plan for the user to see. A second one runs it."""
    run, proposal = client.run, client.log.proposal
    assert observer.confirm and proposal
    if not (agreed := await observer.confirm(proposal)):
        run.journal.update(reason="The plan was declined.")
        return
    async with run.held():
        run.journal.append(Planned(proposal).edited(agreed))
        await client.submit(confirm=True)
    await _wait(client, observer, len(run.events()))


async def _send_stop(client: "RunClient") -> None:
    """The stop gets through even if the run's state cannot be fetched."""
    client.run.journal.add_command(Stop())
    try:
        await client.sync()
    finally:  # a stop that was refused must not be sent by whichever command comes next
        client.run.journal.drop_run_stops()


@asynccontextmanager
async def _syncing(client: "RunClient", warn: Callable[[str], None] | None) -> AsyncIterator[None]:
    """Sync now, and then beside the block. With `warn`, a failure is only a warning."""
    warned = False

    async def sync() -> None:
        nonlocal warned
        try:
            await client.sync()
            stuck = client.obstacle
            trouble = stuck and f"The workers are held up, and keep trying. {stuck}"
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


def _no_workers(client: "RunClient") -> UserError:
    cluster = client.cluster
    return UserError(
        f"No worker listens to the queue {cluster.queue} in the namespace {cluster.namespace}.",
        hint=f"Run {client.run.id} is waiting there, and starts when one does: "
        f"`braidwork worker --temporal {cluster.address}`. `braidwork stop` takes it back.",
    )
