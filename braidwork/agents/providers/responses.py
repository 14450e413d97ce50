"""The wire format of OpenAI's Responses API. The server stores nothing: all is sent each time."""

import json
from collections.abc import Iterator
from typing import Any

from braidwork.agents.providers.errors import IN_STREAM, Failure
from braidwork.agents.providers.quirks import Quirks
from braidwork.agents.providers.schemas import plain_object
from braidwork.agents.tool_calls import portable_id, result_text, tool_call, tool_name
from braidwork.core.errors import TransientError
from braidwork.core.images import data_url
from braidwork.core.messages import ImagePart, Message, Part, ToolResult, calls_of
from braidwork.core.model import Progress, Request, Response, StopReason
from braidwork.core.usage import Usage

Json = dict[str, Any]
LEAST_CAP = 16
"""The API rejects a lower one."""
REFUSALS = ("invalid_prompt", "bio_policy", "misalignment_policy_violation")
"""The codes of a failed response that mean a refusal."""


class Call:
    """One call: the request's body, and the response that its stream's events build."""

    path = "/responses"

    def __init__(self, model: str, request: Request, quirks: Quirks, progress: Progress) -> None:
        self._request, self._quirks, self._progress = request, quirks, progress
        self._owner = f"responses:{model}"
        self._items: list[Json] = []
        self._response: Json | None = None
        self._tool = self._arguments = ""
        """Of the call that is being written."""
        self.sent = quirks.start(request)
        self.body: Json = {
            "model": model,
            "input": [item for message in request.messages for item in self._encode(message)],
            "max_output_tokens": max(self.sent.cap, LEAST_CAP),
            "store": False,
            "stream": True,
        }
        if "include" not in quirks.unwanted_fields:  # a model that does not reason may reject it
            self.body["include"] = ["reasoning.encrypted_content"]
            self.sent.fields.add("include")
        if self.sent.effort:
            self.body["reasoning"] = {"effort": self.sent.effort}
        if request.system.strip():
            self.body["instructions"] = request.system
        if request.tools:
            self.body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": plain_object(tool.schema),
                    "strict": False,  # by default, every optional argument would be required
                }
                for tool in request.tools
            ]
        if choice := request.tool_choice:
            is_mode = choice in ("required", "none")
            self.body["tool_choice"] = choice if is_mode else {"type": "function", "name": choice}

    def _encode(self, message: Message) -> list[Json]:
        """Only reasoning keeps its item's id. Any other id would require the items around it."""
        role = message["role"]
        items: list[Json] = []
        labels: Json = {}
        for part in message["parts"]:
            if part["type"] == "text" and part["text"].strip():
                kind = "input_text" if role == "user" else "output_text"
                content = [{"type": kind, "text": part["text"]}]
                items.append({"type": "message", "role": role, "content": content, **labels})
                labels = {}
            elif part["type"] == "image":
                items.append({"type": "message", "role": role, "content": [input_image(part)]})
            elif part["type"] == "tool_call":
                arguments = json.dumps(part["arguments"], ensure_ascii=False)
                call = {"call_id": part["id"], "name": part["name"], "arguments": arguments}
                items.append({"type": "function_call", **call})
            elif part["type"] == "tool_result":
                result = {"call_id": part["id"], "output": function_output(result_text(part), part)}
                items.append({"type": "function_call_output", **result})
            elif part["type"] == "opaque" and part["provider"] == self._owner:
                block = part["block"]
                if block["type"] == "message" and "content" in block:
                    items.append(block)
                elif block["type"] == "message":
                    labels = block
                elif block.get("id", "") not in self._quirks.stale_thinking:
                    self.sent.thinking.add(block.get("id", ""))
                    items.append(block)
        while items and items[-1]["type"] == "reasoning":  # it must lead to a message or a call
            items.pop()
        return items

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._progress.text(event["delta"])
            case "response.output_item.added":
                self._tool, self._arguments = event["item"].get("name") or "", ""
            case "response.function_call_arguments.delta":
                self._arguments += event["delta"]
                self._progress.characters += len(event["delta"])
                self._progress.arguments(self._tool, self._arguments)
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
                if (usage := event["response"].get("usage")) and usage.get("input_tokens"):
                    self._progress.usage = _usage(usage)
            case "error":
                self._response = {"error": event}
            case _ if isinstance(event.get("delta"), str):
                self._progress.characters += len(event["delta"])

    def finish(self) -> Response:
        if (response := self._response) is None:  # the SDK raises nothing if a stream just ends
            raise TransientError(f"The answer from {self._quirks.model} was cut short.")
        # An item that was cut off may have had no `done` event.
        items = self._items + (response.get("output") or [])[len(self._items) :]
        early, refusal = self._early_stop(response, items)
        taken = {call["id"] for message in self._request.messages for call in calls_of(message)}
        is_answered = any(item.get("phase") == "final_answer" for item in items)
        parts = [
            part
            for item in items
            for part in self._decode(
                item, taken, is_answered, cut=bool(early) and item is items[-1]
            )
        ]
        message: Message = {"role": "assistant", "parts": parts}
        stop = early or ("tool_use" if calls_of(message) else "end_turn")
        return Response(message, stop, self._progress.usage, refusal)

    def _early_stop(self, response: Json, items: list[Json]) -> tuple[StopReason | None, str]:
        if response.get("error") or response.get("status") == "failed":
            error = response.get("error") or {}
            code, said = error.get("code") or "", error.get("message") or "No reason was given"
            if code in REFUSALS:
                return "refusal", f"{code}: {said}"
            raise Failure(IN_STREAM, said, code).error(self._quirks.model.partition(":")[0])
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            return "refusal", reason
        if any("refusal" in block for item in items for block in item.get("content") or ()):
            return "refusal", ""
        return "max_tokens" if reason or response.get("status") == "incomplete" else None, ""

    def _decode(
        self, item: Json, taken: set[str], is_answered: bool, *, cut: bool
    ) -> Iterator[Part]:
        if item["type"] == "message":
            texts = (
                block.get("text") or block.get("refusal") or "" for block in item["content"] or ()
            )
            if (text := "".join(texts)) and is_answered and item.get("phase") == "commentary":
                # It goes back to the model, but is no part of the answer.
                content = [{"type": "output_text", "text": text}]
                aside = {key: item[key] for key in ("type", "role", "phase")} | {"content": content}
                yield {"type": "opaque", "provider": self._owner, "block": aside}
            elif text:
                if item.get("phase"):  # commentary, or the final answer
                    block = {"type": "message", "phase": item["phase"]}
                    yield {"type": "opaque", "provider": self._owner, "block": block}
                yield {"type": "text", "text": text}
        elif item["type"] == "function_call":
            id = portable_id(item.get("call_id") or "", taken)
            yield tool_call(id, tool_name(item["name"]), item.get("arguments") or "", cut=cut)
        # With no content, reasoning is only a reference to something that was not stored.
        elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            yield {"type": "opaque", "provider": self._owner, "block": item}


def input_image(image: ImagePart) -> Json:
    return {"type": "input_image", "image_url": data_url(image), "detail": "auto"}


def function_output(text: str, result: ToolResult) -> str | list[Json]:
    images = list(map(input_image, result.get("images", ())))
    return [{"type": "input_text", "text": text}, *images] if images else text


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    return Usage(
        input_tokens=usage["input_tokens"],
        output_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )
