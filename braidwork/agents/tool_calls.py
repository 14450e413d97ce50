"""Tool calls as a model writes them, made fit to run and to send back to any provider."""

import json
import re
import secrets
from typing import Any

from braidwork.core.messages import ToolCall, ToolResult


def tool_name(name: str) -> str:
    """The nearest name that every provider takes."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def portable_id(id: str, taken: set[str]) -> str:
    """A call's own id if every provider would take it, or else a new one. Adds it to `taken`."""
    if id in taken or not re.fullmatch(r"[\w-]{1,40}", id, re.ASCII):
        id = f"call_{secrets.token_hex(8)}"
    taken.add(id)
    return id


def result_text(result: ToolResult) -> str:
    """A tool's result, for an API that has no way to mark an error."""
    text = result["text"] or "(no output)"
    return f"Error: {text}" if result["is_error"] else text


def tool_call(id: str, name: str, arguments: str, *, cut: bool) -> ToolCall:
    """A streamed call. One cut by the output limit can look whole, so `cut` is trusted first."""
    call: ToolCall = {"type": "tool_call", "id": id, "name": name, "arguments": {}}
    if cut:
        return {**call, "fault": "it was cut off by the output limit. Send less at a time."}
    try:
        parsed: Any = json.loads(arguments or "{}")
        json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()  # it must go back, too
    except ValueError as error:
        return {**call, "fault": f"its arguments were not valid JSON ({error})."}
    if not isinstance(parsed, dict):
        return {**call, "fault": "its arguments were not a JSON object."}
    return {**call, "arguments": parsed}
