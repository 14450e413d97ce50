"""Temporal activity: restore a task from the run log, work on it, and push checkpoints."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import anyio

from braidwork.core.budget import Account
from braidwork.core.context import Context, RunScope
from braidwork.core.errors import BraidworkError, UserError, innermost
from braidwork.core.events import Event
from braidwork.core.usage import Usage
from braidwork.orchestrator.config.settings import Settings, from_environment
from braidwork.orchestrator.execution.late_check import AWAITS_CHECK
from braidwork.orchestrator.execution.otel import exporting
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.scheduling.facts import AttemptEnded
from braidwork.orchestrator.storage.header import Header, LateCheck
from braidwork.orchestrator.storage.journal import Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal import checkpoints
from braidwork.orchestrator.temporal.activity_kinds import ActivityWork
from braidwork.orchestrator.temporal.checkpoints import ActivityState, SavedWork
from braidwork.orchestrator.temporal.clones import Clones
from braidwork.orchestrator.temporal.payloads import ActivityInput, ActivityResult, Amount, Ending
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.orchestrator.temporal.uploader import Uploader
from braidwork.workspaces.git import GitError
from braidwork.workspaces.remote import Rejected, RemoteError

DEPTH = 2
"""The depth of the orchestrator's span on the local backend."""
PUSH_PAUSES = (0.5, 2, 8, 30, 60, 120)
"""While the remote cannot be reached. To wait is cheaper than to do the work again."""


@asynccontextmanager
async def activity_run(activity: ActivityInput, clones: Clones) -> AsyncIterator["ActivityRun"]:
    """An activity has a journal and a trace of its own, which last only until they are pushed."""
    log = await clones.log(activity.place)
    async with clones.exclusive(activity):
        await log.catch_up()
        await clones.send_parked(log.remote)
        with (
            closing(Journal.create(Path(":memory:"), _with_local_sandbox(log.header))) as journal,
            tempfile.TemporaryDirectory(prefix="braidwork-") as folder,
        ):
            uploader = Uploader(activity, log, journal, Path(folder))
            yield ActivityRun(activity, clones, log, journal, uploader)


@dataclass
class ActivityRun:
    activity: ActivityInput
    clones: Clones
    log: RunLog
    journal: Journal
    uploader: Uploader
    standing: ActivityState = field(default_factory=ActivityState)
    _known: set[str] = field(default_factory=set)
    """The task's commits from before this activity."""

    async def serve(self, cancelled: anyio.Event) -> ActivityResult:
        """If it is cancelled, it saves what it has, for another activity to continue."""
        await self._restore()
        try:
            if self.activity.name not in self.log.losses:  # else it was given up before it began
                await self._work(cancelled)
        except Exception as raised:
            error = innermost(raised)
            if isinstance(error, GitError) or not isinstance(error, BraidworkError):
                raise  # it may be this machine's fault, so another is to try
            self.standing.ending = Ending(error.stop, str(error))
        finally:
            await self._push_result()
        ended = self.standing.outcome or self.standing.ending
        out_of_budget = bool(ended and ended.stop == "budget")
        return ActivityResult(Amount.of(self.uploader.spend), starved=out_of_budget)

    async def _restore(self) -> None:
        """Fetch the conversation, questions and files, whichever worker had them last."""
        task, log, journal = self.activity.task, self.log, self.journal
        names, repo, key = log.names, log.remote.repo, self.uploader.conversation
        if self.activity.duty != "land" and (last := log.spoke.get(key)):
            pushed = (await checkpoints.fetch(log.remote, names, [last]))[last]
            journal.start_conversation(
                key, pushed[-1].speaker or "", checkpoints.conversation(pushed)
            )
        if self.activity.duty == "attempt":
            journal.note_asked(task, log.asked.get(task, {}))
            self._known = set((await repo.refs(names.archive(task))).values())
            if work := log.work.get(task):
                await repo.put(names.ref(task), work.commit)
                self._known.add(work.commit)
            else:
                await repo.delete([names.ref(task)])

    async def _work(self, cancelled: anyio.Event) -> None:
        settings, recorder = self.journal.header.settings, Recorder(self.journal)

        def on_event(event: Event) -> None:
            recorder(event)
            self.uploader.note(event)

        async def watch_for_cancel() -> None:
            await cancelled.wait()
            doing.interrupt()

        async with exporting(settings, on_event) as listener, RunScope(on_event=listener) as tree:
            ctx = Context(tree, self.log.opening.span, self._account(settings), depth=DEPTH)
            state = self.log.state  # with the head, before the log can advance
            runtime = await self._runtime(self.log.head, recorder, ctx)
            doing = ActivityWork(self.activity, self.log, state, runtime, self.standing)
            async with anyio.create_task_group() as beside:
                beside.start_soon(watch_for_cancel)
                beside.start_soon(self._keep_saving, doing)
                await doing.perform(ctx)
                beside.cancel_scope.cancel()

    def _account(self, settings: Settings) -> Account:
        """The run's account, as if all but this activity's allocation were spent."""
        account = Account(settings.budget)
        limit = Amount(settings.max_tokens or 0, settings.max_budget_usd or 0)
        others = limit - self.activity.share
        account.charge(Usage(others.tokens, cost_usd=others.usd))
        return account

    async def _runtime(self, head: str, recorder: Recorder, ctx: Context) -> Runtime:
        log, repo = self.log, self.log.remote.repo
        repo = replace(repo, git=repo.git.with_env(**log.opening.author))
        async with self.clones.opening(self.activity.place):
            if self.activity.duty == "land":  # this clone's branch is only the queue's scratch pad
                await repo.put(log.names.branch_ref, head)
            run = StoredRun(repo, log.names.run, self.journal)
            header = self.journal.header
            registry = WorkerRegistry(header.settings, linters=header.linters)
            confirm = _stop_to_ask if log.opening.confirm else None
            runtime = await Runtime.open(run, registry, recorder, ctx, confirm)
        runtime.workspace.queue.head = head
        if self.activity.duty == "attempt":  # the run log has the files of its conversation
            runtime.workspace.pool.mark_saved(log.names.ref(self.activity.task))
        return runtime

    async def _keep_saving(self, doing: ActivityWork) -> None:
        while True:
            await anyio.sleep(self.activity.save_every)
            with anyio.CancelScope(shield=True), suppress(RemoteError):  # it goes with the next
                self.uploader.pack()  # first: a conversation must not be ahead of its files
                standing = self.standing.model_copy(deep=True, update={"outcome": None})
                await self._send(standing, await doing.work_so_far())
                if self.activity.duty == "attempt":  # the user may have sent it a message
                    await self.log.catch_up()
                    doing.runtime.attempts.deliver(self.log.state.tasks[self.activity.task])

    async def _push_result(self) -> None:
        task, standing, repo = self.activity.task, self.standing, self.log.remote.repo
        work, others = None, []
        if self.activity.duty == "attempt":
            work = await repo.resolve(self.log.names.ref(task))
            others = list((await repo.refs(self.log.names.archive(task))).values())
        new = [commit for commit in others if commit not in self._known]
        self.uploader.pack()
        standing.final = True
        work = None if work in self._known else work
        try:
            await _with_retries(partial(self._send, standing, work, new))
        except RemoteError as error:
            where = await self.clones.park(self.log.remote, self._archived(work, new))
            if not (isinstance(error, Rejected) and standing.outcome):
                raise
            # It may be for what is in this one task, such as a large file or a secret.
            said = f"{error.cause} Its work is kept on {where}." if where else error.cause
            standing.outcome = AttemptEnded(task, "failed", standing.outcome.base, error=said)
            self.journal.withdraw_questions(task)
            self.uploader.keep_only_spend()
            await self._send(standing, None)

    async def _send(
        self, standing: ActivityState, work: str | None, others: Sequence[str] = ()
    ) -> None:
        archived = self._archived(work, others)
        standing.asked = self.journal.asked(self.activity.task)
        standing.work = SavedWork(commit=work, archive=next(iter(archived))) if work else None
        await self.uploader.send(standing, archived)

    def _archived(self, work: str | None, others: Sequence[str]) -> dict[str, str]:
        """This activity's own refs: one for its work, and one for each other, such as a fork's."""
        own = f"{self.log.names.archive(self.activity.task)}/{self.activity.page}"
        refs = {own: work} if work else {}
        return refs | {f"{own}.{number}": commit for number, commit in enumerate(others, 1)}


async def _stop_to_ask(proposal: LateCheck) -> bool:
    """The user is at another machine, so the workflow ends, and their client starts another."""
    raise UserError(AWAITS_CHECK)


async def _with_retries(send: Callable[[], Awaitable[None]]) -> None:
    for tries, pause in enumerate(PUSH_PAUSES):
        try:
            await send()
            return
        except RemoteError as error:
            if isinstance(error, Rejected) and tries:  # once can be a lock that another push held
                raise
        await anyio.sleep(pause)
    await send()


def _with_local_sandbox(header: Header) -> Header:
    """Whoever runs a Temporal worker decides what may be written to on its machine."""
    own = {name: value for name, value in from_environment().given().items() if "sandbox" in name}
    return header.model_copy(update={"settings": header.settings.under(Settings(**own))})
