"""One stint on a worker: take up where the ledger stands, do the duty, and push what came of it."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import anyio

from braidwork.core.budget import Account
from braidwork.core.context import Context, RunScope
from braidwork.core.errors import BraidworkError, innermost
from braidwork.core.events import Event
from braidwork.core.usage import Usage
from braidwork.orchestrator.config.settings import Settings, from_environment
from braidwork.orchestrator.execution.otel import exporting
from braidwork.orchestrator.local.runner import open_workspace
from braidwork.orchestrator.scheduling.facts import AttemptEnded
from braidwork.orchestrator.storage.journal import Header, Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal import checkpoints
from braidwork.orchestrator.temporal.activity_work import ActivityWork
from braidwork.orchestrator.temporal.checkpoints import ActivityState, SavedWork
from braidwork.orchestrator.temporal.clones import Clones
from braidwork.orchestrator.temporal.payloads import ActivityInput, ActivityResult, Amount, Ending
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.orchestrator.temporal.uploader import Uploader
from braidwork.workspaces.git import GitError
from braidwork.workspaces.remote import Rejected, RemoteError
from braidwork.workspaces.run_workspace import RunWorkspace

DEPTH = 2
"""That of the orchestrator, on one machine."""
PUSH_PAUSES = (0.5, 2, 8, 30, 60, 120)
"""While the remote cannot be reached. To wait is cheaper than to do the work again."""


@asynccontextmanager
async def activity_run(stint: ActivityInput, sites: Clones) -> AsyncIterator["ActivityRun"]:
    """A stint writes to a journal and a trace of its own, which last only until they are sent."""
    ledger = await sites.ledger(stint.place)
    async with sites.alone_at(stint):
        await ledger.catch_up()
        await sites.send_parked(ledger.remote)
        with (
            closing(Journal.create(Path(":memory:"), _as_run_here(ledger.header))) as journal,
            tempfile.TemporaryDirectory(prefix="braidwork-") as folder,
        ):
            yield ActivityRun(
                stint, sites, ledger, journal, Uploader(stint, ledger, journal, Path(folder))
            )


@dataclass
class ActivityRun:
    stint: ActivityInput
    sites: Clones
    ledger: RunLog
    journal: Journal
    outbox: Uploader
    standing: ActivityState = field(default_factory=ActivityState)
    _known: set[str] = field(default_factory=set)
    """The task's commits from before this stint."""

    async def serve(self, recalled: anyio.Event) -> ActivityResult:
        """If it is recalled, it saves what it has, for another stint to go on with."""
        await self._take_over()
        try:
            if self.stint.name not in self.ledger.losses:  # else it was given up before it began
                await self._work(recalled)
        except Exception as raised:
            error = innermost(raised)
            if isinstance(error, GitError) or not isinstance(error, BraidworkError):
                raise  # it may be this machine's fault, so another is to try
            self.standing.ending = Ending(error.stop, str(error))
        finally:
            await self._hand_in()
        ended = self.standing.outcome or self.standing.ending
        return ActivityResult(
            Amount.of(self.outbox.spend), starved=bool(ended and ended.stop == "budget")
        )

    async def _take_over(self) -> None:
        """Have the conversation, questions and files here, wherever the last stint was."""
        task, ledger, journal = self.stint.task, self.ledger, self.journal
        names, repo = ledger.names, ledger.remote.repo
        if self.stint.duty != "land" and (last := ledger.spoke.get(task)):
            pushed = (await checkpoints.fetch(ledger.remote, names, [last]))[last]
            journal.start_conversation(
                task, pushed[-1].speaker or "", checkpoints.conversation(pushed)
            )
        if self.stint.duty == "attempt":
            journal.note_asked(task, ledger.asked.get(task, {}))
            self._known = set((await repo.refs(names.archive(task))).values())
            if work := ledger.work.get(task):
                await repo.put(names.ref(task), work.commit)
                self._known.add(work.commit)
            else:
                await repo.delete([names.ref(task)])

    async def _work(self, recalled: anyio.Event) -> None:
        settings, recorder = self.journal.header.settings, Recorder(self.journal)

        def on_event(event: Event) -> None:
            recorder(event)
            self.outbox.note(event)

        async def heed_recall() -> None:
            await recalled.wait()
            duties.interrupt()

        async with exporting(settings, on_event) as listener, RunScope(on_event=listener) as tree:
            ctx = Context(tree, self.ledger.opening.span, self._account(settings), depth=DEPTH)
            state = self.ledger.state  # with the head, before the ledger can go on
            workspace = await self._workspace(self.ledger.head, ctx)
            duties = ActivityWork(
                self.stint, self.ledger, state, workspace, self.journal, recorder, self.standing
            )
            async with anyio.create_task_group() as beside:
                beside.start_soon(heed_recall)
                beside.start_soon(self._keep_saving, duties)
                await duties.perform(ctx)
                beside.cancel_scope.cancel()

    def _account(self, settings: Settings) -> Account:
        """The run's, as if all but this stint's share were spent."""
        account = Account(settings.budget)
        others = Amount(settings.max_tokens or 0, settings.max_budget_usd or 0) - self.stint.share
        account.charge(Usage(others.tokens, cost_usd=others.usd))
        return account

    async def _workspace(self, head: str, ctx: Context) -> RunWorkspace:
        ledger, repo = self.ledger, self.ledger.remote.repo
        repo = replace(repo, git=repo.git.with_env(**ledger.opening.author))
        async with self.sites.opening(self.stint.place):
            if self.stint.duty == "land":  # this clone's branch is only the queue's scratch pad
                await repo.put(ledger.names.branch_ref, head)
            run = StoredRun(repo, ledger.names.run, self.journal)
            workspace = await open_workspace(run, ledger.header.base, ctx)
        workspace.queue.head = head
        if self.stint.duty == "attempt":  # the ledger has the files that go with its conversation
            workspace.pool.mark_saved(ledger.names.ref(self.stint.task))
        return workspace

    async def _keep_saving(self, duties: ActivityWork) -> None:
        while True:
            await anyio.sleep(self.stint.save_every)
            with anyio.CancelScope(shield=True), suppress(RemoteError):  # it goes with the next
                self.outbox.pack()  # first: a conversation must not be ahead of its files
                standing = self.standing.model_copy(deep=True, update={"outcome": None})
                await self._send(standing, await duties.work_so_far())

    async def _hand_in(self) -> None:
        task, standing, repo = self.stint.task, self.standing, self.ledger.remote.repo
        work, others = None, []
        if self.stint.duty == "attempt":
            work = await repo.resolve(self.ledger.names.ref(task))
            others = list((await repo.refs(self.ledger.names.archive(task))).values())
        new = [commit for commit in others if commit not in self._known]
        self.outbox.pack()
        standing.final = True
        work = None if work in self._known else work
        try:
            await _persist(partial(self._send, standing, work, new))
        except RemoteError as error:
            where = await self.sites.park(self.ledger.remote, self._archived(work, new))
            if not (isinstance(error, Rejected) and standing.outcome):
                raise
            # It may be for what is in this one task, such as a large file or a secret.
            said = f"{error.cause} Its work is kept on {where}." if where else error.cause
            standing.outcome = AttemptEnded(task, "failed", standing.outcome.base, error=said)
            self.journal.withdraw_questions(task)
            self.outbox.keep_only_spend()
            await self._send(standing, None)

    async def _send(
        self, standing: ActivityState, work: str | None, others: Sequence[str] = ()
    ) -> None:
        archived = self._archived(work, others)
        standing.asked = self.journal.asked(self.stint.task)
        standing.work = SavedWork(commit=work, archive=next(iter(archived))) if work else None
        await self.outbox.send(standing, archived)

    def _archived(self, work: str | None, others: Sequence[str]) -> dict[str, str]:
        """Refs that are this stint's alone: for its work, and any more, as of losing forks."""
        own = f"{self.ledger.names.archive(self.stint.task)}/{self.stint.page}"
        refs = {own: work} if work else {}
        return refs | {f"{own}.{number}": commit for number, commit in enumerate(others, 1)}


async def _persist(send: Callable[[], Awaitable[None]]) -> None:
    for tries, pause in enumerate(PUSH_PAUSES):
        try:
            await send()
            return
        except RemoteError as error:
            if isinstance(error, Rejected) and tries:  # once can be a lock that another push held
                raise
        await anyio.sleep(pause)
    await send()


def _as_run_here(header: Header) -> Header:
    """What may be written to on a machine is for whoever runs the worker to say."""
    own = {name: value for name, value in from_environment().given().items() if "sandbox" in name}
    return header.model_copy(update={"settings": header.settings.under(Settings(**own))})
