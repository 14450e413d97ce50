"""The scheduler as a Temporal workflow. A fact is in the ledger before the scheduler hears of it.

So the workflow has nothing that the ledger lacks, and starting, resuming and going on with a new
history are one thing: read the ledger, then see to whatever the state says is under way.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from braidwork.orchestrator.scheduling.facts import Fact
from braidwork.orchestrator.scheduling.scheduler import Interrupt, Withdraw, replay, step
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.temporal import payloads
from braidwork.orchestrator.temporal.budget import Allocation, BudgetAllocator
from braidwork.orchestrator.temporal.payloads import (
    ActivityInput,
    ActivityKind,
    ActivityResult,
    Amount,
    Answer,
    Completion,
    Ending,
    LogRequest,
    LogUpdate,
    PendingWrites,
    WorkflowInput,
)

ActivityKey = tuple[ActivityKind, str]
MOST_FAILURES = 5
"""Stints in a row at one duty that fail or are lost, after which the run stops."""
SAVES_A_SECOND = 4
"""Of work in progress, by all workers together, so that the remote can keep up."""
WHILE_THE_REMOTE_IS_DOWN = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=120)
FACTS_AT_ONCE = 5_000
FOR_EVER = timedelta(days=365)
"""A run has time limits of its own."""


@workflow.defn(name=payloads.WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, charter: WorkflowInput) -> None:
        self._charter, self._purse = charter, BudgetAllocator(charter.limit, charter.spent)
        self._chores = payloads.chores_queue(workflow.info().task_queue)
        self._state, self._news = State(), LogUpdate()
        self._errands = PendingWrites()
        self._seats: dict[ActivityKey, asyncio.Task[None] | None] = {}
        """Each is taken from when a stint is ordered until its delivery is in the ledger."""
        self._working: dict[ActivityKey, asyncio.Task[ActivityResult]] = {}
        self._recalled: set[ActivityKey] = set()
        self._outgrown: dict[ActivityKey, Amount] = {}
        self._failures: dict[ActivityKey, int] = {}
        self._ordered = 0
        self._ending: Ending | None = None

    @workflow.signal
    def stop(self, task: str | None) -> None:
        if task is None:
            self._halt(Ending("interrupted", "Interrupted."))
        else:
            self._errands.dismissed.append(task)

    @workflow.signal
    def answer(self, answer: Answer) -> None:
        self._errands.answers.append(answer)

    @workflow.run
    async def run(self, charter: WorkflowInput) -> None:
        clock = asyncio.create_task(self._keep_time())
        await self._read_the_past()
        while True:
            due = self._due()
            weary = workflow.info().get_current_history_length() > charter.history
            for seat in due:
                if seat in self._recalled or self._ending:
                    self._seats[seat] = None
                    self._errands.deliveries.append(Completion(*seat, stint=None, last=True))
                elif not weary:
                    self._order(seat)
            if not (self._seats or self._errands):
                if not (due or self._state.running):
                    break
                if weary:  # an activity cannot move to a new history, so those ended first
                    workflow.continue_as_new(replace(charter, spent=self._purse.spent))
            await workflow.wait_condition(lambda: bool(self._errands))
            await self._turn_page()
        clock.cancel()
        await self._consult(PendingWrites(close=True))

    async def _read_the_past(self) -> None:
        facts = await self._consult(PendingWrites())
        for start in range(0, len(facts), FACTS_AT_ONCE):
            if start:  # Temporal takes two seconds without a pause for a deadlock
                await workflow.sleep(0.001)
            self._state = replay(facts[start : start + FACTS_AT_ONCE], self._state)

    def _due(self) -> list[ActivityKey]:
        """What the scheduler has started and no stint has. One that waits for a person has none."""
        state, news = self._state, self._news
        due: list[ActivityKey] = [
            ("attempt", id)
            for id in state.running
            if state.tasks[id].status != "waiting"
            or self._ending
            or ("attempt", id) in self._recalled
        ]
        if not self._ending:
            if state.landing or (state.tasks and not news.base_checked):
                due.append(("land", ""))
            elif news.planning and not (state.running or self._seats or state.unfinished):
                due.append(("plan", ""))
        return [seat for seat in due if seat not in self._seats]

    def _order(self, seat: ActivityKey) -> None:
        (duty, id), state, share = seat, self._state, None
        task = state.tasks.get(id)
        if duty == "plan" or (task and (task.spec.prompt or task.repair == "coder")):
            seats = min(state.options.jobs, len(state.running) + len(state.ready))
            if not (share := self._purse.lend(seats, outgrown=self._outgrown.get(seat))):
                return
        self._ordered += 1
        silence = self._charter.silence
        stint = ActivityInput(
            self._charter.place,
            *seat,
            page=self._news.pages,
            number=self._ordered,
            share=share.funds if share else Amount(),
            save_every=max(silence / 2, len(state.running) / SAVES_A_SECOND),
        )
        self._working[seat] = workflow.start_activity(
            "serve",
            stint,
            result_type=ActivityResult,
            task_queue=None if duty == "attempt" else self._chores,
            summary=f"{duty} {id}",
            start_to_close_timeout=FOR_EVER,
            heartbeat_timeout=timedelta(seconds=silence),
            retry_policy=RetryPolicy(maximum_attempts=1),  # another try needs another share
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        self._seats[seat] = asyncio.create_task(self._await_stint(seat, stint, share))

    async def _await_stint(
        self, seat: ActivityKey, stint: ActivityInput, share: Allocation | None
    ) -> None:
        receipt, lost, failure = ActivityResult(), None, None
        try:
            receipt = await self._working[seat]
        except asyncio.CancelledError:  # before Temporal had been told of it
            pass
        except exceptions.ActivityError as error:
            if not isinstance(error.cause, exceptions.CancelledError):
                failure, receipt, lost = _failure_of(error, stint)
        del self._working[seat]
        if share:
            self._purse.settle(share, receipt.spent)
        self._outgrown.pop(seat, None)
        if receipt.starved:
            self._outgrown[seat] = stint.share
        failures = self._failures.pop(seat, 0) + 1
        if failure:
            self._failures[seat] = failures
            if failures >= MOST_FAILURES:
                what = f"{stint.duty} {stint.task}".strip()
                cause = f"Workers failed {failures} times to {what}. {failure}"
                self._halt(Ending("blocked", cause))
        spent = receipt.starved and (not share or share.whole)
        last = bool(spent or self._ending or seat in self._recalled)
        self._errands.deliveries.append(Completion(*seat, stint.name, last, lost))

    async def _turn_page(self) -> None:
        errands, self._errands = self._errands, PendingWrites()
        for fact in await self._consult(errands):
            self._state, actions = step(self._state, fact)
            for action in actions:
                if isinstance(action, Interrupt):
                    self._recall(("attempt", action.id))
                elif isinstance(action, Withdraw):  # the next stint lands the others without it
                    self._recall(("land", ""))
        for delivery in errands.deliveries:
            del self._seats[delivery.duty, delivery.task]
        self._recalled &= {("attempt", id) for id in self._state.running}
        if self._news.troubled:
            self._halt(Ending("blocked"))

    async def _consult(self, errands: PendingWrites) -> list[Fact]:
        """Have a page written, unless there are no errands, and read on to the ledger's end."""
        request, packed = LogRequest(self._charter.place, errands, self._news.pages), ""
        while not packed or self._news.more:
            self._news = await workflow.execute_activity(
                "consult",
                replace(request, skip=len(packed)),
                result_type=LogUpdate,
                task_queue=self._chores,
                start_to_close_timeout=FOR_EVER,
                heartbeat_timeout=timedelta(seconds=self._charter.silence),
                retry_policy=WHILE_THE_REMOTE_IS_DOWN,
            )
            packed += self._news.facts
        self._purse.refunded = self._news.refunded
        return payloads.unpack(packed)

    async def _keep_time(self) -> None:
        if deadline := self._charter.deadline:
            with suppress(asyncio.CancelledError):
                await workflow.sleep(max(deadline - workflow.time(), 0.001))
                self._halt(Ending("timeout", "Time ran out."))

    def _halt(self, ending: Ending) -> None:
        if not self._ending:
            self._ending = self._errands.halt = ending
            for seat in self._working:
                self._recall(seat)

    def _recall(self, seat: ActivityKey) -> None:
        if seat not in self._recalled and seat in self._working:
            self._working[seat].cancel()
        self._recalled.add(seat)


def _failure_of(
    error: exceptions.ActivityError, stint: ActivityInput
) -> tuple[str, ActivityResult, Amount | None]:
    """What went wrong, what was spent, and what the parcels may not account for."""
    match error.cause:
        case exceptions.ApplicationError(message=message, details=[spent]):
            funds = Amount(**spent)  # which may be in no parcel, so the ledger must hear of it
            return message, ActivityResult(funds), funds if funds.tokens else None
        case _:
            return "The last was not heard from again.", ActivityResult(stint.share), stint.share
