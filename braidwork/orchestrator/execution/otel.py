"""Sending a run's spans to an OpenTelemetry collector, if its settings ask for that."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

import anyio

from braidwork.core.errors import UserError
from braidwork.core.events import Event
from braidwork.core.traces.otel import MISSING, OpenTelemetry
from braidwork.orchestrator.config.settings import Settings

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter

Listener = Callable[[Event], None]
TRANSPORTS = {"http/protobuf": "http", "grpc": "grpc"}


def ensure_exportable(settings: Settings) -> None:
    if settings.otel:
        _collector().shutdown()


def _collector() -> "TracerProvider":
    """Sends to where the OTEL_EXPORTER_OTLP_ variables say. It is not made the global provider."""
    try:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        named = Resource.create({"service.name": "braidwork"})
        resource = named.merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(_exporter()))
        return provider
    except ImportError as missing:
        raise UserError(MISSING) from missing
    except ValueError as error:
        cause = f"OpenTelemetry cannot start: {str(error).rstrip('.')}."
        raise UserError(cause, hint="Correct your OTEL_ variables.") from error


def _exporter() -> "SpanExporter":
    """The SDK has a package for each protocol, and none of them reads the variable."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = next(filter(None, map(os.getenv, names)), "http/protobuf").strip().lower()
    if not (transport := TRANSPORTS.get(protocol)):
        raise ValueError(f"the protocol must be {' or '.join(TRANSPORTS)}, not {protocol!r}")
    try:
        module = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter")
    except ImportError as missing:
        hint = f"Run `pip install opentelemetry-exporter-otlp-proto-{transport}`."
        raise UserError(f"There is no exporter for {protocol}.", hint=hint) from missing
    exporter: SpanExporter = module.OTLPSpanExporter()
    return exporter


@asynccontextmanager
async def exporting(settings: Settings, listener: Listener) -> AsyncIterator[Listener]:
    """A listener that also exports. Leaving the block sends what is left."""
    if not settings.otel:
        yield listener
        return
    provider = _collector()
    export = OpenTelemetry(provider)

    def both(event: Event) -> None:
        listener(event)
        export(event)

    try:
        yield both
    finally:
        with anyio.CancelScope(shield=True):  # the exporter has a time limit of its own
            await anyio.to_thread.run_sync(provider.shutdown)
