"""The wire format of Chat Completions, which OpenAI defined and many servers extend.

Whatever a server adds to a message or a tool call is kept, and goes back to the same model.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from braidwork.agents.providers.quirks import Quirks
from braidwork.agents.providers.schemas import plain_object
from braidwork.agents.tool_calls import portable_id, result_text, tool_call, tool_name
from braidwork.core.errors import ContextFull, TransientError
from braidwork.core.images import data_url
from braidwork.core.messages import Message, Part, calls_of, images_in, text_of
from braidwork.core.model import Progress, Request, Response, StopReason
from braidwork.core.usage import Usage

Json = dict[str, Any]
MESSAGE_FIELDS = {"role", "content", "refusal", "tool_calls", "annotations"}
CALL_FIELDS = {"index", "id", "type", "function"}
# Servers have their own finish reasons, and some end a tool call with `stop`.
CUT = re.compile(r"length|max_tokens")
REFUSED = re.compile(r"content_filter|refusal|safety|sensitive|prohibited|recitation")
BROKEN = re.compile(r"error|abort|fail|cancel|interrupt|timeout|insufficient|malformed")


class _Extras:
    """The fields that a server adds, as the pieces in which it streamed them."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Any]] = defaultdict(list)

    def add(self, fields: Json, standard: set[str]) -> None:
        for key, value in fields.items():
            if key not in standard and value is not None:
                self._pieces[key].append(value)

    def joined(self) -> Json:
        return {key: _join(pieces) for key, pieces in self._pieces.items()}


def _join(pieces: list[Any]) -> Any:
    last = pieces[-1]
    alike = [piece for piece in pieces if type(piece) is type(last)]
    if isinstance(last, list):
        return [item for piece in alike for item in piece]
    if isinstance(last, dict):
        keys = dict.fromkeys(key for piece in alike for key in piece)
        return {key: _join([piece[key] for piece in alike if key in piece]) for key in keys}
    # A string that is the same in every chunk is a label, and not a part of a text.
    return "".join(alike) if isinstance(last, str) and len(set(alike)) > 1 else last


@dataclass
class _ToolCall:
    id: str
    name: str = ""
    arguments: str = ""
    extras: _Extras = field(default_factory=_Extras)


class Call:
    """One call: the request's body, and the response that its stream's chunks build."""

    path = "/chat/completions"

    def __init__(
        self, model: str, request: Request, quirks: Quirks, progress: Progress, cap_name: str
    ) -> None:
        self._request, self._quirks, self._progress = request, quirks, progress
        self._text = ""
        self._extras = _Extras()
        self._calls: list[_ToolCall] = []
        self._call_at: dict[int | None, _ToolCall] = {}
        self._refused = False
        self._finish_reason: str | None = None
        self._own_ids: dict[str, str] = {}
        """The server's ids for the tool calls to which the history gives another."""
        self.sent = quirks.start(request)
        self.body: Json = {
            "model": model,
            "messages": self._encode_messages(),
            cap_name: self.sent.cap,
            "stream": True,
        }
        if "stream_options" not in quirks.unwanted_fields:
            self.body["stream_options"] = {"include_usage": True}
            self.sent.fields.add("stream_options")
        if self.sent.effort:
            self.body["reasoning_effort"] = self.sent.effort
        if request.tools:
            self.body["tools"] = [
                _function(name=t.name, description=t.description, parameters=plain_object(t.schema))
                for t in request.tools
            ]
        if choice := request.tool_choice:
            is_mode = choice in ("required", "none")
            self.body["tool_choice"] = choice if is_mode else _function(name=choice)

    def _encode_messages(self) -> list[Json]:
        system = self._request.system
        messages: list[Json] = [{"role": "system", "content": system}] if system.strip() else []
        for entry in (e for message in self._request.messages for e in self._encode(message)):
            # Many chat templates reject two messages in a row from the user.
            if messages and messages[-1]["role"] == entry["role"] == "user":
                messages[-1]["content"] = _joined(messages[-1]["content"], entry["content"])
            else:
                messages.append(entry)
        return messages

    def _encode(self, message: Message) -> Iterator[Json]:
        text, calls = text_of(message), []
        own: Json = {}
        for part in message["parts"]:
            if part["type"] == "tool_result":
                id = self._own_ids.get(part["id"], part["id"])
                yield {"role": "tool", "tool_call_id": id, "content": result_text(part)}
            elif part["type"] == "tool_call":
                arguments = json.dumps(part["arguments"], ensure_ascii=False)
                calls.append(
                    {"id": part["id"], **_function(name=part["name"], arguments=arguments)}
                )
            elif part["type"] == "opaque" and part["provider"] == self._quirks.model:
                own = part["block"]
        # A tool's message holds only text, so its images follow in one from the user.
        images = [
            {"type": "image_url", "image_url": {"url": data_url(one)}}
            for one in images_in([message])
        ]
        if not (text.strip() or calls or images):
            return
        entry: Json = {
            "role": message["role"],
            "content": _joined(text, images) if images else text,
        }
        if calls:
            entry["tool_calls"] = calls
        if own:
            self._restore(entry, own)
        yield entry

    def _restore(self, entry: Json, own: Json) -> None:
        entry |= self._wanted(own, MESSAGE_FIELDS)
        if "content" in own:
            text = [{"type": "text", "text": entry["content"]}] if entry["content"] else []
            entry["content"] = own["content"] + text
        for call in entry.get("tool_calls", ()):
            extras = own.get("tool_calls", {}).get(call["id"], {})
            self._own_ids[call["id"]] = id = extras.get("id", call["id"])
            call |= {"id": id, **self._wanted(extras, CALL_FIELDS)}

    def _wanted(self, fields: Json, standard: set[str]) -> Json:
        left_out = standard | self._quirks.unwanted_fields
        wanted = {key: value for key, value in fields.items() if key not in left_out}
        self.sent.fields.update(wanted)
        return wanted

    def add(self, chunk: Json) -> None:
        usage = chunk.get("usage") or {}
        if usage.get("prompt_tokens"):  # some servers send zeros for "unknown"
            self._progress.usage = _usage(usage)
        for choice in chunk.get("choices") or ():
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            self._extend(choice.get("delta") or {})

    def _extend(self, delta: Json) -> None:
        self._refused |= bool(delta.get("refusal"))
        text = delta.get("content") or delta.get("refusal")
        if isinstance(text, list):  # blocks, among which may be the server's own
            if others := [block for block in text if block.get("type") != "text"]:
                self._extras.add({"content": others}, set())
            text = "".join(block["text"] for block in text if block.get("type") == "text")
        if text:
            self._text += text
            self._progress.text(text)
        self._extras.add(delta, MESSAGE_FIELDS)
        for key in delta.keys() - MESSAGE_FIELDS:  # thinking, most likely
            self._progress.characters += len(delta[key]) if isinstance(delta[key], str) else 0
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece)

    def _extend_call(self, piece: Json) -> None:
        index, id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):  # some servers send them parsed
            arguments = json.dumps(arguments)
        call = self._call_at.get(index)
        # Some servers give every call the same index.
        if call is None or (name and id and id != call.id):
            call = self._call_at[index] = _ToolCall(id or "")
            self._calls.append(call)
        call.name = call.name or name
        call.arguments += arguments
        call.extras.add(piece, CALL_FIELDS)
        self._progress.characters += len(arguments)
        if arguments:
            self._progress.arguments(call.name, call.arguments)

    def finish(self) -> Response:
        early = self._early_stop()
        own = self._extras.joined()
        parts: list[Part] = [{"type": "text", "text": self._text}] if self._text else []
        taken = {call["id"] for message in self._request.messages for call in calls_of(message)}
        given = [call.id for call in self._calls]
        for call in self._calls:
            id, extras = portable_id(call.id, taken), call.extras.joined()
            if call.id not in ("", id) and given.count(call.id) == 1:
                extras["id"] = call.id
            if extras:
                own.setdefault("tool_calls", {})[id] = extras
            cut = bool(early) and call is self._calls[-1]
            parts.append(tool_call(id, tool_name(call.name), call.arguments, cut=cut))
        if own:
            parts.insert(0, {"type": "opaque", "provider": self._quirks.model, "block": own})
        stop = early or ("tool_use" if self._calls else "end_turn")
        return Response({"role": "assistant", "parts": parts}, stop, self._progress.usage)

    def _early_stop(self) -> StopReason | None:
        if self._finish_reason is None:  # the SDK raises nothing for a stream that just ends
            raise TransientError(f"The answer from {self._quirks.model} was cut short.")
        reason = self._finish_reason.lower()
        if BROKEN.search(reason):
            raise TransientError(f"The answer from {self._quirks.model} ended with {reason!r}.")
        if "context_window" in reason:
            raise ContextFull("The conversation has filled the model's context window.")
        if self._refused or REFUSED.search(reason):
            return "refusal"
        return "max_tokens" if CUT.search(reason) else None


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    """Content stays one string while it can, since some servers take nothing else."""
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    lists = (
        [{"type": "text", "text": one}] if isinstance(one, str) else one
        for one in (first, second)
        if one
    )
    return [block for blocks in lists for block in blocks]


def _function(**fields: object) -> Json:
    return {"type": "function", "function": fields}


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        input_tokens=usage["prompt_tokens"],
        output_tokens=usage.get("completion_tokens") or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )
