"""Tool calls as a model writes them, made fit to run and to send back to any provider."""

import json
import re
from typing import Any

from braidwork.core.messages import ToolCall


def tool_name(name: str) -> str:
    """The nearest name that every provider takes."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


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
