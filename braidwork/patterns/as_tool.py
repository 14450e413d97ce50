"""A worker as a tool: the caller keeps control, and gets back a bounded result."""

from dataclasses import replace
from functools import partial
from typing import Any

from braidwork.core.budget import Budget
from braidwork.core.context import Context
from braidwork.core.errors import ToolError, UserError, require_type
from braidwork.core.messages import ToolCall, ToolResult, answered, tool_result
from braidwork.core.tool import NeedsApproval, Tool, arguments_as, tool
from braidwork.core.toolbox import MAX_RESULT_TOKENS
from braidwork.core.typed import Typed
from braidwork.core.worker import Task, Worker, as_text, require_worker
from braidwork.patterns.paging import DEFAULT_CAP, LEAST_CAP, READ_MORE, first_page, fits
from braidwork.patterns.worker_tools import (
    HistoryFilter,
    history_filter,
    tool_description,
    tool_name,
)


def as_tool(
    worker: Worker,
    max_return_tokens: int = DEFAULT_CAP,
    *,
    name: str | None = None,
    history: bool | HistoryFilter = False,
    budget: Budget | None = None,
    input_type: Any = None,
    description: str | None = None,
    needs_approval: NeedsApproval = False,
) -> Tool:
    """Make a tool, named after a worker, that gives the worker a prompt and returns its output.

    Output over `max_return_tokens` is truncated and stored; the caller can read the rest in pages.
    `history` starts the worker from the caller's conversation: all of it, or through a filter.
    `budget` is for each call. With an `input_type`, the caller fills that in, in place of a prompt,
    and the worker gets it as its task's input.
    """
    require_worker(worker)
    require_type("budget", budget, Budget, "Budget(tokens=100_000)")
    if max_return_tokens < LEAST_CAP:
        raise ValueError(
            f"max_return_tokens must be at least {LEAST_CAP}, not {max_return_tokens}: "
            "the truncation marker must fit too."
        )
    cap = min(max_return_tokens, MAX_RESULT_TOKENS)
    select_history = history_filter(history)
    note = f"Keep your final answer within {cap} tokens. The rest is cut."

    async def call(prompt: str, ctx: Context) -> object:
        return await delegate(Task(prompt), ctx)

    async def call_typed(typed: Typed, arguments: dict[str, Any], ctx: Context) -> object:
        return await delegate(Task("", arguments_as(typed, arguments)), ctx)

    async def delegate(task: Task, ctx: Context) -> object:
        task = replace(task, history=select_history(answered(ctx.history, _in_progress)), note=note)
        result = await ctx.delegate(worker, task, budget=budget)
        text = "" if result.output is None else as_text(result.output)
        if result.ok:
            return result.output if fits(text, cap) else first_page(text, cap, ctx)
        report = f"{worker.name} stopped ({result.stop}). {result.error or ''}".strip()
        if result.stop == "blocked":  # only the user can fix it, so a retry would be wasted
            raise UserError(first_page(report, cap, ctx))
        raise ToolError(first_page(f"{report}\nSo far: {text}" if text else report, cap, ctx))

    action = f"Give {worker.name} a task and get its answer."
    description = description or tool_description(action, worker, sees_history=bool(history))
    made = tool(call, name=name or tool_name(worker.name), description=description)
    if input_type is not None:
        typed = Typed(input_type)
        made = replace(made, schema=typed.schema, call=partial(call_typed, typed))
    return replace(made, needs_approval=needs_approval, companions=(READ_MORE,))


def _in_progress(call: ToolCall) -> ToolResult:
    return tool_result(call, "This call is under way. You have been given a part of the work.")
