"""Runs one turn's tool calls, so that every call gets a result whatever happens."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import FatalError, ToolError, UserError, describe, innermost, is_failure
from braidwork.core.events import ToolStarted
from braidwork.core.messages import ToolCall, ToolResult, tool_result, unfinished
from braidwork.core.text import clip
from braidwork.core.tool import Finish, Tool
from braidwork.core.worker import Handoff, as_text
from braidwork.core.wrapper import Use, Wrapper

MAX_RESULT_TOKENS = 25_000
OVERTAKEN = "This did not happen: another call in the same turn ended your work first."


@dataclass(frozen=True, slots=True)
class _Outcome:
    text: str
    is_error: bool
    finish: Finish | None
    seconds: float


class Toolbox:
    def __init__(
        self, tools: Mapping[str, Tool], wrappers: Sequence[Wrapper], ctx: Context
    ) -> None:
        self._tools = tools
        self._ctx = ctx
        self._use: Use = self._call
        for wrapper in reversed(wrappers):
            self._use = partial(wrapper.tool, ctx=ctx, proceed=self._use)

    async def run(self, calls: Sequence[ToolCall]) -> tuple[list[ToolResult], Finish | None]:
        """Add the calls' results to the history. Also give the wish to finish that prevails."""
        results = [unfinished(call) for call in calls]
        endings: dict[int, _Outcome] = {}
        stops: dict[int, Finish] = {}

        async def answer(index: int) -> None:
            outcome = await self._attempt(calls[index])
            if outcome.finish and not outcome.is_error:
                endings[index] = outcome  # it is not true until no other call has a prior claim
                return
            results[index] = self._record(calls[index], outcome)
            if outcome.finish:
                stops[index] = outcome.finish

        try:
            for group in self._groups(calls):
                async with anyio.create_task_group() as side_by_side:
                    for index in group:
                        side_by_side.start_soon(answer, index)
            finish = stops[min(stops)] if stops else None
            for index, outcome in sorted(endings.items()):
                if finish:
                    outcome = replace(outcome, text=OVERTAKEN, is_error=True)
                results[index] = self._record(calls[index], outcome)
                finish = finish or outcome.finish
        finally:
            self._ctx.remember({"role": "user", "parts": list(results)})
        return results, finish

    def _groups(self, calls: Sequence[ToolCall]) -> list[list[int]]:
        """The calls in order, grouped so that one that writes is alone in its group."""
        groups: list[list[int]] = [[]]
        for index, call in enumerate(calls):
            if (tool := self._tools.get(call["name"])) and tool.writes:
                groups += [[index], []]
            else:
                groups[-1].append(index)
        return [group for group in groups if group]

    async def _attempt(self, call: ToolCall) -> _Outcome:
        ctx, started, finish = self._ctx, time.monotonic(), None
        ctx.emit(ToolStarted(ctx.span, call["name"], call["arguments"]))
        try:
            value = await self._use(call)
            if isinstance(value, Handoff):
                finish, value = Finish(value), f"Handed off to {value.worker.name}."
            elif isinstance(value, Finish):
                finish, value = value, "Received."
            text, is_error = as_text("Done." if value is None else value), False
        except BaseException as raised:
            if not is_failure(raised):
                raise
            error = innermost(raised)
            text, is_error = describe(error), True
            if isinstance(error, UserError | FatalError):  # no model can mend these
                finish = Finish(None, error.stop, text)
        text = clip(text, MAX_RESULT_TOKENS, "\n[The rest was cut. Ask for less at a time.]")
        return _Outcome(text, is_error, finish, time.monotonic() - started)

    def _record(self, call: ToolCall, outcome: _Outcome) -> ToolResult:
        self._ctx.trace_turn(
            "tool_error" if outcome.is_error else "tool_use",
            tool_name=call["name"],
            input=call["arguments"],
            output=outcome.text,
            seconds=outcome.seconds,
        )
        return tool_result(call, outcome.text, is_error=outcome.is_error)

    async def _call(self, call: ToolCall) -> object:
        if fault := call.get("fault"):
            raise ToolError(f"This call was not run: {fault}")
        if not (tool := self._tools.get(call["name"])):
            names = ", ".join(self._tools) or "none"
            raise ToolError(f"There is no tool named {call['name']!r}. Your tools: {names}.")
        if tool.needs_approval and not await self._ctx.approve(call):
            raise ToolError("The user denied this call, so it was not run.")
        return await tool.call(call["arguments"], self._ctx)
