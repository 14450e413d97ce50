"""Converts text, tool calls and tool results between our messages and the SDK's items."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from agents import ItemHelpers, ModelResponse, TResponseInputItem

from braidwork.agents.providers.responses import function_output, input_image
from braidwork.agents.tool_calls import tool_call
from braidwork.core.messages import Message, Part


def items_of(history: Sequence[Message]) -> Iterator[TResponseInputItem]:
    for message in history:
        # The SDK wants a turn's text before its calls.
        for part in sorted(message["parts"], key=lambda part: part["type"] == "tool_call"):
            item: Any
            if part["type"] == "text" and part["text"].strip():
                item = {"role": message["role"], "content": part["text"]}
            elif part["type"] == "image":
                item = {"role": message["role"], "content": [input_image(part)]}
            elif part["type"] == "tool_call":
                item = {"type": "function_call", "call_id": part["id"], "name": part["name"]}
                item["arguments"] = json.dumps(part["arguments"], ensure_ascii=False)
            elif part["type"] == "tool_result":
                item = {"type": "function_call_output", "call_id": part["id"]}
                item["output"] = function_output(part["text"], part)
            else:
                continue
            yield item


def message_of(response: ModelResponse) -> Message:
    parts: list[Part] = []
    for item in response.output:
        if item.type == "function_call":
            parts.append(tool_call(item.call_id, item.name, item.arguments, cut=False))
        elif text := ItemHelpers.extract_text(item):
            parts.append({"type": "text", "text": text})
    return {"role": "assistant", "parts": parts}
