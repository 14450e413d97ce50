"""Stores a result that is too long to return, and serves it a page at a time."""

from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.text import clip, count_tokens, head
from braidwork.core.tool import tool

DEFAULT_CAP = 1_500
LEAST_CAP = 50
"""Enough for the truncation marker and some text before it."""
MARK = '\n[Cut: read_more(key="{key}", start={start})]'


def fits(text: str, cap: int) -> bool:
    return len(head(text, cap)) == len(text)


def first_page(text: str, cap: int, ctx: Context) -> str:
    if fits(text, cap):
        return text
    key = ctx.tree.store.put(text)
    caps = _caps(ctx)
    caps[key] = min(cap, caps.get(key, cap))
    return _page(text, key, 0, cap)


async def read_more(key: str, start: int, ctx: Context) -> str:
    """Read on in a result that was cut.

    Args:
        key: As given at the cut.
        start: The character to start at, as given at the cut.
    """
    try:
        text = ctx.tree.store.get(key)
    except KeyError:
        raise ToolError("Nothing is stored under that key. It may be gone: ask again.") from None
    if not 0 <= start < len(text):
        raise ToolError(f"start must be from 0 to {len(text) - 1}.")
    return _page(text, key, start, _caps(ctx).get(key, DEFAULT_CAP))


READ_MORE = tool(read_more)


def _page(text: str, key: str, start: int, cap: int) -> str:
    rest = text[start:]
    if fits(rest, cap):
        return rest
    longest_mark = MARK.format(key=key, start=len(text))
    page = head(rest, cap - count_tokens(longest_mark))
    # A store with very long keys could leave no room even for the mark.
    return clip(page + MARK.format(key=key, start=start + len(page)), cap)


def _caps(ctx: Context) -> dict[str, int]:
    """Return the page size of each text that this run truncated. The model cannot change it."""
    return ctx.tree.shared("page caps", dict)
