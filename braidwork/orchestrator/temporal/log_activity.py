"""Temporal activity: append the workflow's pending changes to the run log, and return new facts."""

from collections.abc import Sequence

from braidwork.core.errors import UserError
from braidwork.orchestrator.execution.attempts import AWAITS_APPROVAL
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Halted, Paused, TaskStopped
from braidwork.orchestrator.scheduling.policy import with_decision
from braidwork.orchestrator.scheduling.scheduler import step
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.temporal import checkpoints, payloads
from braidwork.orchestrator.temporal.checkpoints import ActivityState, Checkpoint, decode
from braidwork.orchestrator.temporal.payloads import (
    Amount,
    Completion,
    LogRequest,
    LogUpdate,
    PendingWrites,
)
from braidwork.orchestrator.temporal.run_log import LogEntry, LostActivity, PushedChange, RunLog
from braidwork.workspaces import record_log
from braidwork.workspaces.remote import Rejected, RemoteError

LATE_RESULT_SECONDS = 1800
"""A worker that was only cut off, as by a restart of the server, still says what it spent."""


async def append_to_log(log: RunLog, request: LogRequest) -> LogUpdate:
    """Safe to retry: an entry that is there already is not written twice."""
    if len(log.entries) < request.page or not request.errands:
        await log.catch_up()
    if request.errands and len(log.entries) == request.page:
        entry = await _entry_for(log, request.errands)
        try:
            await log.write(entry, after=request.page, branch_was=log.head)
        except RemoteError:
            await log.catch_up()
            if len(log.entries) == request.page:
                await _ensure_branch_is_ours(log)
                raise
    rest = payloads.pack(log.facts(since=request.page))[request.skip :]
    header = log.header
    return LogUpdate(
        pages=len(log.entries),
        facts=rest[: payloads.PART_CHARACTERS],
        more=len(rest) > payloads.PART_CHARACTERS,
        base_checked=log.green is not None or not header.settings.check,
        planning=header.needs_planning(log.state),
        refunded=log.refunded,
        troubled=log.ending is not None,
    )


async def _entry_for(log: RunLog, pending: PendingWrites) -> LogEntry:
    entry = LogEntry(ending=pending.halt, closed=pending.close)
    if pending.halt:  # first, or the end of one task would start the next
        _tell(entry, Halted(pending.halt.error or pending.halt.stop))
    entry.delivered = [one.stint for one in pending.deliveries if one.stint]
    missed = [loss for loss in log.losses.values() if entry.time < loss.time + LATE_RESULT_SECONDS]
    wanted = [*entry.delivered, *(loss.stint for loss in missed)]
    pushed = await checkpoints.fetch(log.remote, log.names, wanted)
    for completion in pending.deliveries:
        _add_completion(log, entry, completion, pushed.get(completion.stint or "", []))
    for loss in (*missed, *entry.losses):
        if (late := pushed[loss.stint]) and late[-1].standing.final:
            entry.refunds[loss.stint] = loss.share - _spent(late)
    _add_commands(log, entry, pending)
    state = log.state
    for index, (when, fact) in enumerate(entry.facts):
        entry.facts[index] = when, (fact := with_decision(state, fact))
        state, _ = step(state, fact)
    await _add_changes(log, entry, state, pending.changes)
    return entry


async def _add_changes(log: RunLog, entry: LogEntry, state: State, numbers: Sequence[int]) -> None:
    """Each is applied once, however often it is signalled."""
    for number in sorted(set(numbers) - log.changes):
        repo, ref = log.remote.repo, log.change_ref(number)
        await log.remote.fetch([ref])
        (data,) = (await record_log.read(repo, await record_log.tips(repo, [ref]))).values()
        try:
            fact = decode(PushedChange, data).command.fact(state)
        except UserError as error:
            entry.changes[number] = error.cause
            continue
        entry.changes[number] = ""
        entry.carry(fact, log.names)
        _tell(entry, fact)
        state, _ = step(state, fact)


def _add_commands(log: RunLog, entry: LogEntry, pending: PendingWrites) -> None:
    """Add the user's answers and stops. Each may arrive twice, or too late."""
    given = {answer.question: answer.approved for answer in reversed(pending.answers)}
    questions = [(name, task) for name, task, _ in log.questions()]
    entry.answers = {name: given[name] for name, _ in questions if name in given}
    unanswered = {task for name, task in questions if name not in given}
    ending = {completion.task for completion in pending.deliveries}
    for task in dict.fromkeys(task for _, task in questions):
        if task not in unanswered | ending and log.state.tasks[task].status == "waiting":
            _tell(entry, Paused(task, None))
    for task in pending.dismissed:
        if task in log.state.tasks:
            _tell(entry, TaskStopped(task))


def _add_completion(
    log: RunLog, entry: LogEntry, completion: Completion, pushed: Sequence[Checkpoint]
) -> None:
    task, standing = completion.task, pushed[-1].standing if pushed else ActivityState()
    entry.facts += standing.facts
    if standing.work:
        entry.work[task] = standing.work
    if pushed and pushed[-1].speaker:
        entry.spoke[pushed[-1].conversation or task] = pushed[-1].stint
    asked = standing.asked if pushed else log.asked.get(task, {})
    if completion.lost is not None and not standing.final:  # what was approved may have run
        asked = {command: answer for command, answer in asked.items() if answer is None}
    if asked != log.asked.get(task, {}) or (pushed and asked):
        entry.asked[task] = asked
    if completion.duty == "attempt" and (outcome := _outcome(log, completion, standing)):
        _tell(entry, outcome)
    if standing.head and standing.head != log.head:
        entry.head = standing.head
    for name in ("green", "answer", "proposal", "late_check"):
        if (value := getattr(standing, name)) is not None:
            setattr(entry, name, value)
    if (ending := standing.ending) and (completion.last or ending.stop != "budget"):
        entry.ending = entry.ending or ending
        _tell(entry, Halted(ending.error or ending.stop))
    if completion.stint and completion.lost is not None:
        what = task or {"land": "the merge queue", "plan": "the planner"}[completion.duty]
        share, rest = completion.lost, completion.lost - _spent(pushed)
        loss = LostActivity(
            stint=completion.stint, what=what, time=entry.time, share=share, forfeit=rest
        )
        entry.losses.append(loss)


def _spent(pushed: Sequence[Checkpoint]) -> Amount:
    return Amount.of(usage for checkpoint in pushed for usage in checkpoint.spend)


def _outcome(log: RunLog, completion: Completion, standing: ActivityState) -> AttemptEnded | None:
    """None if the attempt is to continue: with more budget, an answer, or another worker."""
    outcome = standing.outcome
    if completion.last:
        stopped = AttemptEnded(completion.task, "interrupted", log.head, error="It was stopped.")
        return outcome or stopped
    if not (outcome and outcome.stopped):
        return outcome
    asks = None in standing.asked.values() or outcome.error == AWAITS_APPROVAL
    return outcome if outcome.stop == "blocked" and not asks else None


def _tell(entry: LogEntry, fact: Fact) -> None:
    entry.facts.append((entry.time, fact))


async def _ensure_branch_is_ours(log: RunLog) -> None:
    branch, url = log.names.branch, log.remote.url
    if await log.remote.tip(log.names.branch_ref) != log.head:
        raise Rejected(
            f"Someone else has moved {branch} on the remote.",
            hint=f"Take their commits (`git fetch {url} {branch}:{branch}`) or delete the branch "
            "there, and resume.",
        )
