"""The scheduler as a Temporal workflow. A fact is in the run log before the scheduler gets it.

So the workflow has no state that the log lacks. Starting, resuming and continue-as-new are all the
same: replay the log, then start an activity for whatever the state says is under way.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from braidwork.orchestrator.scheduling.actions import Interrupt, Withdraw
from braidwork.orchestrator.scheduling.facts import Fact
from braidwork.orchestrator.scheduling.scheduler import replay, step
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
"""The run stops once this many activities in a row with one key have failed or been lost."""
SAVES_A_SECOND = 4
"""Checkpoints, by all workers together, so that the remote can keep up."""
WHILE_THE_REMOTE_IS_DOWN = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=120)
FACTS_AT_ONCE = 5_000
FOR_EVER = timedelta(days=365)
"""A run has time limits of its own."""


@workflow.defn(name=payloads.WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, given: WorkflowInput) -> None:
        self._input, self._allocator = given, BudgetAllocator(given.limit, given.spent)
        self._chores = payloads.chores_queue(workflow.info().task_queue)
        self._state, self._update = State(), LogUpdate()
        self._pending = PendingWrites()
        self._unlogged: dict[ActivityKey, asyncio.Task[None] | None] = {}
        """Each activity, from its start until its completion is in the run log."""
        self._activities: dict[ActivityKey, asyncio.Task[ActivityResult]] = {}
        self._cancelled: set[ActivityKey] = set()
        self._last_allocation: dict[ActivityKey, Amount] = {}
        self._failures: dict[ActivityKey, int] = {}
        self._changes: list[int] = []
        self._started = 0
        self._ending: Ending | None = None

    @workflow.signal
    def stop(self, task: str | None) -> None:
        if task is None:
            self._halt(Ending("interrupted", "Interrupted."))
        else:
            self._pending.dismissed.append(task)

    @workflow.signal
    def answer(self, answer: Answer) -> None:
        self._pending.answers.append(answer)

    @workflow.signal
    def change(self, number: int) -> None:
        self._changes.append(number)

    @workflow.run
    async def run(self, given: WorkflowInput) -> None:
        clock = asyncio.create_task(self._enforce_deadline())
        await self._replay_log()
        while True:
            if self._has_changes_due():
                self._pending.changes, self._changes = self._pending.changes + self._changes, []
                await self._write_pending()
            due = self._due()
            history_full = workflow.info().get_current_history_length() > given.history
            for key in due:
                if key in self._cancelled or self._ending:
                    self._unlogged[key] = None
                    self._pending.deliveries.append(Completion(*key, stint=None, last=True))
                elif not history_full:
                    self._start_activity(key)
            if not (self._unlogged or self._pending or self._changes):
                if not (due or self._state.running):
                    break
                if history_full:  # an activity cannot move to a new history, so all have ended
                    workflow.continue_as_new(replace(given, spent=self._allocator.spent))
            await workflow.wait_condition(lambda: bool(self._pending) or self._has_changes_due())
            if self._pending:
                await self._write_pending()
        clock.cancel()
        await self._append_and_read(PendingWrites(close=True))

    async def _replay_log(self) -> None:
        facts = await self._append_and_read(PendingWrites())
        for start in range(0, len(facts), FACTS_AT_ONCE):
            if start:  # Temporal takes two seconds without a pause for a deadlock
                await workflow.sleep(0.001)
            self._state = replay(facts[start : start + FACTS_AT_ONCE], self._state)

    def _has_changes_due(self) -> bool:
        """They wait while the planner has its turn, or its plan could clash with them."""
        return bool(self._changes) and ("plan", "") not in self._unlogged

    def _due(self) -> list[ActivityKey]:
        """The work that needs an activity and has none. A task that awaits an answer needs none."""
        state, update = self._state, self._update
        due: list[ActivityKey] = [
            ("attempt", id)
            for id in state.running
            if state.tasks[id].status != "waiting"
            or self._ending
            or ("attempt", id) in self._cancelled
        ]
        if not self._ending:
            if state.landing or (state.tasks and not update.base_checked):
                due.append(("land", ""))
            elif update.planning and not (state.running or self._unlogged or state.unfinished):
                due.append(("plan", ""))
        return [key for key in due if key not in self._unlogged]

    def _start_activity(self, key: ActivityKey) -> None:
        (duty, id), state, share = key, self._state, None
        task = state.tasks.get(id)
        if duty == "plan" or (
            task and (task.spec.prompt or task.verifying or task.repair == "coder")
        ):
            concurrent = min(state.options.jobs, len(state.running) + len(state.ready))
            last = self._last_allocation.get(key)
            if not (share := self._allocator.allocate(concurrent, last_allocation=last)):
                return
        self._started += 1
        silence = self._input.silence
        activity = ActivityInput(
            self._input.place,
            *key,
            page=self._update.pages,
            number=self._started,
            share=share.amount if share else Amount(),
            save_every=max(silence / 2, len(state.running) / SAVES_A_SECOND),
            whole=bool(share and share.whole),
        )
        self._activities[key] = workflow.start_activity(
            "serve",
            activity,
            result_type=ActivityResult,
            task_queue=None if duty == "attempt" else self._chores,
            summary=f"{duty} {id}",
            start_to_close_timeout=FOR_EVER,
            heartbeat_timeout=timedelta(seconds=silence),
            retry_policy=RetryPolicy(maximum_attempts=1),  # a retry needs a new allocation
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        self._unlogged[key] = asyncio.create_task(self._await_activity(key, activity, share))

    async def _await_activity(
        self, key: ActivityKey, activity: ActivityInput, share: Allocation | None
    ) -> None:
        result, lost, failure = ActivityResult(), None, None
        try:
            result = await self._activities[key]
        except asyncio.CancelledError:  # before Temporal had been told of it
            pass
        except exceptions.ActivityError as error:
            if not isinstance(error.cause, exceptions.CancelledError):
                failure, result, lost = _failure_of(error, activity)
        del self._activities[key]
        if share:
            self._allocator.release(share, result.spent)
        self._last_allocation.pop(key, None)
        if result.starved:
            self._last_allocation[key] = activity.share
        failures = self._failures.pop(key, 0) + 1
        if failure:
            self._failures[key] = failures
            if failures >= MOST_FAILURES:
                what = f"{activity.duty} {activity.task}".strip()
                cause = f"Workers failed {failures} times to {what}. {failure}"
                self._halt(Ending("blocked", cause))
        out_of_budget = result.starved and (not share or share.whole)
        last = bool(out_of_budget or self._ending or key in self._cancelled)
        self._pending.deliveries.append(Completion(*key, activity.name, last, lost))

    async def _write_pending(self) -> None:
        pending, self._pending = self._pending, PendingWrites()
        for fact in await self._append_and_read(pending):
            self._state, actions = step(self._state, fact)
            for action in actions:
                if isinstance(action, Interrupt):
                    self._cancel(("attempt", action.id))
                elif isinstance(action, Withdraw):  # the next activity lands the others without it
                    self._cancel(("land", ""))
        for completion in pending.deliveries:
            del self._unlogged[completion.duty, completion.task]
        self._cancelled &= {("attempt", id) for id in self._state.running}
        if self._update.troubled:
            self._halt(Ending("blocked"))

    async def _append_and_read(self, pending: PendingWrites) -> list[Fact]:
        """Append any pending writes to the run log, and return the facts that are new to us."""
        request, packed = LogRequest(self._input.place, pending, self._update.pages), ""
        while not packed or self._update.more:
            self._update = await workflow.execute_activity(
                "consult",
                replace(request, skip=len(packed)),
                result_type=LogUpdate,
                task_queue=self._chores,
                start_to_close_timeout=FOR_EVER,
                heartbeat_timeout=timedelta(seconds=self._input.silence),
                retry_policy=WHILE_THE_REMOTE_IS_DOWN,
            )
            packed += self._update.facts
        self._allocator.refunded = self._update.refunded
        return payloads.unpack(packed)

    async def _enforce_deadline(self) -> None:
        if deadline := self._input.deadline:
            with suppress(asyncio.CancelledError):
                await workflow.sleep(max(deadline - workflow.time(), 0.001))
                self._halt(Ending("timeout", "Time ran out."))

    def _halt(self, ending: Ending) -> None:
        if not self._ending:
            self._ending = self._pending.halt = ending
            for key in self._activities:
                self._cancel(key)

    def _cancel(self, key: ActivityKey) -> None:
        if key not in self._cancelled and key in self._activities:
            self._activities[key].cancel()
        self._cancelled.add(key)


def _failure_of(
    error: exceptions.ActivityError, activity: ActivityInput
) -> tuple[str, ActivityResult, Amount | None]:
    """What went wrong, what was spent, and what the checkpoints may not account for."""
    match error.cause:
        case exceptions.ApplicationError(message=message, details=[spent]):
            amount = Amount(**spent)  # it may be in no checkpoint, so the run log must record it
            return message, ActivityResult(amount), amount if amount.tokens else None
        case _:
            return (
                "The last one stopped sending heartbeats.",
                ActivityResult(activity.share),
                activity.share,
            )
