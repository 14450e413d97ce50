"""A run as OpenTelemetry spans, by the GenAI conventions. They carry no content."""

from __future__ import annotations

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from braidwork.core.events import Charged, Checked, Event, SpanEnded, SpanStarted, Turn
from braidwork.core.model import ModelCall, Response
from braidwork.core.providers import PROVIDERS
from braidwork.core.traces.records import record

if TYPE_CHECKING:
    from opentelemetry import trace

MISSING = "OpenTelemetry is not installed. Run `pip install 'braidwork[otel]'`."


class OpenTelemetry:
    """Pass it as `on_event`. By default, the spans go to the global tracer provider."""

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        try:
            from opentelemetry import trace
        except ImportError as missing:
            raise ImportError(MISSING) from missing
        self._tracer = trace.get_tracer("braidwork", version("braidwork"), provider)
        self._agents: dict[str | None, trace.Span] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case SpanStarted():
                self._start_agent(event)
            case SpanEnded() if agent := self._agents.pop(event.span.span_id, None):
                agent.set_attribute("braidwork.stop", event.stop)
                _end(agent, event.time, None if event.stop == "done" else event.stop)
            case Charged():
                self._chat(event, event.call)
            case Turn(tool_name=str()):
                self._tool(event)
            case Checked():
                about = {"vcs.ref.head.revision": event.commit}
                check = self._start(event, "check", about, event.seconds)
                _end(check, event.time, None if event.passed else "check_failed")

    def _start_agent(self, event: SpanStarted) -> None:
        about = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": event.span.worker,
            "braidwork.span_id": event.span.span_id,
            "braidwork.slot": event.slot,
        }
        name = f"invoke_agent {event.span.worker}"
        self._agents[event.span.span_id] = self._start(event, name, about, 0)

    def _chat(self, event: Charged, call: ModelCall | None) -> None:
        """Usage is on these spans alone, so that a sum over a trace counts nothing twice."""
        provider, _, model = (call.model if call else "").partition(":")
        known = PROVIDERS.get(provider)
        outcome, usage = call and call.outcome, event.usage
        about = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": known.otel_name if known else provider or event.span.worker,
            "gen_ai.request.model": model or None,
            "gen_ai.request.max_tokens": call and call.request.max_output_tokens,
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
            "braidwork.cost_usd": usage.cost_usd,
        }
        name, seconds = f"chat {model}".strip(), call.seconds if call else 0
        chat = self._start(event, name, about, seconds, client=True)
        if isinstance(outcome, Response):
            chat.set_attribute("gen_ai.response.finish_reasons", [outcome.stop_reason])
        failed = isinstance(outcome, BaseException)
        _end(chat, event.time, type(outcome).__name__ if failed else None)

    def _tool(self, event: Turn) -> None:
        stored = record(event) or {}
        name = stored["tool_name"]
        about = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "braidwork.input_hash": stored["input_hash"],
            "braidwork.output_hash": stored["output_hash"],
        }
        tool = self._start(event, f"execute_tool {name}", about, event.latency_ms / 1000)
        _end(tool, event.time, "tool_error" if event.stop_reason == "tool_error" else None)

    def _start(
        self,
        event: Event,
        name: str,
        about: dict[str, Any],
        seconds_ago: float,
        *,
        client: bool = False,
    ) -> trace.Span:
        """Under its agent; and the top agent, under whatever span its caller is in."""
        from opentelemetry import trace

        parent = self._agents.get(event.span.span_id) or self._agents.get(event.span.parent_id)
        about = about | {"braidwork.task_id": event.span.task_id}
        return self._tracer.start_span(
            name,
            trace.set_span_in_context(parent) if parent else None,
            trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL,
            {key: value for key, value in about.items() if value is not None},
            start_time=int((event.time - seconds_ago) * 1e9),
        )


def _end(span: trace.Span, time: float, error: str | None) -> None:
    from opentelemetry import trace

    if error:
        span.set_attribute("error.type", error)
        span.set_status(trace.StatusCode.ERROR)
    span.end(int(time * 1e9))
