"""Carries events from a run to its reader, so that neither waits for the other."""

from collections import deque

import anyio

from braidwork.core.events import ApprovalAsked, Event
from braidwork.core.waiting import Signal

MAX_UNREAD = 10_000
"""Events kept for a reader that is behind. Past that, the oldest are dropped."""


class Feed:
    """Events on their way to a reader. Writing never waits."""

    def __init__(self) -> None:
        self.closed = False
        self.dropped = 0
        self.changed = Signal()
        self._unread: deque[Event] = deque()
        self._overdue: deque[Event] = deque()  # questions are never dropped: the run waits on them

    def put(self, event: Event) -> None:
        self._unread.append(event)
        if len(self._unread) > MAX_UNREAD:
            if isinstance(oldest := self._unread.popleft(), ApprovalAsked):
                self._overdue.append(oldest)
            else:
                self.dropped += 1
        self.changed.notify()

    def close(self) -> None:
        self.closed = True
        self.changed.notify()

    async def next(self) -> Event:
        await anyio.lowlevel.checkpoint_if_cancelled()
        while not self._unread:
            if self.closed:
                raise StopAsyncIteration
            await self.changed.wait()
        return (self._overdue or self._unread).popleft()
