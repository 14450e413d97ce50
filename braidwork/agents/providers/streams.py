"""Reads a streamed response of either SDK."""

from collections.abc import Callable
from typing import Any

import anyio

from braidwork.core.context import CLEANUP_SECONDS
from braidwork.core.model import Progress


async def read_stream(stream: Any, add: Callable[[Any], None], progress: Progress) -> None:
    """Give each event to `add`. The connection is closed even if the call is cancelled."""
    progress.accepted = True
    try:
        async for event in stream:
            add(event)
    finally:
        with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
            await stream.close()
