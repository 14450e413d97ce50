"""Writes what an SDK run does into a context's history and trace."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import agents

from braidwork.agents.bridge import Bridge
from braidwork.agents.openai_agents.items import message_of
from braidwork.core.context import Context
from braidwork.core.events import TextDelta, ToolStarted
from braidwork.core.messages import Message, ToolCall, calls_of, text_of, tool_result, unfinished
from braidwork.core.worker import as_text


class RunHooksRecorder:
    """Records the SDK's hook calls. Runs on the host's event loop."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._open: dict[str, ToolCall] = {}
        self._results: dict[str, str] = {}
        self._answer: Message | None = None
        self._since = time.monotonic()

    def request_started(self, items: list[Any]) -> None:
        """Close the last turn. Results of handoffs and denied calls appear only in this request."""
        for item in items:
            if item.get("type") == "function_call_output":
                self.tool_ended(item["call_id"], item["output"])
        self.close_turn()
        self._since = time.monotonic()

    def response_received(self, message: Message) -> None:
        self._open = {call["id"]: call for call in calls_of(message)}
        self._answer = None if self._open else message  # a guardrail may still reject it
        if self._open:
            self._add_message(message)
            self._since = time.monotonic()
        for call in self._open.values():
            self._ctx.emit(ToolStarted(self._ctx.span, call["name"], call["arguments"], call["id"]))

    def tool_ended(self, id: str, output: object) -> None:
        if (call := self._open.get(id)) and id not in self._results:
            text = self._results[id] = as_text(output)
            self._trace(
                "tool_use",
                tool_name=call["name"],
                input=call["arguments"],
                output=text,
                call_id=id,
                value=output,
            )

    def close_turn(self) -> None:
        if self._open:
            results = (
                tool_result(call, self._results[id]) if id in self._results else unfinished(call)
                for id, call in self._open.items()
            )
            self._ctx.remember({"role": "user", "parts": list(results)})
            self._open, self._results = {}, {}

    def accept_answer(self) -> None:
        if self._answer:
            self._trace("end_turn", input=self._ctx.history[-1], output=text_of(self._answer))
            self._add_message(self._answer)

    def _add_message(self, message: Message) -> None:
        if text := text_of(message):
            self._ctx.emit(TextDelta(self._ctx.span, text))
        self._ctx.remember(message)

    def _trace(self, stop_reason: str, **turn: Any) -> None:
        self._ctx.trace_turn(stop_reason, seconds=time.monotonic() - self._since, **turn)


class Hooks(agents.RunHooks[Any]):
    """Forwards the SDK's hook calls from its asyncio loop to a recorder."""

    def __init__(self, recorder: RunHooksRecorder, bridge: Bridge) -> None:
        self._recorder, self._bridge = recorder, bridge

    async def on_llm_start(
        self, context: object, agent: object, system_prompt: object, input_items: list[Any]
    ) -> None:
        await self._forward(partial(self._recorder.request_started, input_items))

    async def on_llm_end(
        self, context: object, agent: object, response: agents.ModelResponse
    ) -> None:
        await self._forward(partial(self._recorder.response_received, message_of(response)))

    async def on_tool_end(
        self, context: object, agent: object, tool: object, result: object
    ) -> None:
        id = getattr(context, "tool_call_id", "")
        await self._forward(partial(self._recorder.tool_ended, id, result))

    async def _forward(self, callback: Callable[[], None]) -> None:
        async def call() -> None:
            callback()

        await self._bridge.run_on_host(call)
