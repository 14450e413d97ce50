"""The Responses API, for `OpenAIServer`: its rules for a stateless client, and its events."""

import base64
import itertools
import re

from tests.support.anthropic_server import (
    COMBINATORS,
    Rejection,
    _pieces,
    choice_problems,
    image_problems,
)

FIELDS = {"model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text"}
FIELDS |= {"max_output_tokens", "reasoning", "include", "store", "stream", "prompt_cache_key"}
FIELDS |= {"metadata"}
MODES = ("auto", "required", "none")
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
"""By the finish reason that a script gives. Any other reason is the code of a failure."""


def turn_away(body, server):
    """The rules that a client cannot know before it has asked."""
    if body["model"].startswith("gpt-4") and "reasoning" in body:
        said = "Unsupported parameter: 'reasoning.effort' is not supported with this model."
        return Rejection(400, "invalid_request_error", said, code="unsupported_parameter")
    for item in body["input"]:
        if not item.get("encrypted_content", server.account).startswith(server.account):
            said = f"The encrypted content for item {item['id']} could not be verified."
            return Rejection(400, "invalid_request_error", said, code="invalid_encrypted_content")
    return None


def problems(body):
    if extra := body.keys() - FIELDS:
        yield f"Unknown parameter: {extra}"
    if body.get("max_output_tokens", 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value."
    for tool in body.get("tools", []):
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.get("name", "")):
            yield "Missing or invalid parameter: 'tools.name'."
        if tool["parameters"].keys() & COMBINATORS:
            yield "Invalid schema: it must not have 'oneOf'/'anyOf'/'allOf' at the top level."
    yield from image_problems(body)
    yield from choice_problems(body, MODES, lambda name: {"type": "function", "name": name})
    open_calls = []
    for item, following in itertools.pairwise([*body["input"], {"role": "user"}]):
        match item.get("type", "message"):
            case "reasoning":
                if not item.get("encrypted_content"):
                    yield f"Item with id '{item['id']}' not found. Items are not persisted."
                if following.get("role") == "user" or "output" in following:
                    yield "A 'reasoning' item was provided without its required following item."
            case "function_call":
                open_calls.append(item["call_id"])
            case "function_call_output" if item["call_id"] in open_calls:
                open_calls.remove(item["call_id"])
            case "message":
                kind = "output_text" if item["role"] == "assistant" else "input_text"
                content = [] if isinstance(item["content"], str) else item["content"]
                other = "refusal" if item["role"] == "assistant" else "input_image"
                if any(block["type"] not in (kind, other) for block in content):
                    yield f"Invalid value in 'content'. Supported values are: '{kind}'."
            case kind:
                yield f"Invalid item, or no tool call found for it: {kind}"
    if open_calls:
        yield f"No tool output found for function call {open_calls[0]}."


def answer(handler, body, blocks, reply, usage):
    items = [_item(block, handler.server) for block in blocks]
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    response |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "output": []}
    ended = response | {"output": items, "usage": _usage(usage)} | _ending(reply.stop_reason)
    if not body.get("stream"):
        return handler.send_json(200, ended)

    numbers = itertools.count()

    def send(type, **fields):
        handler.event(type, sequence_number=next(numbers), **fields)

    handler.start_stream()
    send("response.created", response=response | {"status": "in_progress"})
    for index, item in enumerate(items):
        for type, fields in _events(item):
            send(f"response.{type}", output_index=index, **fields)
    if reply.fault == "error":
        send("error", code="server_error", message="The server had an error", param=None)
    elif not reply.fault:
        send(f"response.{ended['status']}", response=ended)
    return handler.end_stream(reply.fault)


def _ending(reason):
    if reason in INCOMPLETE:
        return {"status": "incomplete", "incomplete_details": {"reason": INCOMPLETE[reason]}}
    if reason:
        return {"status": "failed", "error": {"code": reason, "message": "scripted"}}
    return {"status": "completed"}


def _item(block, server):
    number = next(server.ids)
    if block["type"] == "thinking":
        sealed = f"{server.account}:{base64.b64encode(block['thinking'].encode()).decode()}"
        item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        return item | {"encrypted_content": sealed}
    if block["type"] == "tool_use":
        item = {"type": "function_call", "id": f"fc_{number}", "status": "completed"}
        return item | {"call_id": block["id"], "name": block["name"], "arguments": block["json"]}
    if block["type"] == "refusal":
        content = {"type": "refusal", "refusal": block["refusal"]}
    else:
        content = {"type": "output_text", "text": block["text"], "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
    return item | {"content": [content], "phase": block.get("phase")}


def _events(item):
    """As an item is added it is still empty, and its encrypted content is not whole."""
    empty = {"content": [], "arguments": "", "encrypted_content": "partial"}
    yield "output_item.added", {"item": {key: empty.get(key, item[key]) for key in item}}
    place = {"item_id": item["id"]}
    if item["type"] == "function_call":
        for piece in _pieces("", "delta", item["arguments"]):
            yield "function_call_arguments.delta", place | {"delta": piece["delta"]}
        yield "function_call_arguments.done", place | {"arguments": item["arguments"]}
    for part in item.get("content", ()):
        key = "text" if part["type"] == "output_text" else "refusal"
        place |= {"content_index": 0, "logprobs": []}
        yield "content_part.added", place | {"part": part | {key: ""}}
        for piece in _pieces("", "delta", part[key]):
            yield f"{part['type']}.delta", place | {"delta": piece["delta"]}
        yield f"{part['type']}.done", place | {key: part[key]}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def _usage(usage):
    return {
        "input_tokens": usage["prompt_tokens"],
        "input_tokens_details": usage["prompt_tokens_details"] | {"cache_write_tokens": 0},
        "output_tokens": usage["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage["total_tokens"],
    }
