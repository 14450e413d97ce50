"""The way to libraries that run only on asyncio, whichever event loop we are on.

They get a loop of their own, in a thread that ends with the run. So a task that one of them leaves
behind ends too, and on both back ends they behave alike.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel
import sniffio

from braidwork.core.context import CLEANUP_SECONDS, RunScope

T = TypeVar("T")


class Bridge:
    """Carries calls both ways while it is open. Cancelling a call cancels its far end."""

    def __init__(self, tree: RunScope) -> None:
        self._thread = tree.shared("asyncio", _LoopThread, _LoopThread.close)
        self._portal = anyio.from_thread.BlockingPortal()

    async def __aenter__(self) -> Self:
        await self._portal.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._portal.stop(cancel_remaining=True)
        await self._portal.__aexit__(None, None, None)  # or it would wrap the error in a group

    async def run_on_asyncio(
        self, coroutine: Coroutine[Any, Any, T], context: contextvars.Context | None = None
    ) -> T:
        """From our side: run a coroutine on the asyncio loop."""
        loop, ended = self._thread.loop, _Signal()
        started: Future[asyncio.Task[T]] = Future()

        def start() -> None:
            sniffio.current_async_library_cvar.set("asyncio")  # it came along from our side
            started.set_result(task := loop.create_task(coroutine, context=context))
            task.add_done_callback(ended.send)

        loop.call_soon_threadsafe(start)
        try:
            await ended.received.wait()
        except anyio.get_cancelled_exc_class():
            loop.call_soon_threadsafe(lambda: started.result().cancel())
            with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
                await ended.received.wait()
            raise
        if started.result().cancelled():  # on asyncio, this would pass for our own cancellation
            raise RuntimeError("A task on the asyncio loop was cancelled from there.")
        return started.result().result()

    async def run_on_host(self, function: Callable[[], Awaitable[T]]) -> T:
        """From the asyncio side: run a function on our loop."""
        try:
            future = self._portal.start_task_soon(function)
        except RuntimeError:  # the bridge has closed, and the caller was left behind
            raise asyncio.CancelledError from None
        return await asyncio.wrap_future(future)


class _Signal:
    """An event on our loop that another thread can set."""

    def __init__(self) -> None:
        self.received = anyio.Event()
        self._token = anyio.lowlevel.current_token()

    def send(self, *_: object) -> None:
        with suppress(anyio.RunFinishedError):
            anyio.from_thread.run_sync(self.received.set, token=self._token)


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="braidwork-asyncio", daemon=True)
        self.loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:  # ends the tasks left over
            runner.run(self._closing.wait())

    async def close(self) -> None:
        self.loop.call_soon_threadsafe(self._closing.set)
        while self.is_alive():  # to join it would take yet another thread
            await anyio.sleep(0.002)
