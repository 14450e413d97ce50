"""One stint on a worker: take up where the ledger stands, do the duty, and push what came of it."""

import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio

from braidwork.core.budget import Account
from braidwork.core.context import Context, Tree
from braidwork.core.errors import BraidworkError, innermost
from braidwork.core.events import Event
from braidwork.core.usage import Usage
from braidwork.orchestrator.cluster import parcels
from braidwork.orchestrator.cluster.duties import Duties
from braidwork.orchestrator.cluster.ledger import Ledger
from braidwork.orchestrator.cluster.outbox import Outbox
from braidwork.orchestrator.cluster.parcels import Standing
from braidwork.orchestrator.cluster.sites import Sites
from braidwork.orchestrator.cluster.wire import Ending, Funds, Receipt, Stint
from braidwork.orchestrator.conductor import open_braid
from braidwork.orchestrator.plans.settings import Settings, from_environment
from braidwork.orchestrator.records.journal import Header, Journal
from braidwork.orchestrator.records.recorder import Recorder
from braidwork.orchestrator.records.runs import Run
from braidwork.orchestrator.traces.exporting import exporting
from braidwork.workspaces.remote import RemoteError

PUSH_PAUSES = (0.5, 2, 8)


@dataclass
class Shift:
    """It writes to a journal and a trace of its own, which last only until they are sent."""

    stint: Stint
    sites: Sites
    _outbox: Outbox | None = None
    _duties: Duties | None = None
    _interrupted: bool = False
    _archived_before: dict[str, str] = field(default_factory=dict)

    @property
    def spent(self) -> Funds:
        return Funds.of(self._outbox.spend if self._outbox else ())

    def interrupt(self) -> None:
        self._interrupted = True
        if self._duties:
            self._duties.interrupt()

    async def serve(self) -> Receipt:
        ledger = await self.sites.ledger(self.stint.place)
        async with self.sites.alone_at(self.stint):
            await ledger.catch_up()
            with (
                closing(Journal.create(Path(":memory:"), _as_run_here(ledger.header))) as journal,
                tempfile.TemporaryDirectory(prefix="braidwork-") as folder,
            ):
                self._outbox = outbox = Outbox(self.stint, ledger, journal, Path(folder))
                await self._take_over(ledger, journal)
                standing = await self._work(ledger, journal, outbox)
                await self._hand_in(ledger, journal, outbox, standing)
        stop = standing.outcome or standing.ending
        return Receipt(self.spent, starved=bool(stop and stop.stop == "budget"))

    async def _take_over(self, ledger: Ledger, journal: Journal) -> None:
        """Have the conversation, questions and files here, wherever the last stint was."""
        task, names, repo = self.stint.task, ledger.names, ledger.remote.repo
        if self.stint.duty != "land" and (last := ledger.spoke.get(task)):
            pushed = (await parcels.fetch(ledger.remote, names, [last]))[last]
            journal.start_conversation(task, pushed[-1].speaker or "", parcels.conversation(pushed))
        if self.stint.duty == "attempt":
            journal.note_asked(task, ledger.asked.get(task, {}))
            if work := ledger.work.get(task):
                await repo.git("update-ref", names.ref(task), work.commit)
            else:
                await repo.delete([names.ref(task)])
            self._archived_before = await repo.refs(names.archive(task))

    async def _work(self, ledger: Ledger, journal: Journal, outbox: Outbox) -> Standing:
        settings, recorder = journal.header.settings, Recorder(journal)

        def on_event(event: Event) -> None:
            recorder(event)
            outbox.note(event)

        try:
            async with exporting(settings, on_event) as listener, Tree(on_event=listener) as tree:
                ctx = Context(tree, ledger.opening.span, self._account(settings), depth=2)
                self._duties = duties = await self._prepare(ledger, journal, recorder, ctx)
                if self._interrupted:
                    return Standing()
                async with anyio.create_task_group() as beside:
                    beside.start_soon(self._keep_saving, duties, outbox)
                    await duties.perform(ctx)
                    beside.cancel_scope.cancel()
                return duties.standing
        except Exception as raised:
            if not isinstance(error := innermost(raised), BraidworkError):
                raise
            standing = self._duties.standing if self._duties else Standing()
            standing.ending = Ending(error.stop, str(error))
            return standing

    def _account(self, settings: Settings) -> Account:
        """The run's, as if all but this stint's share were spent."""
        account = Account(settings.budget)
        others = Funds(settings.max_tokens or 0, settings.max_budget_usd or 0) - self.stint.share
        account.charge(Usage(others.tokens, cost_usd=others.usd))
        return account

    async def _prepare(
        self, ledger: Ledger, journal: Journal, recorder: Recorder, ctx: Context
    ) -> Duties:
        repo, names, state, head = ledger.remote.repo, ledger.names, ledger.state, ledger.head
        repo = replace(repo, git=repo.git.with_env(**ledger.opening.author))
        async with self.sites.opening(self.stint.place):
            if self.stint.duty == "land":  # this clone's branch is only the queue's scratch pad
                await repo.git("update-ref", f"refs/heads/{names.branch}", head)
            braid = await open_braid(Run(repo, names.run, journal), ledger.header.base, ctx)
        braid.queue.head = head
        return Duties(self.stint, ledger, state, braid, journal, recorder)

    async def _keep_saving(self, duties: Duties, outbox: Outbox) -> None:
        while True:
            await anyio.sleep(self.stint.save_every)
            with anyio.CancelScope(shield=True):
                # The conversation first: it must not speak of changes that the files lack.
                parcel = outbox.pack(duties.standing.model_copy(update={"outcome": None}))
                parcel.standing.asked = duties.journal.asked(self.stint.task)
                work = parcel.standing.work = await duties.work_so_far()
                await outbox.add(parcel, {work.archive: work.commit} if work else {})
                with suppress(RemoteError):  # it goes with the next
                    await outbox.send()

    async def _hand_in(
        self, ledger: Ledger, journal: Journal, outbox: Outbox, standing: Standing
    ) -> None:
        archived, task = {}, self.stint.task
        if self._duties and self.stint.duty == "attempt":
            repo, names, was = ledger.remote.repo, ledger.names, ledger.work.get(task)
            known = {*self._archived_before.values(), was and was.commit}
            commit = await repo.resolve(names.ref(task))
            standing.work = self._duties.work(commit) if commit and commit not in known else None
            others = (await repo.refs(names.archive(task))).values()  # as of forks that lost
            for number, other in enumerate((one for one in others if one not in known), 1):
                archived[f"{self._duties.work(other).archive}.{number}"] = other
        if standing.work:
            archived[standing.work.archive] = standing.work.commit
        standing.asked = journal.asked(task)
        await outbox.add(outbox.pack(standing), archived)
        for pause in PUSH_PAUSES:
            with suppress(RemoteError):
                await outbox.send()
                return
            await anyio.sleep(pause)
        await outbox.send()


def _as_run_here(header: Header) -> Header:
    """What may be written to on a machine is for whoever runs the worker to say."""
    own = {name: value for name, value in from_environment().given().items() if "sandbox" in name}
    return header.model_copy(update={"settings": header.settings.under(Settings(**own))})
