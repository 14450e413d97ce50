"""`braidwork worker`: takes stints from Temporal until it is stopped. It runs on asyncio."""

import asyncio
import logging
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import anyio
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from braidwork.core.errors import describe
from braidwork.core.text import one_line
from braidwork.core.usage import Usage
from braidwork.orchestrator.temporal import log_activity
from braidwork.orchestrator.temporal.clones import Clones, own_folder
from braidwork.orchestrator.temporal.payloads import (
    ActivityInput,
    ActivityResult,
    Amount,
    LogRequest,
    LogUpdate,
    chores_queue,
)
from braidwork.orchestrator.temporal.work_activity import activity_run
from braidwork.orchestrator.temporal.workflow import RunWorkflow
from braidwork.workspaces.remote import RemoteError

T = TypeVar("T")
BEAT = timedelta(seconds=1)
"""A stop reaches a worker as the answer to a heartbeat."""
ONE_POLL = PollerBehaviorSimpleMaximum(1)
"""Each poll that a dead machine has left open is given a stint, which is then lost."""
CHORES = 32
TRIES = 3
"""At the ledger, unless it is just that the remote cannot be reached."""
log = logging.getLogger("braidwork")


@dataclass(frozen=True)
class _Activities:
    sites: Clones
    say: Callable[[str], None]

    @activity.defn
    async def serve(self, stint: ActivityInput) -> ActivityResult:
        recalled, spend = anyio.Event(), list[Usage]()

        async def serve() -> ActivityResult:
            nonlocal spend
            async with activity_run(stint, self.sites) as shift:
                spend = shift.outbox.spend
                return await shift.serve(recalled)

        self.say(what := f"{stint.place.run}: {stint.duty} {stint.task}".strip())
        try:
            return await _beating(serve(), recalled.set)
        except Exception as error:
            raise ApplicationError(self._tell_of(what, error), Amount.of(spend)) from None

    @activity.defn
    async def consult(self, request: LogRequest) -> LogUpdate:
        async def consult() -> LogUpdate:
            return await log_activity.append_to_log(await self.sites.ledger(request.place), request)

        try:
            return await _beating(consult(), lambda: None)
        except Exception as error:
            said = self._tell_of(f"{request.place.run}: the ledger", error)
            may_pass = type(error) is RemoteError or activity.info().attempt < TRIES
            raise ApplicationError(said, non_retryable=not may_pass) from None

    def _tell_of(self, what: str, error: Exception) -> str:
        log.debug("%s failed", what, exc_info=error)
        self.say(f"{what}: {describe(error)}")
        return one_line(describe(error), 1000)


async def _beating(work: Coroutine[Any, Any, T], interrupt: Callable[[], None]) -> T:
    """Temporal cancels as asyncio does, through any shield. So the work is only asked to stop."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task], timeout=BEAT.total_seconds())
        except asyncio.CancelledError:
            interrupt()
        if not task.done():
            activity.heartbeat()
    return task.result()


async def serve(
    client: Client, queue: str, jobs: int, stop: anyio.CancelScope, say: Callable[[str], None]
) -> None:
    """Once `stop` is cancelled, what is under way is saved and handed back, for others to take."""
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]  # or every task could use this worker's key
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # failures are said above
    with own_folder() as folder:
        activities = _Activities(Clones(folder), say)
        attempts = Worker(
            client,
            task_queue=queue,
            workflows=[RunWorkflow],
            activities=[activities.serve],
            max_concurrent_activities=jobs,
            max_heartbeat_throttle_interval=BEAT,
            activity_task_poller_behavior=ONE_POLL,
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),  # the fewest allowed
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            disable_eager_activity_execution=True,
        )
        chores = Worker(
            client,
            task_queue=chores_queue(queue),
            activities=[activities.serve, activities.consult],
            max_concurrent_activities=CHORES,
            max_heartbeat_throttle_interval=BEAT,
            activity_task_poller_behavior=ONE_POLL,
        )
        async with anyio.create_task_group() as group:
            for worker in (attempts, chores):
                group.start_soon(worker.run)
            with stop:
                await anyio.sleep_forever()
            for worker in (attempts, chores):
                group.start_soon(worker.shutdown)
