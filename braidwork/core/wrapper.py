"""The extension point: code that stands around every model call and tool call."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

from braidwork.core.messages import ToolCall

if TYPE_CHECKING:
    from braidwork.core.context import Context
    from braidwork.core.model import Request, Response

Ask = Callable[["Request"], Awaitable["Response"]]
Use = Callable[[ToolCall], Awaitable[object]]


class Wrapper:
    """Override either method. Change what goes in or comes out, or do not proceed at all."""

    async def model(self, request: Request, ctx: Context, proceed: Ask) -> Response:
        return await proceed(request)

    async def tool(self, call: ToolCall, ctx: Context, proceed: Use) -> object:
        """Give the tool's value. Raise `ToolError` to give the model an error result."""
        return await proceed(call)


def require_wrappers(wrappers: Iterable[Wrapper]) -> None:
    for one in wrappers:
        if isinstance(one, type) or not (hasattr(one, "model") and hasattr(one, "tool")):
            raise TypeError(f"{one!r} is not a wrapper. Pass an instance of a subclass of Wrapper.")
        for method in (one.model, one.tool):
            try:
                inspect.signature(method).bind(None, ctx=None, proceed=None)
            except TypeError:
                raise TypeError(f"{method!r} must take a value, `ctx` and `proceed`.") from None
