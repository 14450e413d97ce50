"""Writes the ledger's pages for the workflow, on any worker, and reads it the news."""

from collections.abc import Sequence

from braidwork.orchestrator.execution.attempts import AWAITS_APPROVAL
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Halted, Paused, TaskStopped
from braidwork.orchestrator.temporal import checkpoints, payloads
from braidwork.orchestrator.temporal.checkpoints import ActivityState, Checkpoint
from braidwork.orchestrator.temporal.payloads import (
    Amount,
    Completion,
    LogRequest,
    LogUpdate,
    PendingWrites,
)
from braidwork.orchestrator.temporal.run_log import LogEntry, LostActivity, RunLog
from braidwork.workspaces.remote import Rejected, RemoteError

LATE_RESULT_SECONDS = 1800
"""A worker that was only cut off, as by a restart of the server, still says what it spent."""


async def append_to_log(ledger: RunLog, request: LogRequest) -> LogUpdate:
    """It can be asked again: a page that is there already is not written twice."""
    if len(ledger.pages) < request.page or not request.errands:
        await ledger.catch_up()
    if request.errands and len(ledger.pages) == request.page:
        page = await _page_of(ledger, request.errands)
        try:
            await ledger.write(page, after=request.page, branch_was=ledger.head)
        except RemoteError:
            await ledger.catch_up()
            if len(ledger.pages) == request.page:
                await _ensure_branch_is_ours(ledger)
                raise
    rest = payloads.pack(ledger.facts(since=request.page))[request.skip :]
    header = ledger.header
    return LogUpdate(
        pages=len(ledger.pages),
        facts=rest[: payloads.PART_CHARACTERS],
        more=len(rest) > payloads.PART_CHARACTERS,
        base_checked=ledger.green is not None or not header.settings.check,
        planning=header.kind == "goal" and header.answer is None,
        refunded=ledger.refunded,
        troubled=ledger.ending is not None,
    )


async def _page_of(ledger: RunLog, errands: PendingWrites) -> LogEntry:
    page = LogEntry(ending=errands.halt, closed=errands.close)
    if errands.halt:  # first, or the end of one task would start the next
        _tell(page, Halted(errands.halt.error or errands.halt.stop))
    page.delivered = [one.stint for one in errands.deliveries if one.stint]
    missed = [
        loss for loss in ledger.losses.values() if page.time < loss.time + LATE_RESULT_SECONDS
    ]
    wanted = [*page.delivered, *(loss.stint for loss in missed)]
    pushed = await checkpoints.fetch(ledger.remote, ledger.names, wanted)
    for delivery in errands.deliveries:
        _deliver(ledger, page, delivery, pushed.get(delivery.stint or "", []))
    for loss in (*missed, *page.losses):
        if (late := pushed[loss.stint]) and late[-1].standing.final:
            page.refunds[loss.stint] = loss.share - _spent(late)
    _steer(ledger, page, errands)
    return page


def _steer(ledger: RunLog, page: LogEntry, errands: PendingWrites) -> None:
    """What the user has said. It may come twice, or too late."""
    given = {answer.question: answer.approved for answer in reversed(errands.answers)}
    questions = [(name, task) for name, task, _ in ledger.questions()]
    page.answers = {name: given[name] for name, _ in questions if name in given}
    unanswered = {task for name, task in questions if name not in given}
    ending = {delivery.task for delivery in errands.deliveries}
    for task in dict.fromkeys(task for _, task in questions):
        if task not in unanswered | ending and ledger.state.tasks[task].status == "waiting":
            _tell(page, Paused(task, None))
    for task in errands.dismissed:
        if task in ledger.state.tasks:
            _tell(page, TaskStopped(task))


def _deliver(
    ledger: RunLog, page: LogEntry, delivery: Completion, pushed: Sequence[Checkpoint]
) -> None:
    task, standing = delivery.task, pushed[-1].standing if pushed else ActivityState()
    page.facts += standing.facts
    if standing.work:
        page.work[task] = standing.work
    if pushed and pushed[-1].speaker:
        page.spoke[task] = pushed[-1].stint
    asked = standing.asked if pushed else ledger.asked.get(task, {})
    if delivery.lost is not None and not standing.final:  # what was approved may have run
        asked = {command: answer for command, answer in asked.items() if answer is None}
    if asked != ledger.asked.get(task, {}) or (pushed and asked):
        page.asked[task] = asked
    if delivery.duty == "attempt" and (outcome := _outcome(ledger, delivery, standing)):
        _tell(page, outcome)
    if standing.head and standing.head != ledger.head:
        page.head = standing.head
    for name in ("green", "answer", "proposal"):
        if (value := getattr(standing, name)) is not None:
            setattr(page, name, value)
    if (ending := standing.ending) and (delivery.last or ending.stop != "budget"):
        page.ending = page.ending or ending
        _tell(page, Halted(ending.error or ending.stop))
    if delivery.stint and delivery.lost is not None:
        what = task or {"land": "the merge queue", "plan": "the planner"}[delivery.duty]
        share, rest = delivery.lost, delivery.lost - _spent(pushed)
        loss = LostActivity(
            stint=delivery.stint, what=what, time=page.time, share=share, forfeit=rest
        )
        page.losses.append(loss)


def _spent(pushed: Sequence[Checkpoint]) -> Amount:
    return Amount.of(usage for parcel in pushed for usage in parcel.spend)


def _outcome(ledger: RunLog, delivery: Completion, standing: ActivityState) -> AttemptEnded | None:
    """None if the attempt is to go on: with a new share, with an answer, or on another worker."""
    outcome = standing.outcome
    if delivery.last:
        base = ledger.head
        return outcome or AttemptEnded(delivery.task, "interrupted", base, error="It was stopped.")
    if not (outcome and outcome.stopped):
        return outcome
    asks = None in standing.asked.values() or outcome.error == AWAITS_APPROVAL
    return outcome if outcome.stop == "blocked" and not asks else None


def _tell(page: LogEntry, fact: Fact) -> None:
    page.facts.append((page.time, fact))


async def _ensure_branch_is_ours(ledger: RunLog) -> None:
    branch, url = ledger.names.branch, ledger.remote.url
    if await ledger.remote.tip(ledger.names.branch_ref) != ledger.head:
        raise Rejected(
            f"Someone else has moved {branch} on the remote.",
            hint=f"Take their commits (`git fetch {url} {branch}:{branch}`) or delete the branch "
            "there, and resume.",
        )
