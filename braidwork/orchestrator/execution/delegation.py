"""The tools with which a coder calls the run's other workers, or hands off to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.text import clip, one_line
from braidwork.core.tool import Tool, tool
from braidwork.core.worker import Worker
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.config.settings import DEFAULT_WORKER
from braidwork.patterns.as_tool import as_tool
from braidwork.patterns.handoff import handoff
from braidwork.patterns.paging import READ_MORE
from braidwork.patterns.worker_tools import description_of

TOOL_NAMES = ("read", "write", "edit", "search", "bash", "give_up", "read_more")
MOST_WITH_OWN_TOOLS = 8
"""With more workers than this, all share two tools. OpenAI takes at most 128 in a request."""
LIST_TOKENS = 3_000


def delegation_tools(workers: Sequence[Worker]) -> list[Tool]:
    handoffs = {worker.name: handoff(worker) for worker in workers}
    calls = {worker.name: _call(worker) for worker in workers if worker.name != DEFAULT_WORKER}
    if len(workers) <= MOST_WITH_OWN_TOOLS:
        return sorted([*handoffs.values(), *calls.values()], key=lambda one: one.name)
    asking = "Give a worker a task and get its answer. It sees only your prompt. The workers:"
    ask = _choice_of(calls, "ask_worker", f"{asking}\n{_listing(workers)}")
    handing = f"Hand the task for good to {DEFAULT_WORKER}, or to a worker that ask_worker lists."
    hand_off = _choice_of(handoffs, "hand_off", f"{handing} It sees only your prompt.")
    return [replace(ask, writes=True, companions=(READ_MORE,)), hand_off]


def _call(worker: Worker) -> Tool:
    name = f"ask_{worker.name}" if worker.name in TOOL_NAMES else None
    return replace(as_tool(worker, name=name), writes=True)  # it shares the caller's worktree


def _choice_of(tools: Mapping[str, Tool], name: str, description: str) -> Tool:
    async def call(worker: str, prompt: str, ctx: Context) -> object:
        if worker not in tools:
            raise ToolError(
                f"There is no worker {worker!r}.", hint=nearest(worker, tools, "workers")
            )
        return await tools[worker].call({"prompt": prompt}, ctx)

    return tool(call, name=name, description=description)


def _listing(workers: Sequence[Worker]) -> str:
    """The more workers there are, the less is said of each."""
    each = 3 * LIST_TOKENS // len(workers)  # in characters
    lines = (
        one_line(f"{one.name}: {description_of(one)}", max(each, len(one.name) + 4))
        for one in workers
        if one.name != DEFAULT_WORKER
    )
    return clip("\n".join(lines), 2 * LIST_TOKENS)
