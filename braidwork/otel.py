"""A run as OpenTelemetry spans, by the GenAI conventions (1.41). They carry no content."""

from importlib.metadata import version
from typing import Any

from braidwork.core.events import Charged, Checked, Event, SpanEnded, SpanStarted, Turn
from braidwork.core.model import ModelCall, Response
from braidwork.core.trace import record

try:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
except ImportError as missing:
    raise ImportError(
        "OpenTelemetry is not installed. Run `pip install 'braidwork[otel]'`."
    ) from missing

__all__ = ["OpenTelemetry"]


class OpenTelemetry:
    """Pass it as `on_event`. By default, the spans go to the global tracer provider."""

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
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
        outcome, usage = call and call.outcome, event.usage
        about = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider or event.span.worker,
            "gen_ai.request.model": model or None,
            "gen_ai.request.max_tokens": call and call.request.max_output_tokens,
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            "braidwork.cost_usd": usage.cost_usd,
        }
        name, seconds = f"chat {model}".strip(), call.seconds if call else 0
        chat = self._start(event, name, about, seconds, trace.SpanKind.CLIENT)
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
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> trace.Span:
        """Under its agent; and the top agent, under whatever span its caller is in."""
        parent = self._agents.get(event.span.span_id) or self._agents.get(event.span.parent_id)
        about = about | {"braidwork.task_id": event.span.task_id}
        return self._tracer.start_span(
            name,
            trace.set_span_in_context(parent) if parent else None,
            kind,
            {key: value for key, value in about.items() if value is not None},
            start_time=int((event.time - seconds_ago) * 1e9),
        )


def _end(span: trace.Span, time: float, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(trace.StatusCode.ERROR)
    span.end(int(time * 1e9))


def collector() -> TracerProvider:
    """Sends to where the OTEL_EXPORTER_OTLP_ variables say. It is not made the global provider."""
    resource = Resource.create({"service.name": "braidwork"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider
