"""Sending a run's spans to an OpenTelemetry collector, if its settings ask for that."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from braidwork.core.errors import UserError
from braidwork.core.events import Event
from braidwork.orchestrator.settings import Settings

Listener = Callable[[Event], None]


def ensure_exportable(settings: Settings) -> None:
    if settings.otel:
        try:
            import braidwork.otel  # noqa: F401
        except ImportError as missing:
            raise UserError(str(missing)) from missing


@asynccontextmanager
async def exporting(settings: Settings, listener: Listener) -> AsyncIterator[Listener]:
    """A listener that also exports. Leaving the block sends what is left."""
    if not settings.otel:
        yield listener
        return
    ensure_exportable(settings)
    from braidwork.otel import OpenTelemetry, collector

    provider = collector()
    export = OpenTelemetry(provider)

    def both(event: Event) -> None:
        listener(event)
        export(event)

    try:
        yield both
    finally:
        with anyio.CancelScope(shield=True):  # the exporter has a time limit of its own
            await anyio.to_thread.run_sync(provider.shutdown)
