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
    """Set if the call ends the worker: as it asked, or by an error that no model can fix."""
    seconds: float

    @property
    def asks_to_finish(self) -> bool:
        return self.finish is not None and not self.is_error


class Toolbox:
    def __init__(
        self, tools: Mapping[str, Tool], wrappers: Sequence[Wrapper], ctx: Context
    ) -> None:
        self._tools = tools
        self._ctx = ctx
        # Not a bound method: that cycle would keep the conversation until the next collection.
        self._use: Use = partial(_call, tools, ctx)
        for wrapper in reversed(wrappers):
            self._use = partial(wrapper.tool, ctx=ctx, proceed=self._use)

    async def run(self, calls: Sequence[ToolCall]) -> tuple[list[ToolResult], Finish | None]:
        """Add the calls' results to the history. Also return the `Finish` that wins, if any."""
        results = [unfinished(call) for call in calls]
        outcomes: dict[int, _Outcome] = {}

        async def answer(index: int) -> None:
            outcome = outcomes[index] = await self._attempt(calls[index])
            if not outcome.asks_to_finish:  # if it does, its result depends on the other calls
                results[index] = self._record(calls[index], outcome)

        try:
            for group in self._groups(calls):
                async with anyio.create_task_group() as side_by_side:
                    for index in group:
                        side_by_side.start_soon(answer, index)
            ending = _prevailing([outcomes[index] for index in sorted(outcomes)])
            for index, outcome in sorted(outcomes.items()):
                if outcome.asks_to_finish:
                    if outcome is not ending:
                        outcome = replace(outcome, text=OVERTAKEN, is_error=True)
                    results[index] = self._record(calls[index], outcome)
        finally:
            self._ctx.remember({"role": "user", "parts": list(results)})
        return results, ending.finish if ending else None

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
            text, finish = _meaning_of(await self._use(call))
            is_error = False
        except BaseException as raised:
            if not is_failure(raised):
                raise
            error = innermost(raised)
            text, is_error = describe(error), True
            if isinstance(error, UserError | FatalError):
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


async def _call(tools: Mapping[str, Tool], ctx: Context, call: ToolCall) -> object:
    if fault := call.get("fault"):
        raise ToolError(f"This call was not run: {fault}")
    if not (tool := tools.get(call["name"])):
        names = ", ".join(tools) or "none"
        raise ToolError(f"There is no tool named {call['name']!r}. Your tools: {names}.")
    if tool.needs_approval and not await ctx.approve(call):
        raise ToolError("The user denied this call, so it was not run.")
    return await tool.call(call["arguments"], ctx)


def _meaning_of(value: object) -> tuple[str, Finish | None]:
    """What the model is told of a tool's value, and the ending that the value asks for."""
    if isinstance(value, Handoff):
        return f"Handed off to {value.worker.name}.", Finish(value)
    if isinstance(value, Finish):
        return "Received.", value
    return as_text("Done." if value is None else value), None


def _prevailing(outcomes: Sequence[_Outcome]) -> _Outcome | None:
    """Of the calls that end the worker: the first that failed, or else the first."""
    endings = [outcome for outcome in outcomes if outcome.finish]
    return min(endings, key=lambda outcome: not outcome.is_error, default=None)
