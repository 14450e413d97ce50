"""Copies a run from the remote into the user's journal, trace and refs, where commands read it."""

from collections import defaultdict

from braidwork.core.errors import UserError
from braidwork.core.events import Notice, Span, SpanEnded, SpanStarted, TaskChanged
from braidwork.core.traces.json_lines import JsonLines
from braidwork.core.traces.trace import CALLS, CONTENT, EVENTS
from braidwork.core.usage import Usage
from braidwork.core.worker import Result
from braidwork.orchestrator.local.dispatcher import outcome_of
from braidwork.orchestrator.scheduling.scheduler import Announce, replay, step
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal.checkpoints import Checkpoint, decode, refs_folder
from braidwork.orchestrator.temporal.payloads import Ending
from braidwork.orchestrator.temporal.run_log import LogEntry, LostActivity, RunLog
from braidwork.workspaces import record_log
from braidwork.workspaces.checkouts import holder_of


class LocalCopy:
    """Its caller must keep other processes from doing the same meanwhile."""

    def __init__(self, run: StoredRun, ledger: RunLog) -> None:
        self._run, self._journal, self._ledger = run, run.journal, ledger
        self._pages = self._facts = 0
        self._state = State()
        self._span = Span("", "", None, "")
        self._ending: Ending | None = None
        self._lost: dict[str, LostActivity] = {}
        """Stints that were taken over. What they go on to spend counts, but not what they say."""

    async def sync(self) -> None:
        names, ledger = self._run.names, self._ledger
        # The ledger first, so that all that it speaks of is there by the second fetch.
        await ledger.catch_up()
        folders = (refs_folder(names), names.task_refs, names.attempt_refs)
        await ledger.remote.fetch((f"{folder}/*" for folder in folders), prune=True)
        copied = self._journal.copied()
        parcels = await self._parcels(copied)
        await self._move_branch()
        new = list(zip(ledger.commits, ledger.pages, strict=True))[self._pages :]
        for commit, page in new:
            if page.opening:
                self._span, self._ending = page.opening.span, None
            self._ending = self._ending or page.ending
            if commit in copied:
                self._state = replay((fact for _, fact in page.facts), self._state)
                self._facts += len(page.facts)
            else:
                for stint in list(parcels) if page.closed else page.delivered:
                    self._copy_parcels(parcels.pop(stint, {}))
                with self._journal.copying(commit):
                    self._copy_page(page)
            self._pages += 1
            self._lost |= {loss.stint: loss for loss in page.losses}
        for of_stint in parcels.values():
            self._copy_parcels(of_stint)

    async def _parcels(self, copied: set[str]) -> dict[str, dict[str, Checkpoint]]:
        """Those that are new, by stint and then by commit."""
        repo, found = self._run.repo, defaultdict[str, dict[str, Checkpoint]](dict)
        tips = await record_log.tips(repo, [refs_folder(self._run.names)])
        commits = await record_log.links(repo, (tip for tip in tips if tip not in copied))
        new = await record_log.read(repo, [commit for commit in commits if commit not in copied])
        for commit, data in new.items():
            parcel = decode(Checkpoint, data)
            found[parcel.stint][commit] = parcel
        return found

    def _copy_parcels(self, parcels: dict[str, Checkpoint]) -> None:
        journal = self._journal
        for commit, parcel in parcels.items():
            with journal.copying(commit):
                for usage in parcel.spend:
                    journal.settle("", parcel.task, usage)
                for check in parcel.checks:
                    journal.note_check(check)
                for verdict in parcel.verdicts:
                    journal.note_verdict(*verdict)
                if parcel.speaker and parcel.stint not in self._lost:
                    said = journal.conversation(parcel.task)[1][: parcel.said_before] + parcel.said
                    journal.start_conversation(parcel.task, parcel.speaker, said)
                for name in (CONTENT, CALLS, EVENTS):
                    if name in parcel.trace:
                        JsonLines(self._run.folder / name).append(parcel.trace[name])

    def _copy_page(self, page: LogEntry) -> None:
        journal, trace, span = self._journal, self._run.trace, self._span
        if page.opening:
            trace(SpanStarted(span, journal.header.goal, time=page.time))
        self._copy_losses(page)
        written = journal.length
        for when, fact in page.facts:
            self._facts += 1
            if self._facts > written:  # the first of an opening came from here
                journal.append(fact, when)
            self._state, actions = step(self._state, fact)
            for one in (action for action in actions if isinstance(action, Announce)):
                trace(TaskChanged(span, one.id, one.status, one.reason, time=page.time))
        for task, asked in page.asked.items():
            journal.withdraw_questions(task)
            journal.note_asked(task, asked)
        if page.answer is not None:
            journal.update(answer=page.answer)
        if page.closed:
            self.close(self._ending, page.time)

    def _copy_losses(self, page: LogEntry) -> None:
        if not (page.losses or page.refunds):
            return
        warnings = list(self._journal.header.warnings)
        for stint in page.refunds.keys() & self._lost.keys():
            warnings.remove(_warning(self._lost[stint]))
        for warning in (_warning(loss) for loss in page.losses if loss.stint not in page.refunds):
            self._run.trace(Notice(self._span, warning, time=page.time))
            warnings.append(warning)
        self._journal.update(warnings=tuple(warnings))

    def close(self, ending: Ending | None, when: float) -> None:
        journal = self._journal
        result = outcome_of(self._state, journal)
        if ending:
            result = Result(stop=ending.stop, error=ending.error)
        spent = sum(journal.spend().values(), Usage())
        self._run.trace(SpanEnded(self._span, result.stop, spent, result.error, time=when))
        journal.end(result, when)

    async def _move_branch(self) -> None:
        repo, branch, head = self._run.repo, self._run.names.branch, self._ledger.head
        old = await repo.resolve(self._run.names.branch_ref)
        if not head or old == head or (old and await repo.contains(old, head)):
            return
        if holder := await holder_of(repo, branch):
            cause = f"{branch} is checked out in {holder.path}, and must not move under you."
            raise UserError(cause, hint="Switch to another branch there first.")
        if old and not await repo.contains(head, old):
            cause = f"You have commits on {branch}, and the run has gone on without them."
            raise UserError(cause, hint=f"Keep them apart: `git branch -m {branch} NEW_NAME`.")
        await repo.move(self._run.names.branch_ref, old=old, new=head)


def _warning(loss: LostActivity) -> str:
    tokens, usd = loss.forfeit.tokens, loss.forfeit.usd
    rest = f"{tokens:,} tokens" + f" and ${usd:.2f}" * bool(usd)
    forfeit = f" The rest of its share, {rest}, counts against the budget." * bool(tokens or usd)
    return f"The worker that had {loss.what} was lost.{forfeit}"
