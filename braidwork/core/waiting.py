"""Waiting for something that changes more than once."""

import anyio


class Signal:
    """Wakes whoever waits for something to change, as often as it does."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()
