"""`braidwork worker`: takes activities from Temporal until it is stopped. It runs on asyncio."""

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
HEARTBEAT = timedelta(seconds=1)
"""A stop reaches a worker as the answer to a heartbeat."""
CLOUD_HEARTBEAT = timedelta(seconds=10)
"""Temporal Cloud bills each one. This is half of the silence after which a worker is lost."""
ONE_POLL = PollerBehaviorSimpleMaximum(1)
"""Each poll that a dead machine has left open is given an activity, which is then lost."""
MAX_CHORES = 32
TRIES = 3
"""For writing the run log, unless the only trouble is that the remote cannot be reached."""
log = logging.getLogger("braidwork")


@dataclass(frozen=True)
class _Activities:
    clones: Clones
    say: Callable[[str], None]

    @activity.defn(name="serve")
    async def work(self, given: ActivityInput) -> ActivityResult:
        cancelled, spend = anyio.Event(), list[Usage]()

        async def work() -> ActivityResult:
            nonlocal spend
            async with activity_run(given, self.clones) as running:
                spend = running.uploader.spend
                return await running.serve(cancelled)

        self.say(what := f"{given.place.run}: {given.duty} {given.task}".strip())
        try:
            return await _with_heartbeats(work(), cancelled.set)
        except Exception as error:
            raise ApplicationError(self._log_failure(what, error), Amount.of(spend)) from None

    @activity.defn(name="consult")
    async def append_to_log(self, request: LogRequest) -> LogUpdate:
        async def append() -> LogUpdate:
            return await log_activity.append_to_log(await self.clones.log(request.place), request)

        try:
            return await _with_heartbeats(append(), lambda: None)
        except Exception as error:
            said = self._log_failure(f"{request.place.run}: the run log", error)
            may_pass = type(error) is RemoteError or activity.info().attempt < TRIES
            raise ApplicationError(said, non_retryable=not may_pass) from None

    def _log_failure(self, what: str, error: Exception) -> str:
        log.debug("%s failed", what, exc_info=error)
        self.say(f"{what}: {describe(error)}")
        return one_line(describe(error), 1000)


async def _with_heartbeats(work: Coroutine[Any, Any, T], interrupt: Callable[[], None]) -> T:
    """Run `work`. Temporal's cancellation ignores shields, so it only calls `interrupt`."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task], timeout=HEARTBEAT.total_seconds())
        except asyncio.CancelledError:
            interrupt()
        if not task.done():
            activity.heartbeat()
    return task.result()


def heartbeat_interval(address: str) -> timedelta:
    is_cloud = address.partition(":")[0].endswith((".tmprl.cloud", ".api.temporal.io"))
    return CLOUD_HEARTBEAT if is_cloud else HEARTBEAT


async def serve(
    client: Client, queue: str, jobs: int, stop: anyio.CancelScope, say: Callable[[str], None]
) -> None:
    """Once `stop` is cancelled, what is under way is saved and handed back, for others to take."""
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        del os.environ[name]  # or every task could use this worker's key
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # failures are said above
    interval = heartbeat_interval(client.service_client.config.target_host)
    with own_folder() as folder:
        activities = _Activities(Clones(folder), say)
        attempts = Worker(
            client,
            task_queue=queue,
            workflows=[RunWorkflow],
            activities=[activities.work],
            max_concurrent_activities=jobs,
            max_heartbeat_throttle_interval=interval,
            activity_task_poller_behavior=ONE_POLL,
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),  # the fewest allowed
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            disable_eager_activity_execution=True,
        )
        chores = Worker(
            client,
            task_queue=chores_queue(queue),
            activities=[activities.work, activities.append_to_log],
            max_concurrent_activities=MAX_CHORES,
            max_heartbeat_throttle_interval=interval,
            activity_task_poller_behavior=ONE_POLL,
        )
        async with anyio.create_task_group() as group:
            for worker in (attempts, chores):
                group.start_soon(worker.run)
            with stop:
                await anyio.sleep_forever()
            for worker in (attempts, chores):
                group.start_soon(worker.shutdown)
