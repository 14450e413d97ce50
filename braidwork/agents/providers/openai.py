"""OpenAI's models and compatible servers, through Chat Completions of the `openai` SDK."""

import json
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
import openai
from pydantic_core import to_json

from braidwork.agents.providers import errors
from braidwork.agents.tool_calls import tool_call, tool_name
from braidwork.core.context import CLEANUP_SECONDS, RunScope
from braidwork.core.errors import BraidworkError, TransientError, UserError
from braidwork.core.messages import Message, Part, calls_of, text_of
from braidwork.core.model import Progress, Request, Response, StopReason
from braidwork.core.usage import Usage

Json = dict[str, Any]
STOP_REASONS: dict[str, StopReason] = {"length": "max_tokens", "content_filter": "refusal"}
"""Servers differ on the others: some end a tool call with `stop`."""
THINKING = ("reasoning_content", "reasoning")
"""Where compatible servers put it."""


def connect(name: str, tree: RunScope) -> "OpenAIModel":
    return OpenAIModel(tree.shared("openai", _Server, lambda server: server.client.close()), name)


class _Server:
    """A client, and what has been learnt of the server behind it."""

    def __init__(self) -> None:
        url = os.environ.get("OPENAI_BASE_URL")
        key = os.environ.get("OPENAI_API_KEY")
        if not (key or url):
            hint = "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own."
            raise UserError("There is no key for OpenAI's models.", hint=hint)
        if url is not None and not url.lower().startswith(("http://", "https://")):
            hint = "Write it in full, as in http://127.0.0.1:8080/v1."
            raise UserError("OPENAI_BASE_URL is not an HTTP address.", hint=hint)
        try:
            self.client = openai.AsyncOpenAI(
                api_key=key or "none",  # the SDK insists on one
                max_retries=0,
                timeout=httpx2.Timeout(errors.SILENCE_SECONDS, connect=10),
            )
        except (openai.OpenAIError, httpx2.InvalidURL) as error:
            hint = "Check the OPENAI_ variables in your environment."
            raise UserError(f"The OpenAI client cannot start: {error}.", hint=hint) from error
        # OpenAI's reasoning models refuse the old name of the cap; Ollama ignores the new one.
        is_openai = self.client.base_url.host.endswith(".openai.com")
        self._cap = "max_completion_tokens" if is_openai else "max_tokens"

    async def stream(self, body: Json, cap: int) -> openai.AsyncStream[Any]:
        capped = {**body, self._cap: cap, "stream": True, "stream_options": {"include_usage": True}}
        stream: openai.AsyncStream[Any]
        try:
            # `completions.create` would check the whole history against its types on every call,
            # and make objects of each chunk.
            stream = await self.client.post(
                "/chat/completions",
                content=to_json(capped),
                options={"security": {"bearer_auth": True}},  # the API key, never an admin key
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except openai.BadRequestError as error:
            renamed = "not supported" in error.message and "max_completion_tokens" in error.message
            if not (renamed and "max_tokens" in capped):
                raise
            self._cap = "max_completion_tokens"  # it is a gateway to one of those models
            stream = await self.stream(body, cap)
        return stream


@dataclass(frozen=True)
class OpenAIModel:
    server: _Server
    model: str

    @property
    def name(self) -> str:
        return f"openai:{self.model}"

    async def respond(self, request: Request, progress: Progress) -> Response:
        reply = _Reply(progress)
        try:
            stream = await self.server.stream(self._encode(request), request.max_output_tokens)
            progress.accepted = True
            try:
                async for chunk in stream:
                    reply.add(chunk)
            finally:
                with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
                    await stream.close()
        except openai.APIError as error:
            raise translate(error) from error
        except json.JSONDecodeError as error:
            raise TransientError("The answer from the openai API was garbled.") from error
        return reply.finish(self.name, request.messages)

    def _encode(self, request: Request) -> Json:
        messages = [{"role": "system", "content": request.system}] if request.system.strip() else []
        for entry in (e for message in request.messages for e in self._encode_message(message)):
            # Many chat templates reject two messages in a row from the user.
            if messages and messages[-1]["role"] == entry["role"] == "user":
                messages[-1]["content"] += "\n\n" + entry["content"]
            else:
                messages.append(entry)
        body: Json = {"model": self.model, "messages": messages}
        if request.tools:
            body["tools"] = [
                _function(name=tool.name, description=tool.description, parameters=tool.schema)
                for tool in request.tools
            ]
        return body

    def _encode_message(self, message: Message) -> Iterator[Json]:
        entry: Json = {"role": message["role"], "content": text_of(message)}
        for part in message["parts"]:
            if part["type"] == "tool_result":
                content = "Error: " * part["is_error"] + (part["text"] or "(no output)")
                yield {"role": "tool", "tool_call_id": part["id"], "content": content}
            elif part["type"] == "opaque" and part["provider"] == self.name:
                entry |= part["block"]
        for call in calls_of(message):
            arguments = json.dumps(call["arguments"], ensure_ascii=False)
            encoded = {"id": call["id"], **_function(name=call["name"], arguments=arguments)}
            entry.setdefault("tool_calls", []).append(encoded)
        if entry["content"].strip() or "tool_calls" in entry:
            yield entry


def _function(**fields: object) -> Json:
    return {"type": "function", "function": fields}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


class _Reply:
    """Builds a response from the stream's chunks."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._text = ""
        self._thinking: Json = defaultdict(str)
        self._calls: list[_Call] = []
        self._call_at: dict[int | None, _Call] = {}
        self._refused = False
        self._finish_reason: str | None = None

    def add(self, chunk: Json) -> None:
        usage = chunk.get("usage") or {}
        if usage.get("prompt_tokens"):  # some servers send zeros for "unknown"
            self._progress.usage = _usage(usage)
        for choice in chunk.get("choices") or ():
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            self._extend(choice.get("delta") or {})

    def _extend(self, delta: Json) -> None:
        self._refused |= bool(delta.get("refusal"))
        if text := delta.get("content") or delta.get("refusal"):
            self._text += text
            self._progress.text(text)
        for key in THINKING:
            if isinstance(thought := delta.get(key), str):
                self._thinking[key] += thought
                self._progress.characters += len(thought)
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece.get("index"), piece.get("id"), piece.get("function") or {})

    def _extend_call(self, index: int | None, id: str | None, function: Json) -> None:
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call = self._call_at.get(index)
        # Some servers give every call the same index.
        if call is None or (name and id and id != call.id):
            call = self._call_at[index] = _Call(id or "")
            self._calls.append(call)
        call.name = call.name or name
        call.arguments += arguments
        self._progress.characters += len(arguments)

    def finish(self, model: str, history: Sequence[Message]) -> Response:
        if self._finish_reason is None:  # the SDK raises nothing for a stream that just ends
            raise TransientError("The answer from the openai API was cut short.")
        early = "refusal" if self._refused else STOP_REASONS.get(self._finish_reason)
        parts: list[Part] = []
        if any(self._thinking.values()):
            parts.append({"type": "opaque", "provider": model, "block": dict(self._thinking)})
        if self._text:
            parts.append({"type": "text", "text": self._text})
        taken = {call["id"] for message in history for call in calls_of(message)}
        for call in self._calls:
            # A history must be fit for any provider, and these are the strictest rules.
            fit = call.id not in taken and re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII)
            taken.add(id := call.id if fit else f"call_{secrets.token_hex(8)}")
            cut = bool(early) and call is self._calls[-1]
            parts.append(tool_call(id, tool_name(call.name), call.arguments, cut=cut))
        stop = early or ("tool_use" if self._calls else "end_turn")
        return Response({"role": "assistant", "parts": parts}, stop, self._progress.usage)


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        input_tokens=usage["prompt_tokens"],
        output_tokens=usage.get("completion_tokens") or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )


def translate(error: openai.APIError) -> BraidworkError:
    """An error of the SDK, as one of our four kinds."""
    if isinstance(error, openai.APIConnectionError):
        host = error.request.url.netloc.decode()
        return TransientError(f"The connection to {host} failed ({type(error).__name__}).")
    response = error.response if isinstance(error, openai.APIStatusError) else None
    said = error.body.get("message") if isinstance(error.body, dict) else error.body
    return errors.error_for(
        "openai",
        response.status_code if response else 200,
        str(said or error.message),
        code=f"{error.code or ''} {error.type or ''}",
        headers=response.headers if response else {},
    )
