"""The user's end of a run on Temporal: submits it, sends it commands, and fetches its state."""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

import anyio
from temporalio.client import Client, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from braidwork.agents.bridge import Bridge
from braidwork.core.context import RunScope
from braidwork.core.errors import UserError
from braidwork.core.events import Span
from braidwork.core.files import locked
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.scheduling.commands import Change, Stop, work_in
from braidwork.orchestrator.scheduling.facts import RunOpened
from braidwork.orchestrator.storage.header import Cluster
from braidwork.orchestrator.storage.journal import POLL_SECONDS
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal import connection, payloads
from braidwork.orchestrator.temporal.checkpoints import encode
from braidwork.orchestrator.temporal.payloads import Amount, Answer, RunLocation, WorkflowInput
from braidwork.orchestrator.temporal.run_log import LogEntry, PushedChange, RunLog, Submission
from braidwork.orchestrator.temporal.sync import LocalCopy
from braidwork.workspaces import record_log
from braidwork.workspaces.remote import Remote
from braidwork.workspaces.repository import Repository

T = TypeVar("T")
Handle = WorkflowHandle[Any, Any]
SILENCE_SECONDS = 20.0
RECONNECT_SECONDS = 10.0
"""A server that has just restarted knows of no worker yet."""
HISTORY_EVENTS = 4_000
EVENTS_A_JOB = 16
"""A wide run gets a longer history, since its tasks must all end before it continues as new."""


@asynccontextmanager
async def _bridge() -> AsyncIterator[Bridge]:
    async with RunScope() as tree, Bridge(tree) as bridge:
        yield bridge


async def locate(repo: Repository, address: str, remote: str) -> Cluster:
    """Raises UserError unless both the server and the remote can be reached."""
    url = (await Remote.named(repo, remote)).url
    async with _bridge() as bridge:
        namespace = (await bridge.run_on_asyncio(connection.connect(address))).namespace
    return Cluster(address=address, namespace=namespace, queue=connection.task_queue(), remote=url)


@asynccontextmanager
async def client_for(run: StoredRun) -> AsyncIterator["RunClient"]:
    async with _bridge() as bridge:
        yield RunClient(run, bridge)


class RunClient:
    def __init__(self, run: StoredRun, bridge: Bridge) -> None:
        cluster = run.journal.header.cluster
        assert cluster
        self.run, self.cluster, self._bridge = run, cluster, bridge
        self.log = RunLog(Remote(run.repo, cluster.remote), run.id)
        self.obstacle = ""
        """Why workers fail to write the run log, while they keep trying."""
        self.no_workers = False
        """Whether no worker was listening at the last sync."""
        self._copy = LocalCopy(run, self.log)
        self._client: Client | None = None
        self._answered: set[str] = set()
        self._sent: set[int] = set()
        self._stopping = False

    async def submit(self, *, retry_failed: bool = False, confirm: bool = False) -> None:
        """Start a workflow for a locked run, with all the facts that the run log lacks."""
        run, journal, log = self.run, self.run.journal, self.log
        await self._call(self._has_workers)  # with no server, nothing is pushed
        async with locked(run.folder / "mirror.lock"):
            await self._copy.sync()
            entry = await self._submission(retry_failed, confirm)
            was = await self._branch_on_remote(entry.head or "")
            await log.write(entry, after=len(log.entries), branch_was=was)
            id = f"braidwork-{run.id}-{len(log.entries)}"
            journal.drop_run_stops()
            journal.update(workflow=id, ended=None, stopped=False, reason="")
            await self._copy.sync()
            await self._call(
                lambda client: client.start_workflow(
                    payloads.WORKFLOW,
                    self._input(),
                    id=id,
                    task_queue=self.cluster.queue,
                    task_timeout=timedelta(seconds=max(SILENCE_SECONDS, 5)),
                )
            )

    async def sync(self) -> None:
        """Bring the journal up to date, and pass on the answers and stops that were put in it."""
        async with locked(self.run.folder / "mirror.lock"):
            if not (id := self.run.journal.header.workflow):
                return
            try:
                await self._copy.sync()
            except UserError as trouble:
                await self._send_without_state(id, trouble)
                raise
            if not self.run.is_remote:
                return
            self.no_workers = not await self.has_workers()
            ending, self.obstacle = await self._call(
                lambda client: connection.health_of(client, id)
            )
            if ending:
                await self._copy.sync()  # it may have ended in good order just now
                if self.run.is_remote:
                    self._copy.close(ending, time.time())
            if self.run.is_remote:
                with anyio.CancelScope(shield=True):  # a stop that has been taken must be sent
                    await self._send_commands(id)

    async def _send_without_state(self, id: str, trouble: UserError) -> None:
        """Even if its state cannot be fetched, a run must stop spending when it is told to."""
        ending, self.obstacle = await self._call(lambda client: connection.health_of(client, id))
        if not ending:
            with anyio.CancelScope(shield=True):
                await self._send_commands(id)
        elif ending.stop == "interrupted":  # so no log entry will say that it ended
            self._copy.close(ending, time.time())
        if self._stopping:
            raise UserError(f"The run was told to stop. {trouble.cause}", hint=trouble.hint)

    async def _send_commands(self, id: str) -> None:
        for name, approved in self._answers().items():
            if name not in self._answered:
                await self._signal(id, "answer", Answer(name, approved))
                self._answered.add(name)
        for number, command in self.run.journal.pending_commands().items():
            if isinstance(command, Stop):
                await self._signal(id, "stop", command.task)
                self.run.journal.mark_applied(number)
                self._stopping |= command.task is None
        for number, change in self.run.journal.pending_changes().items():
            if number not in self._sent:  # it stays pending until the run log has it
                await self._push_change(number, change)
                await self._signal(id, "change", number)
                self._sent.add(number)
        if self._stopping and (self.obstacle or not await self.finds_worker(RECONNECT_SECONDS)):
            # No worker will act on the signal. Any worker still saves what it has.
            await self._tell(id, lambda handle: handle.terminate(reason="it was stopped"))

    async def _push_change(self, number: int, change: Change) -> None:
        record, ref = encode(PushedChange(command=change)), self.log.change_ref(number)
        carried = filter(None, (work.commit for work in work_in(change)))
        commit = await record_log.extend(self.run.repo, None, record, carried)
        await self.log.remote.push({ref: commit})

    async def finds_worker(self, seconds: float) -> bool:
        deadline = anyio.current_time() + seconds
        while not (found := await self.has_workers()) and anyio.current_time() < deadline:
            await anyio.sleep(POLL_SECONDS)
        return found

    async def has_workers(self) -> bool:
        return await self._call(self._has_workers)

    async def _has_workers(self, client: Client) -> bool:
        return await connection.has_workers(client, self.cluster.queue)

    def _answers(self) -> dict[str, bool]:
        asked = self.run.journal.asked
        given = {name: asked(task).get(command) for name, task, command in self.log.questions()}
        return {name: approved for name, approved in given.items() if approved is not None}

    async def _submission(self, retry_failed: bool, confirm: bool) -> LogEntry:
        run, header = self.run, self.run.journal.header
        settings, now = header.settings, time.time()
        can_repair = WorkerRegistry(settings).repairs_anything
        # Attended, since to wait for an answer costs a workflow nothing.
        opened = RunOpened(settings.jobs, settings.max_repairs, can_repair, retry_failed, True)
        opened = replace(opened, verify=settings.verify)
        opening = Submission(
            header=header.as_document(),
            span=Span(secrets.token_hex(16), secrets.token_hex(8), None, "run"),
            author=await run.repo.author(),
            confirm=confirm,
        )
        entry = LogEntry(
            opening=opening,
            facts=[*run.journal.timeline()[len(self.log.facts()) :], (now, opened)],
            head=await run.repo.resolve(run.names.branch_ref) or header.base,
            answers=self._answers(),
        )
        for _, fact in entry.facts:
            entry.carry(fact, run.names)
        return entry

    async def _branch_on_remote(self, head: str) -> str | None:
        branch = self.run.names.branch
        there = await self.log.remote.tip(self.run.names.branch_ref)
        if there and not await self.run.repo.contains(head, there):
            cause = f"{branch} has commits on the remote that the run did not make."
            hint = f"Take them: `git fetch {self.cluster.remote} {branch}:{branch}`, and resume."
            raise UserError(cause, hint=hint)
        return there

    def _input(self) -> WorkflowInput:
        journal, settings = self.run.journal, self.run.journal.header.settings
        forfeits = (loss.forfeit for loss in self.log.losses.values())
        return WorkflowInput(
            RunLocation(self.run.id, self.cluster.remote),
            limit=Amount(settings.max_tokens or 0, settings.max_budget_usd or 0),
            spent=sum(forfeits, Amount.of(usage for _, usage in journal.charges())),
            deadline=settings.timeout and time.time() + settings.timeout,
            silence=SILENCE_SECONDS,
            history=HISTORY_EVENTS + EVENTS_A_JOB * settings.jobs,
        )

    async def _signal(self, id: str, name: str, value: object) -> None:
        await self._tell(id, lambda handle: handle.signal(name, args=[value]))

    async def _tell(self, id: str, what: Callable[[Handle], Awaitable[None]]) -> None:
        async def tell(client: Client) -> None:
            try:
                await what(client.get_workflow_handle(id))
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:  # else it has just ended
                    raise

        await self._call(tell)

    async def _call(self, ask: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        address, there = self.cluster.address, self._bridge.run_on_asyncio
        if not self._client:
            self._client = await there(connection.connect(address, self.cluster.namespace))
        try:
            with anyio.fail_after(connection.PATIENCE_SECONDS):
                return await there(ask(self._client))
        except (RPCError, TimeoutError) as error:
            raise connection.Unreachable(address, error) from None
