"""Copies a run from the remote into the user's journal, trace and refs, where commands read it."""

from collections import defaultdict

from braidwork.core.errors import UserError
from braidwork.core.events import Notice, Span, SpanEnded, SpanStarted, TaskChanged
from braidwork.core.traces.json_lines import JsonLines
from braidwork.core.traces.trace import CALLS, CONTENT, EVENTS
from braidwork.core.usage import Usage
from braidwork.core.worker import Result
from braidwork.orchestrator.scheduling.actions import Announce
from braidwork.orchestrator.scheduling.scheduler import replay, step
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.report import outcome_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal.checkpoints import Checkpoint, decode, refs_folder
from braidwork.orchestrator.temporal.payloads import Ending
from braidwork.orchestrator.temporal.run_log import LogEntry, LostActivity, RunLog
from braidwork.workspaces import record_log
from braidwork.workspaces.checkouts import holder_of


class LocalCopy:
    """The caller must hold a lock, so that no other process copies at the same time."""

    def __init__(self, run: StoredRun, log: RunLog) -> None:
        self._run, self._journal, self._log = run, run.journal, log
        self._entries = self._facts = 0
        self._state = State()
        self._span = Span("", "", None, "")
        self._ending: Ending | None = None
        self._lost: dict[str, LostActivity] = {}
        """Activities that were given up. What they still spend counts, but not their messages."""

    async def sync(self) -> None:
        names, log = self._run.names, self._log
        # The log first, so that the second fetch brings all the refs that it names.
        await log.catch_up()
        folders = (refs_folder(names), names.task_refs, names.attempt_refs)
        await log.remote.fetch((f"{folder}/*" for folder in folders), prune=True)
        copied = self._journal.copied()
        checkpoints = await self._new_checkpoints(copied)
        await self._move_branch()
        new = list(zip(log.commits, log.entries, strict=True))[self._entries :]
        for commit, entry in new:
            if entry.opening:
                self._span, self._ending = entry.opening.span, None
            self._ending = self._ending or entry.ending
            if commit in copied:
                self._state = replay((fact for _, fact in entry.facts), self._state)
                self._facts += len(entry.facts)
            else:
                for activity in list(checkpoints) if entry.closed else entry.delivered:
                    self._copy_checkpoints(checkpoints.pop(activity, {}))
                with self._journal.copying(commit):
                    self._copy_entry(entry)
            self._entries += 1
            self._lost |= {loss.stint: loss for loss in entry.losses}
        for of_activity in checkpoints.values():
            self._copy_checkpoints(of_activity)

    async def _new_checkpoints(self, copied: set[str]) -> dict[str, dict[str, Checkpoint]]:
        """The checkpoints that are not copied yet, by activity and then by commit."""
        repo, found = self._run.repo, defaultdict[str, dict[str, Checkpoint]](dict)
        tips = await record_log.tips(repo, [refs_folder(self._run.names)])
        commits = await record_log.links(repo, (tip for tip in tips if tip not in copied))
        new = await record_log.read(repo, [commit for commit in commits if commit not in copied])
        for commit, data in new.items():
            checkpoint = decode(Checkpoint, data)
            found[checkpoint.stint][commit] = checkpoint
        return found

    def _copy_checkpoints(self, checkpoints: dict[str, Checkpoint]) -> None:
        journal = self._journal
        for commit, checkpoint in checkpoints.items():
            with journal.copying(commit):
                for usage in checkpoint.spend:
                    journal.charge("", checkpoint.task, usage)
                for check in checkpoint.checks:
                    journal.note_check(check)
                for verdict in checkpoint.verdicts:
                    journal.note_verdict(*verdict)
                if checkpoint.speaker and checkpoint.stint not in self._lost:
                    key = checkpoint.conversation or checkpoint.task
                    _, said = journal.conversation(key)
                    said[checkpoint.said_before :] = checkpoint.said
                    journal.start_conversation(key, checkpoint.speaker, said)
                for name in (CONTENT, CALLS, EVENTS):
                    if name in checkpoint.trace:
                        JsonLines(self._run.folder / name).append(checkpoint.trace[name])

    def _copy_entry(self, entry: LogEntry) -> None:
        journal, trace, span = self._journal, self._run.trace, self._span
        if entry.opening:
            trace(SpanStarted(span, journal.header.goal, time=entry.time))
        self._copy_losses(entry)
        written = journal.length
        for when, fact in entry.facts:
            self._facts += 1
            if self._facts > written:  # a submission's first facts came from this journal
                journal.append(fact, when)
            self._state, actions = step(self._state, fact)
            for one in (action for action in actions if isinstance(action, Announce)):
                trace(TaskChanged(span, one.id, one.status, one.reason, time=entry.time))
        for task, asked in entry.asked.items():
            journal.withdraw_questions(task)
            journal.note_asked(task, asked)
        for number, refusal in entry.changes.items():
            if refusal:
                journal.refuse(number, refusal)
            journal.mark_applied(number)
        if entry.answer is not None:
            journal.update(answer=entry.answer)
        if entry.late_check:
            journal.update(**journal.header.changes_for(entry.late_check))
        if entry.closed:
            self.close(self._ending, entry.time)

    def _copy_losses(self, entry: LogEntry) -> None:
        if not (entry.losses or entry.refunds):
            return
        warnings = list(self._journal.header.warnings)
        for activity in entry.refunds.keys() & self._lost.keys():
            warnings.remove(_warning(self._lost[activity]))
        for warning in (_warning(loss) for loss in entry.losses if loss.stint not in entry.refunds):
            self._run.trace(Notice(self._span, warning, time=entry.time))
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
        repo, branch, head = self._run.repo, self._run.names.branch, self._log.head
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
    lost = f"The worker that had {loss.what} was lost."
    if not (tokens or usd):
        return lost
    rest = f"{tokens:,} tokens and ${usd:.2f}" if usd else f"{tokens:,} tokens"
    # A refund finds this warning in the journal by its text, so the wording must stay.
    return f"{lost} The rest of its share, {rest}, counts against the budget."
