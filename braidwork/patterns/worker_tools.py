"""What `as_tool` and `handoff` share: a worker's tool name, description and history."""

import re
import zlib
from collections.abc import Callable, Sequence

from braidwork.core.messages import Message
from braidwork.core.text import utf8
from braidwork.core.worker import Worker

HistoryFilter = Callable[[list[Message]], Sequence[Message]]


def history_filter(history: bool | HistoryFilter) -> HistoryFilter:
    if isinstance(history, bool):
        return lambda messages: messages if history else ()
    if not callable(history):
        raise TypeError(
            f"history cannot be {history!r}. Pass True for the caller's whole conversation, "
            "or a function from its messages to those to pass on."
        )
    return history


def tool_name(name: str) -> str:
    """Convert a worker's name to a tool name that providers accept."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if name.isascii() and 0 < len(name) <= 64:
        return plain
    # Add a checksum, or two workers could get the same tool name.
    return f"{plain[:55]}_{zlib.crc32(utf8(name)):08x}"


def tool_description(action: str, worker: Worker, *, sees_history: bool) -> str:
    warning = "" if sees_history else "It sees only your prompt, so put in all that it needs."
    return " ".join(filter(None, [action, description_of(worker), warning]))


def description_of(worker: Worker) -> str:
    return getattr(worker, "description", "") or ""
