"""The one place where model calls are retried. The SDKs' own retries are turned off."""

import random
from dataclasses import dataclass

import anyio

from braidwork.core.context import Context, RunScope
from braidwork.core.errors import TransientError
from braidwork.core.events import Notice
from braidwork.core.model import Request, Response
from braidwork.core.wrapper import Ask, Wrapper

ATTEMPTS = 9
FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
LONGEST_RETRY_AFTER = 600.0


@dataclass
class Gate:
    """What all calls to one provider pass through, so that one 429 slows them all."""

    places: anyio.Semaphore
    closed_until: float = float("-inf")

    @staticmethod
    def of(model: str, tree: RunScope) -> "Gate":
        places = tree.limits.calls_per_provider
        return tree.shared(f"gate:{model.partition(':')[0]}", lambda: Gate(anyio.Semaphore(places)))

    async def opened(self) -> None:
        while (wait := self.closed_until - anyio.current_time()) > 0:
            await anyio.sleep(wait)


class Retry(Wrapper):
    def __init__(self, model: str) -> None:
        self._model = model

    async def model(self, request: Request, ctx: Context, proceed: Ask) -> Response:
        gate = Gate.of(self._model, ctx.tree)
        for attempt in range(ATTEMPTS):
            try:
                async with gate.places:
                    return await proceed(request)
            except TransientError as error:
                failure = error
            if attempt == ATTEMPTS - 1:
                break
            delay = min(FIRST_DELAY * 2**attempt, LONGEST_DELAY) * random.uniform(0.75, 1)
            if failure.retry_after is not None:
                delay = min(failure.retry_after, LONGEST_RETRY_AFTER)
            if failure.shared:
                gate.closed_until = max(gate.closed_until, anyio.current_time() + delay)
            ctx.trace_turn("retry", output=failure.cause)
            ctx.emit(Notice(ctx.span, f"{failure.cause} Trying again in {delay:.1f} s."))
            await anyio.sleep(delay)
        raise TransientError(f"{failure.cause} Gave up after {ATTEMPTS} tries.")
