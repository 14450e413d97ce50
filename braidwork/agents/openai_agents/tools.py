"""Converts braidwork tools, including `as_tool` workers, to SDK function tools."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import agents
from agents.tool_context import ToolContext

from braidwork.agents.bridge import Bridge
from braidwork.agents.tool_calls import tool_call
from braidwork.core.budget import Budget
from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError, UserError
from braidwork.core.messages import user
from braidwork.core.running import run
from braidwork.core.store import MemoryStore
from braidwork.core.tool import Tool
from braidwork.core.toolbox import Toolbox
from braidwork.core.worker import Handoff, Result, Task

enclosing: ContextVar[tuple[Bridge, Context] | None] = ContextVar("enclosing", default=None)
"""The bridge and context of the `OpenAIAgent` that started this SDK run, if one did."""


def function_tools(tools: Sequence[Tool], limit: Budget) -> list[agents.Tool]:
    for tool in tools:
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool. Pass as_tool(worker) or tool(function).")
    store = MemoryStore()
    writing: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()

    async def invoke(tool: Tool, context: ToolContext[Any], arguments: str) -> object:
        worker, task = _ToolCall(tool, context.tool_call_id), Task(arguments)
        turn = writing.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        async with turn if tool.writes else nullcontext():
            if inside := enclosing.get():
                bridge, ctx = inside
                task = Task(arguments, history=tuple(ctx.history))
                result = await bridge.run_on_host(partial(ctx.delegate, worker, task, budget=limit))
            else:
                result = await run(worker, task, budget=limit, store=store, deps=context.context)
        if result.stop == "blocked":
            raise Blocked(result.error or "")
        return result.output if result.ok else f"Error: {result.error}"

    every = dict.fromkeys(one for tool in tools for one in (tool, *tool.companions))
    return [
        agents.FunctionTool(
            one.name, one.description, one.schema, partial(invoke, one), strict_json_schema=False
        )
        for one in every
    ]


class Blocked(BraidworkError, agents.UserError):
    """An error that the user must fix. The SDK re-raises its own error types unwrapped."""

    stop = "blocked"


@dataclass(frozen=True)
class _ToolCall:
    """One call as a worker, so that it is bounded, approved and wrapped like any other."""

    tool: Tool
    id: str

    @property
    def name(self) -> str:
        return self.tool.name

    async def run(self, task: Task, ctx: Context) -> Result:
        enclosing.set(None)  # it was copied over the bridge, and applies only to the SDK's loop
        call = tool_call(self.id, self.name, task.prompt, cut=False)
        # A worker with `history=True` sees the caller's history up to this turn.
        before = list(task.history) or [user("Call a tool.")]
        ctx.history.extend(before[:-1] if before[-1]["role"] == "assistant" else before)
        ctx.remember({"role": "assistant", "parts": [call]})
        toolbox = Toolbox({self.name: self.tool}, ctx.tree.wrappers, ctx)
        (result,), finish = await toolbox.run([call])
        if finish and isinstance(finish.output, Handoff):
            cause = f"{self.name} is a braidwork handoff, which an SDK agent cannot use."
            raise UserError(cause, hint="Give it as_tool(worker), or the SDK's own handoffs.")
        if finish:
            return Result(finish.output, finish.stop, finish.error)
        if result["is_error"]:
            return Result(None, "failed", result["text"])
        return Result(result["text"])
