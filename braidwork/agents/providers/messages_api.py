"""The wire format of Anthropic's Messages API."""

import hashlib
import json
from typing import Any

from pydantic_core import to_json

from braidwork.agents.providers.quirks import Quirks
from braidwork.agents.providers.schemas import plain_object
from braidwork.agents.tool_calls import tool_call
from braidwork.core.errors import ContextFull, TransientError
from braidwork.core.messages import ImagePart, Message, Opaque, Part
from braidwork.core.model import Progress, Request, Response, StopReason, claude_effort
from braidwork.core.usage import Usage

Json = dict[str, Any]
CACHE = {"cache_control": {"type": "ephemeral"}}
THINKING = ("thinking", "redacted_thinking")
TOOL_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}
STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end_turn",
    "stop_sequence": "end_turn",
    "tool_use": "tool_use",
    "refusal": "refusal",
}
"""After any other, the answer is not whole."""


class Prefix:
    """A running digest of a request. It hashes nothing until it is asked."""

    def __init__(self, *start: object) -> None:
        self._hash = hashlib.sha256()
        self._pending = list(start)

    def add(self, value: object) -> None:
        self._pending.append(value)

    def digest(self) -> str:
        self._hash.update(b"".join(map(to_json, self._pending)))
        self._pending.clear()
        return self._hash.hexdigest()[:16]


class Conversation:
    """A request's tools and messages as the API takes them. The next turn only adds to it.

    Claude binds a thinking block to the system prompt, tools and messages before it, and rejects
    it behind any others. So each block is stored with a digest of that prefix. If `bound`, it is
    sent back only behind the same one.
    """

    def __init__(self, request: Request, stale: set[str], *, bound: bool) -> None:
        self._start, self._stale, self._bound = (request.system, request.tools), stale, bound
        self._seen: tuple[Message, ...] = ()
        self.tools = [
            {"name": t.name, "description": t.description, "input_schema": plain_object(t.schema)}
            for t in request.tools
        ]
        self.messages: list[Json] = []
        self.signatures: set[str] = set()
        self.prefix = Prefix(request.system, self.tools)

    def is_start_of(self, request: Request) -> bool:
        same = self._start == (request.system, request.tools)
        return same and tuple(request.messages[: len(self._seen)]) == self._seen

    def extend_to(self, request: Request) -> None:
        """The API rejects empty messages, and wants the results of a turn's calls in one."""
        for message in request.messages[len(self._seen) :]:
            role, blocks = message["role"], list(filter(None, map(self._encode, message["parts"])))
            while blocks and blocks[-1]["type"] in THINKING:  # no message may end in thinking
                blocks.pop()
            if not blocks:
                continue
            self.prefix.add((role, blocks))
            if self.messages and self.messages[-1]["role"] == role:
                blocks = self.messages.pop()["content"] + blocks
            self.messages.append({"role": role, "content": blocks})
        self._seen = tuple(request.messages)

    def _encode(self, part: Part) -> Json | None:
        if part["type"] == "text":
            return {"type": "text", "text": part["text"]} if part["text"].strip() else None
        if part["type"] == "tool_call":
            return {
                "type": "tool_use",
                "id": part["id"],
                "name": part["name"],
                "input": part["arguments"],
            }
        if part["type"] == "image":
            return _image(part)
        if part["type"] == "tool_result":
            text = part["text"] if part["text"].strip() else "(no output)"
            images = list(map(_image, part.get("images", ())))
            return {
                "type": "tool_result",
                "tool_use_id": part["id"],
                "content": [{"type": "text", "text": text}, *images] if images else text,
                "is_error": part["is_error"],
            }
        return self._encode_opaque(part) if part["provider"] == "anthropic" else None

    def _encode_opaque(self, part: Opaque) -> Json | None:
        block = part["block"]
        if block["type"] in THINKING:
            signature = block.get("signature") or block.get("data") or ""
            if self._bound and part.get("prefix") != self.prefix.digest():
                return None
            if signature in self._stale:
                return None
            self.signatures.add(signature)
        return block


def _image(image: ImagePart) -> Json:
    source = {"type": "base64", "media_type": image["media_type"], "data": image["data"]}
    return {"type": "image", "source": source}


class Call:
    """One call: the request's body, and the response that its stream's events build."""

    def __init__(
        self,
        model: str,
        request: Request,
        conversation: Conversation,
        quirks: Quirks,
        progress: Progress,
    ) -> None:
        self._prefix, self._quirks, self._progress = conversation.prefix, quirks, progress
        self._blocks: dict[int, Json] = {}
        self._counts: dict[str, int] = {}
        self._stop: Json = {}
        self.sent = quirks.start(request)
        self.sent.thinking = conversation.signatures
        messages = list(conversation.messages)
        self.body: Json = {"model": model, "max_tokens": self.sent.cap, "messages": messages}
        self.body["stream"] = True
        if self.sent.effort:
            self.body["output_config"] = {"effort": claude_effort(self.sent.effort)}
        if conversation.tools:
            self.body["tools"] = conversation.tools
        if choice := request.tool_choice:
            self.body["tool_choice"] = TOOL_CHOICES.get(choice, {"type": "tool", "name": choice})
        # Two cache marks: sibling workers share the system prompt, and the next turn shares all.
        if request.system.strip():
            self.body["system"] = [{"type": "text", "text": request.system, **CACHE}]
        if messages:
            *earlier, last = messages[-1]["content"]
            messages[-1] = {**messages[-1], "content": [*earlier, {**last, **CACHE}]}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                self._extend(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._stop |= {key: value for key, value in event["delta"].items() if value}
                self._count(event.get("usage") or {})

    def _extend(self, block: Json, delta: Json) -> None:
        for key in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(key):
                block[key] = (block.get(key) or "") + piece
                if key == "text":
                    self._progress.text(piece)
                elif key != "signature":
                    self._progress.characters += len(piece)
                if key == "partial_json":
                    self._progress.arguments(block["name"], block[key])

    def _count(self, reported: Json) -> None:
        """Figures are running totals, and an event gives only those that changed."""
        self._counts |= {key: value for key, value in reported.items() if isinstance(value, int)}
        if self._counts:
            read = self._counts.get("cache_read_input_tokens", 0)
            written = self._counts.get("cache_creation_input_tokens", 0)
            self._progress.usage = Usage(
                input_tokens=self._counts.get("input_tokens", 0) + read + written,
                output_tokens=self._counts.get("output_tokens", 0),
                cache_read_tokens=read,
                cache_write_tokens=written,
            )

    def finish(self) -> Response:
        reason, blocks = self._stop.get("stop_reason"), list(self._blocks.values())
        if reason is None:  # the SDK raises nothing for a stream that just ends
            raise TransientError(f"The answer from {self._quirks.model} was cut short.")
        if reason == "model_context_window_exceeded":
            raise ContextFull("The conversation has filled the model's context window.")
        stop = STOP_REASONS.get(reason, "max_tokens")
        whole = stop in ("end_turn", "tool_use")
        parts = [self._decode(block, cut=not whole and block is blocks[-1]) for block in blocks]
        message: Message = {"role": "assistant", "parts": list(filter(None, parts))}
        details = self._stop.get("stop_details", {})
        refusal = ": ".join(filter(None, map(details.get, ("category", "explanation"))))
        return Response(message, stop, self._progress.usage, refusal)

    def _decode(self, block: Json, *, cut: bool) -> Part | None:
        if block["type"] == "text":
            return {"type": "text", "text": block["text"]}
        if block["type"] == "tool_use":
            arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
            return tool_call(block["id"], block["name"], arguments, cut=cut)
        if cut:  # thinking that was cut has no signature, and the API would not take it back
            return None
        return Opaque(
            type="opaque", provider="anthropic", block=block, prefix=self._prefix.digest()
        )
