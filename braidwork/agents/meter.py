"""Pays for model calls: reserves the worst case before each, and settles after."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pydantic_core import to_json

from braidwork.agents.prices import Price, cost_of, ensure_priced
from braidwork.agents.retry import Gate
from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError
from braidwork.core.events import Reserved, TextDelta
from braidwork.core.images import image_tokens
from braidwork.core.messages import Message, images_in
from braidwork.core.model import Model, ModelCall, Progress, Request, Response
from braidwork.core.usage import Usage

LEAST_OUTPUT_TOKENS = 256
"""A call with less room than this is not worth its input."""
LEAST_SHARED_TOKENS = 10_000
"""How far a flexible cap is lowered, so that calls under a small budget can run side by side."""
TOOL_PREAMBLE_TOKENS = 500
"""Providers add instructions of their own to a request that has tools."""
BYTES_PER_TOKEN = 3
"""For estimates only. For a worst case, every byte is a token."""


class _Counted(NamedTuple):
    """A request, its messages with the answer added, and what the provider made of them."""

    request: Request
    messages: tuple[Message, ...]
    usage: Usage

    def is_start_of(self, later: Request) -> bool:
        same = (self.request.system, self.request.tools) == (later.system, later.tools)
        return same and tuple(later.messages[: len(self.messages)]) == self.messages


class Meter:
    """The innermost step of one conversation's model calls. A quiet one streams no text.

    With a `flexible_cap`, a call takes only a share of a small budget, until an answer is cut off.
    """

    def __init__(
        self,
        model: Model,
        price: Price | None,
        ctx: Context,
        *,
        quiet: bool = False,
        flexible_cap: bool = False,
    ) -> None:
        self._flexible_cap = flexible_cap
        self._model, self._price, self._ctx, self._quiet = model, price, ctx, quiet
        self._in_dollars = ctx.account.counts_dollars
        if self._in_dollars:
            ensure_priced(model.name, price)
        self._gate = Gate.of(model.name, ctx.tree)
        self._last: _Counted | None = None
        self.on_arguments: Callable[[str, str], None] | None = None

    async def __call__(self, request: Request) -> Response:
        ctx = self._ctx
        counted, new_bytes = self._measure(request)
        worst_case, most = partial(self._worst_case, counted + new_bytes), request.max_output_tokens
        if self._flexible_cap:
            most = ctx.account.share(worst_case, most, LEAST_SHARED_TOKENS)
        hold = await ctx.account.reserve(worst_case, most, LEAST_OUTPUT_TOKENS)
        try:  # only now, for a rate limit may have come while this call waited for room
            await self._gate.opened()
        except BaseException:
            ctx.account.release(hold)
            raise
        progress, started = Progress(self._stream, on_arguments=self.on_arguments), time.monotonic()

        def ended(outcome: Response | BaseException) -> ModelCall:
            return ModelCall(self._model.name, request, outcome, time.monotonic() - started)

        def estimate() -> Usage:
            so_far = progress.usage or Usage(counted + new_bytes // BYTES_PER_TOKEN)
            output = max(so_far.output_tokens, progress.characters // BYTES_PER_TOKEN)
            return replace(so_far, output_tokens=min(output, hold.output_tokens), estimated=True)

        try:
            ctx.emit(Reserved(ctx.span, self._priced(hold)))
            allowed = request
            if hold.output_tokens != request.max_output_tokens:
                allowed = replace(request, max_output_tokens=hold.output_tokens)
            response = await self._model.respond(allowed, progress)
        except BaseException as error:
            turned_away = isinstance(error, BraidworkError) and not progress.accepted
            ctx.charge(Usage() if turned_away else self._priced(estimate()), ended(error))
            raise
        finally:
            ctx.account.release(hold)
        ctx.charge(self._priced(replace(response.usage or estimate(), turns=1)), ended(response))
        self._flexible_cap &= response.stop_reason != "max_tokens"
        if response.usage:
            self._last = _Counted(request, (*request.messages, response.message), response.usage)
        return response

    def _stream(self, text: str) -> None:
        if not self._quiet:
            self._ctx.emit(TextDelta(self._ctx.span, text))

    def _measure(self, request: Request) -> tuple[int, int]:
        """The tokens that the provider has already counted in this request, and the bytes left."""
        if self._last and self._last.is_start_of(request):
            return self._last.usage.tokens, _size(request.messages[len(self._last.messages) :])
        tools = [(tool.name, tool.description, tool.schema) for tool in request.tools]
        preamble = TOOL_PREAMBLE_TOKENS if tools else 0
        return 0, preamble + _size(request.messages, request.system, *tools)

    def _worst_case(self, input_tokens: int, output_tokens: int) -> Usage:
        fresh = Usage(input_tokens, output_tokens, estimated=True)
        if not self._in_dollars:
            return fresh
        read = replace(fresh, cache_read_tokens=input_tokens)
        written = replace(fresh, cache_write_tokens=input_tokens)
        return max(map(self._priced, (fresh, read, written)), key=lambda one: one.cost_usd or 0)

    def _priced(self, usage: Usage) -> Usage:
        cost = cost_of(usage, self._model.name, self._price)
        return usage if cost == usage.cost_usd else replace(usage, cost_usd=cost)


def _size(messages: Sequence[Message], *preamble: object) -> int:
    """In bytes. An image counts as the text that would cost as much, and not as its data."""
    images = sum(
        image_tokens(one) * BYTES_PER_TOKEN - len(one["data"]) for one in images_in(messages)
    )
    return len(to_json([*preamble, *messages])) + images
