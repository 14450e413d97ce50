"""A one-way transfer of control: a specialist takes over, and its result replaces the caller's."""

from braidwork.core.tool import Tool, tool
from braidwork.core.worker import Handoff, Task, Worker, require_worker
from braidwork.patterns.worker_tools import (
    HistoryFilter,
    history_filter,
    tool_description,
    tool_name,
)


def handoff(
    worker: Worker, *, name: str | None = None, history: bool | HistoryFilter = False
) -> Tool:
    """Make a tool, `handoff_to_<name>`, that ends its caller once the turn's calls are done.

    The worker starts fresh from the prompt that the caller writes. `history` starts it from the
    caller's conversation: all of it, or through a filter.
    """
    require_worker(worker)
    select_history = history_filter(history)

    async def call(prompt: str) -> Handoff:
        return Handoff(worker, Task(prompt), select_history)

    action = f"Hand the task to {worker.name} for good."
    description = tool_description(action, worker, sees_history=bool(history))
    return tool(call, name=name or tool_name(f"handoff_to_{worker.name}"), description=description)
