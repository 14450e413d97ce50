"""Runs one turn's tool calls, so that every call gets a result whatever happens."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import anyio

from braidwork.core.context import Context, log
from braidwork.core.errors import (
    BraidworkError,
    FatalError,
    ToolError,
    UserError,
    describe,
    innermost,
    is_failure,
)
from braidwork.core.events import ToolStarted
from braidwork.core.messages import ImagePart, ToolCall, ToolResult, tool_result, unfinished
from braidwork.core.steps import Diverged
from braidwork.core.text import clip
from braidwork.core.tool import Finish, Tool
from braidwork.core.worker import Handoff, as_json, as_text, settled
from braidwork.core.wrapper import Use, Wrapper

MAX_RESULT_TOKENS = 25_000
CUT = "\n[The rest was cut. Ask for less at a time.]"
DENIED = "The user denied this call, so it was not run."
OVERTAKEN = "This did not happen: another call in the same turn ended your work first."


@dataclass(frozen=True, slots=True)
class _Outcome:
    result: ToolResult
    finish: Finish | None
    """Set if the call ends the worker: as it asked, or by an error that no model can fix."""
    value: object = None
    exception: BaseException | None = None
    seconds: float | None = None
    """None if the call was made before a pause."""

    @property
    def asks_to_finish(self) -> bool:
        return self.finish is not None and not self.result["is_error"]

    @property
    def is_blocked(self) -> bool:
        return self.finish is not None and self.finish.stop == "blocked"


class Toolbox:
    def __init__(
        self, tools: Mapping[str, Tool], wrappers: Sequence[Wrapper], ctx: Context
    ) -> None:
        self._tools = tools
        self.values: dict[str, object] = {}
        """What the last turn's calls returned, by their ids."""
        self._ctx = ctx
        # Not a bound method: that cycle would keep the conversation until the next collection.
        self._use: Use = partial(_call, tools, ctx)
        for wrapper in reversed(wrappers):
            self._use = partial(wrapper.tool, ctx=ctx, proceed=self._use)

    async def run(self, calls: Sequence[ToolCall]) -> tuple[list[ToolResult], Finish | None]:
        """Add the calls' results to the history. Also return the `Finish` that wins, if any."""
        results = [unfinished(call) for call in calls]
        outcomes: dict[int, _Outcome] = {}
        self.values = {}

        async def answer(index: int) -> None:
            outcome = outcomes[index] = await self._attempt(calls[index])
            self.values[calls[index]["id"]] = outcome.value
            if not outcome.asks_to_finish:  # if it does, its result depends on the other calls
                results[index] = self._record(calls[index], outcome)

        try:
            for group in self._groups(calls):
                async with anyio.create_task_group() as side_by_side:
                    for index in group:
                        side_by_side.start_soon(answer, index)
                if any(outcome.is_blocked for outcome in outcomes.values()):
                    break  # a later call may depend on the one that waits
            ending = _prevailing([outcomes[index] for index in sorted(outcomes)])
            for index, outcome in sorted(outcomes.items()):
                if outcome.asks_to_finish:
                    if outcome is not ending:
                        outcome = replace(
                            outcome, result=tool_result(calls[index], OVERTAKEN, is_error=True)
                        )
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
        """Make a call, unless it was made before a pause."""
        with self._ctx.tree.steps.enter("tool", call["id"], call["name"]) as step:
            if step.outcomes:
                return _Outcome(*step.outcome)
            step.call_id = call["id"]
            outcome = await self._make(call)
            step.end(*self._stored_forms(call, outcome), blocked=outcome.is_blocked)
            return outcome

    def _stored_forms(self, call: ToolCall, outcome: _Outcome) -> list[object]:
        """A value that cannot be stored loses its type, unless the call can safely be repeated."""
        result, finish, tool = outcome.result, outcome.finish, self._tools.get(call["name"])
        forms: list[object] = [[result, finish, outcome.value], [result, finish, result["text"]]]
        if finish and tool and not (tool.repeatable or isinstance(finish.output, Handoff)):
            with suppress(ValueError):
                forms.append([result, replace(finish, output=as_json(finish.output)), None])
        return forms

    async def _make(self, call: ToolCall) -> _Outcome:
        ctx, started, value, error = self._ctx, time.monotonic(), None, None
        images: list[ImagePart] = []
        ctx.emit(ToolStarted(ctx.span, call["name"], call["arguments"], call["id"]))
        try:
            try:
                value = await self._use(call)
            except Exception:
                if not ctx.step.unanswered:
                    raise
            if ctx.step.unanswered:  # a tool or a wrapper must not hide that a call waits
                raise ctx.step.unanswered
            text, finish = _meaning_of(value, images)
        except BaseException as raised:
            if not is_failure(raised):
                raise
            text, finish = describe(error := innermost(raised)), None
            if isinstance(error, UserError | FatalError):
                finish = Finish(None, error.stop, text)
            elif not isinstance(error, BraidworkError):
                log.warning("The tool %s raised an exception.", call["name"], exc_info=raised)
        result = tool_result(call, clip(text, MAX_RESULT_TOKENS, CUT), is_error=error is not None)
        if images:
            result["images"] = images
        return _Outcome(result, finish, value, error, time.monotonic() - started)

    def _record(self, call: ToolCall, outcome: _Outcome) -> ToolResult:
        if outcome.seconds is not None:
            self._ctx.trace_turn(
                "tool_error" if outcome.result["is_error"] else "tool_use",
                tool_name=call["name"],
                input=call["arguments"],
                output=outcome.result["text"],
                seconds=outcome.seconds,
                call_id=call["id"],
                value=outcome.value,
                exception=outcome.exception,
            )
        return outcome.result


async def _call(tools: Mapping[str, Tool], ctx: Context, call: ToolCall) -> object:
    if fault := call.get("fault"):
        raise ToolError(f"This call was not run: {fault}")
    if not (tool := tools.get(call["name"])):
        if ctx.step.was_waiting:
            raise Diverged(f"{ctx.span.worker} no longer has the tool {call['name']}.")
        names = ", ".join(tools) or "none"
        raise ToolError(f"There is no tool named {call['name']!r}. Your tools: {names}.")
    asks = tool.needs_approval
    if callable(asks):  # only a clear no spares the question
        asks = await settled(asks(call, ctx)) is not False
    if asks and not await ctx.approve(call):
        raise ToolError(DENIED)
    return await tool.call(call["arguments"], ctx)


def _meaning_of(value: object, images: list[ImagePart]) -> tuple[str, Finish | None]:
    """What the model is told of a tool's value, and the ending that the value asks for."""
    if isinstance(value, Handoff):
        return f"Handed off to {value.worker.name}.", Finish(value)
    if isinstance(value, Finish):
        return "Received.", value
    return as_text("Done." if value is None else value, images), None


def _prevailing(outcomes: Sequence[_Outcome]) -> _Outcome | None:
    """Of the calls that end the worker: the first that failed, or else the first."""
    endings = [outcome for outcome in outcomes if outcome.finish]
    return min(endings, key=lambda outcome: not outcome.result["is_error"], default=None)
