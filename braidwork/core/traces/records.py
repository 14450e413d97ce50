"""An event as it is stored and exported: flat JSON, with a hash in place of all content."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, fields
from hashlib import sha256
from typing import Any, assert_never, get_args

from braidwork.core import events
from braidwork.core.events import Event, Span
from braidwork.core.usage import Usage

Record = dict[str, Any]
_EVENT_TYPES = {kind.type: kind for kind in get_args(Event)}
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")


def record(event: Event) -> Record | None:
    """None for a piece of a stream, which comes again in a message."""
    if isinstance(event, events.TextDelta | events.PartialOutput):
        return None
    facts, content = split(event)
    return facts | {f"{name}_hash": digest(encode(value)) for name, value in content.items()}


def split(event: Event) -> tuple[Record, dict[str, object]]:
    """Split an event into the fields that anyone may see, and its private content."""
    facts, content = _own_fields(event)
    span = event.span
    place = {
        "type": event.type,
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "time": event.time,
        "worker": span.worker,
        "task_id": span.task_id,
    }
    return place | facts, content


def event_of(record: Record, content: Callable[[str | None], Any]) -> Event:
    """The event that a record was made from, as far as it is stored. `content` looks up a hash."""
    values = dict(record)
    for key in (key for key in record if key.endswith("_hash")):
        values[key.removesuffix("_hash")] = content(record[key])

    def fields_of(kind: Any) -> Record:
        return {one.name: values[one.name] for one in fields(kind) if one.name in values}

    values["span"], values["usage"] = Span(**fields_of(Span)), Usage(**fields_of(Usage))
    values["arguments"] = arguments = values.get("input") or {}
    if record["type"] == "approval_asked":
        name = record["tool_name"]
        values["call"] = {"type": "tool_call", "id": "", "name": name, "arguments": arguments}
    elif record["type"] == "message_added" and not values["message"]:  # the content was deleted
        values["message"] = {"role": record["role"], "parts": []}
    kind = _EVENT_TYPES[record["type"]]
    event: Event = kind(**fields_of(kind))
    return event


def encode(value: object) -> str:
    try:
        return json.dumps(value, default=repr)
    except (TypeError, ValueError):  # a worker of the user's can give a turn any input
        return json.dumps(repr(value))


def digest(encoded: str) -> str | None:
    return None if encoded == "null" else sha256(encoded.encode()).hexdigest()[:16]


def _named(tool: str) -> str:
    """A confused model may put anything in the place of a tool's name, even a whole command."""
    return tool if _TOOL_NAME.fullmatch(tool) else "(not a name)"


def _own_fields(event: Event) -> tuple[Record, dict[str, object]]:
    # Each field is named, so that a new one is never made public by default.
    match event:
        case events.SpanStarted():
            return {"slot": event.slot}, {"prompt": event.prompt}
        case events.SpanEnded():
            return {"stop": event.stop, **asdict(event.usage)}, {"error": event.error}
        case events.MessageAdded():
            return {"role": event.message["role"]}, {"message": event.message}
        case events.ToolStarted():
            return {"tool_name": _named(event.tool_name)}, {"input": event.arguments}
        case events.ApprovalAsked():
            return {"tool_name": _named(event.call["name"])}, {"input": event.call["arguments"]}
        case events.Turn():
            return {
                "turn_number": event.turn_number,
                "tool_name": event.tool_name and _named(event.tool_name),
                "latency_ms": round(event.latency_ms, 3),
                "token_delta": event.token_delta,
                "stop_reason": event.stop_reason,
            }, {"input": "" if event.input is None else event.input, "output": event.output}
        case events.Reserved():
            return asdict(event.usage), {}
        case events.Charged(call=call):
            model, ms = (call.model, round(call.seconds * 1000, 3)) if call else (None, None)
            return {"model": model, "latency_ms": ms, **asdict(event.usage)}, {}
        case events.TaskChanged():
            return {"task_id": event.task_id, "status": event.status}, {"detail": event.detail}
        case events.Checked():
            facts = {"commit": event.commit, "passed": event.passed, "seconds": event.seconds}
            return facts, {"command": event.command, "output": event.output}
        case events.Notice() | events.TextDelta():
            return {}, {"text": event.text}
        case events.PartialOutput():
            return {}, {"data": event.data}
        case _:
            assert_never(event)
