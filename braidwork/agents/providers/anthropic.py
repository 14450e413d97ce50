"""Claude, through the Messages API of the `anthropic` SDK."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import anthropic
import anyio
import httpx2
from pydantic_core import to_json

from braidwork.agents.providers import errors
from braidwork.agents.tool_calls import tool_call
from braidwork.core.context import CLEANUP_SECONDS, RunScope
from braidwork.core.errors import BraidworkError, ContextFull, TransientError, UserError
from braidwork.core.messages import Message, Part
from braidwork.core.model import Progress, Request, Response, StopReason
from braidwork.core.usage import Usage

Json = dict[str, Any]
CACHE = {"cache_control": {"type": "ephemeral"}}
STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "end_turn",
    "stop_sequence": "end_turn",
    "tool_use": "tool_use",
    "refusal": "refusal",
}
"""After any other, the answer is not whole."""


def connect(name: str, tree: RunScope) -> "AnthropicModel":
    return AnthropicModel(tree.shared("anthropic", _new_client, lambda c: c.close()), name)


def _new_client() -> anthropic.AsyncAnthropic:
    try:
        client = anthropic.AsyncAnthropic(
            max_retries=0,
            timeout=httpx2.Timeout(errors.SILENCE_SECONDS, connect=10),
            # Left on, it would trace unasked wherever a tracer is set, and double our own spans.
            open_telemetry={"traces": False, "propagation": False},
        )
    except (anthropic.AnthropicError, httpx2.InvalidURL) as error:
        hint = "Check the ANTHROPIC_ variables in your environment."
        raise UserError(f"The Anthropic client cannot start: {error}.", hint=hint) from error
    if not (client.api_key or client.auth_token or client.credentials):
        raise UserError("There is no key for Anthropic's models.", hint="Set ANTHROPIC_API_KEY.")
    return client


@dataclass(frozen=True)
class AnthropicModel:
    client: anthropic.AsyncAnthropic
    model: str

    @property
    def name(self) -> str:
        return f"anthropic:{self.model}"

    async def respond(self, request: Request, progress: Progress) -> Response:
        reply = _Reply(progress)
        try:
            stream = await self._post(self._encode(request))
            progress.accepted = True
            try:
                async for event in stream:
                    reply.add(event)
            finally:
                with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
                    await stream.close()
        except anthropic.APIStatusError as error:
            raise _status_error(error) from error
        except (anthropic.APIConnectionError, httpx2.RequestError, json.JSONDecodeError) as error:
            host = self.client.base_url.netloc.decode()
            cause = f"The connection to {host} failed ({type(error).__name__})."
            raise TransientError(cause) from error
        return reply.finish()

    async def _post(self, body: Json) -> anthropic.AsyncStream[Any]:
        # `messages.create` is slower to encode a long history, and makes an object of each event.
        return await self.client.post(
            "/v1/messages",
            content=to_json({**body, "stream": True}),
            cast_to=object,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
        )

    def _encode(self, request: Request) -> Json:
        body: Json = {
            "model": self.model,
            "max_tokens": request.max_output_tokens,
            "messages": _encode_messages(request.messages),
        }
        # Two cache marks: sibling workers share the system prompt, and the next turn shares all.
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system, **CACHE}]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if body["messages"]:
            blocks = body["messages"][-1]["content"]
            blocks[-1] = {**blocks[-1], **CACHE}
        return body


def _encode_messages(messages: Sequence[Message]) -> list[Json]:
    """The API rejects empty messages, and wants the results of a turn's calls in one."""
    encoded: list[Json] = []
    for message in messages:
        blocks = list(filter(None, map(_encode_part, message["parts"])))
        if encoded and encoded[-1]["role"] == message["role"]:
            encoded[-1]["content"] += blocks
        elif blocks:
            encoded.append({"role": message["role"], "content": blocks})
    return encoded


def _encode_part(part: Part) -> Json | None:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]} if part["text"].strip() else None
    if part["type"] == "tool_call":
        return {
            "type": "tool_use",
            "id": part["id"],
            "name": part["name"],
            "input": part["arguments"],
        }
    if part["type"] == "tool_result":
        return {
            "type": "tool_result",
            "tool_use_id": part["id"],
            "content": part["text"] if part["text"].strip() else "(no output)",
            "is_error": part["is_error"],
        }
    return part["block"] if part["provider"] == "anthropic" else None


class _Reply:
    """Builds a response from the stream's events."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._blocks: dict[int, Json] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                self._extend(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event.get("usage") or {})

    def _extend(self, block: Json, delta: Json) -> None:
        for key in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(key):
                block[key] = (block.get(key) or "") + piece
                if key == "text":
                    self._progress.text(piece)
                elif key != "signature":
                    self._progress.characters += len(piece)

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
        reason, blocks = self._stop_reason, list(self._blocks.values())
        if reason is None:  # the SDK raises nothing for a stream that just ends
            raise TransientError("The answer from the anthropic API was cut short.")
        if reason == "model_context_window_exceeded":
            raise ContextFull("The conversation has filled the model's context window.")
        stop = STOP_REASONS.get(reason, "max_tokens")
        whole = stop in ("end_turn", "tool_use")
        parts = [_decode(block, cut=not whole and block is blocks[-1]) for block in blocks]
        message: Message = {"role": "assistant", "parts": list(filter(None, parts))}
        return Response(message, stop, self._progress.usage)


def _decode(block: Json, *, cut: bool) -> Part | None:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "tool_use":
        arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
        return tool_call(block["id"], block["name"], arguments, cut=cut)
    # Thinking that was cut has no signature, and the API would not take it back.
    return None if cut else {"type": "opaque", "provider": "anthropic", "block": block}


def _status_error(error: anthropic.APIStatusError) -> BraidworkError:
    return errors.error_for(
        "anthropic",
        error.status_code,
        error.api_message or error.message,
        code=error.error_code or error.type or "",
        headers=error.response.headers,
    )
