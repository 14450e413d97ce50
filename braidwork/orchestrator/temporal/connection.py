"""Reaching Temporal, with its usual settings. All of this runs on asyncio."""

import os
import time
from functools import cache

import anyio
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import TerminatedError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from braidwork.core.errors import Stop, UserError
from braidwork.core.text import one_line
from braidwork.orchestrator.temporal.payloads import Ending, chores_queue

DEFAULT_QUEUE = "braidwork"
GOING = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
PATIENCE_SECONDS = 15
POLL_SECONDS = 75
"""A worker with nothing to do asks for work once a minute."""


class Unreachable(UserError):
    def __init__(self, address: str | None, error: Exception) -> None:
        said = one_line(str(error), 300).rstrip(".") or "it does not answer"
        super().__init__(
            f"Temporal{f' at {address}' if address else ''} cannot be used: {said}.",
            hint="Check the address and your TEMPORAL_ variables. "
            "For a server on this machine: `temporal server start-dev`.",
        )


def task_queue() -> str:
    return os.environ.get("TEMPORAL_TASK_QUEUE") or DEFAULT_QUEUE


async def connect(
    address: str | None, namespace: str | None = None, *, logs: bool = False
) -> Client:
    """Raises UserError unless the server answers, and lets us into the namespace."""
    try:
        options = ClientConfig.load_client_connect_config()
        if not (address := address or options.get("target_host")):
            raise UserError("No Temporal server is named.", hint="Give --temporal HOST:PORT.")
        options["target_host"] = address
        options["namespace"] = namespace or options.get("namespace") or "default"
        with anyio.fail_after(PATIENCE_SECONDS):
            client = await Client.connect(**options, runtime=None if logs else _silent())
            await has_workers(client, task_queue())
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        raise Unreachable(address, error) from None
    return client


@cache
def _silent() -> Runtime:
    """By default the SDK prints each retry, into the midst of a command's output."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


async def has_workers(client: Client, queue: str) -> bool:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=chores_queue(queue)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    return any(one.last_access_time.seconds > time.time() - POLL_SECONDS for one in pollers)


async def health_of(client: Client, id: str) -> tuple[Ending | None, str]:
    """What a workflow cannot put in the run log: why it has ended, or else what blocks it."""
    handle = client.get_workflow_handle(id)
    try:
        found = await handle.describe()
        if found.status in GOING:
            pending = found.raw_description.pending_activities
            return None, next((one.last_failure.message for one in pending if _is_stuck(one)), "")
        await handle.result()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    except WorkflowFailureError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        stop: Stop = "interrupted" if isinstance(cause, TerminatedError) else "blocked"
        return Ending(stop, f"Its workflow ended: {str(cause).rstrip('.')}."), ""
    return Ending("blocked", "Temporal no longer has its workflow."), ""


def _is_stuck(activity: PendingActivityInfo) -> bool:
    return activity.attempt > 2 and activity.last_failure.HasField("application_failure_info")
