"""A loopback server for OpenAI's two APIs. It streams, bills, and rejects what OpenAI documents.

Scripts are written as for the Anthropic server, with `text`, `use`, `Reply` and `Rejection`.
"""

import hashlib
import itertools
import json
import re

from tests.support import anthropic_server, responses_api
from tests.support.anthropic_server import (
    COMBINATORS,
    LoopbackServer,
    Rejection,
    Reply,
    text,
    thinking,
)

KEY = "sk-dummy-key-for-tests"
CAPS = {"max_tokens", "max_completion_tokens"}
FIELDS = {"model", "messages", "tools", "tool_choice", "response_format", "stream"}
FIELDS |= {
    "stream_options",
    "parallel_tool_calls",
    "reasoning_effort",
    "verbosity",
    "metadata",
    *CAPS,
}
OLD_CAP = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
NO_TOOLS = "Function tools are not supported for {} in /v1/chat/completions. Use /v1/responses."
ONLY_RESPONSES = re.compile(r"gpt-6(-astra|\.\d)")
ONLY_WITHOUT_REASONING = re.compile(r"gpt-(5\.6|6-sol|6-luna)")
RETIRED = ("gpt-5",)


def own(**fields):
    """Fields that a compatible server adds to its message. For a call, add `own` to a `use`."""
    return {"type": "own", "own": fields}


def refusal(words):
    return {"type": "refusal", "refusal": words}


def results_of(body):
    """What the tools gave in the last turn."""
    last = itertools.takewhile(lambda m: m["role"] == "tool", reversed(body["messages"]))
    return [message["content"] for message in last][::-1]


class OpenAIServer(LoopbackServer):
    """`script` maps a request's body to text, a block, a list of blocks, a Reply or a Rejection."""

    def __init__(self):
        super().__init__(_Handler)
        self.script = lambda body: "Done."
        self.key = KEY
        """None lets anyone in, as a local server does."""
        self.cap = "max_tokens"
        """The name of the output cap. Ollama ignores the other one; OpenAI may refuse it."""
        self.window = None
        """Of input and the output cap together."""
        self.most_output = 128_000
        self.routes = {"/chat/completions", "/responses"}
        self.account = "one"
        """Encrypted reasoning is bound to the account that it was made for."""
        self.thinks = False
        """Whether every answer starts with reasoning."""
        self.own_calls = {}
        """By model and arguments, the id and own fields of the calls that must come back whole."""
        self.gives_usage = True
        self.paths, self.headers = [], []
        self.requests = []
        self.invalid = []
        self.too_long = 0
        self.input_tokens = self.output_tokens = self.cache_read_tokens = 0
        self.ids = itertools.count()
        self._cached = set()

    @property
    def billed(self):
        return self.input_tokens + self.output_tokens

    def bill(self, body, output):
        """Every prefix is stored, and read back by later requests."""
        prefix, total, read = hashlib.sha256(), 0, 0
        with self.lock:
            for piece in _prompt(body):
                prefix.update(json.dumps(piece).encode())
                total += _tokens(piece)
                read = total if prefix.digest() in self._cached else read
                self._cached.add(prefix.digest())
            self.input_tokens += total
            self.output_tokens += output
            self.cache_read_tokens += read
        return {
            "prompt_tokens": total,
            "completion_tokens": output,
            "total_tokens": total + output,
            "prompt_tokens_details": {"cached_tokens": read},
        }


class _Handler(anthropic_server._Handler):
    def do_POST(self):
        server = self.server
        body = self.read_body()
        server.requests.append(body)
        server.paths.append(self.path), server.headers.append(dict(self.headers))
        reply = self.turn_away(body) or server.script(body)
        if isinstance(reply, Rejection):
            return self.reject(reply)
        if not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, list) else [reply])

        blocks = [text(block) if isinstance(block, str) else block for block in reply.blocks]
        blocks = [thinking("Hmm.")] * server.thinks + blocks
        blocks = [{"id": f"call_{next(server.ids)}", **block} for block in blocks]
        wanted = 1 if reply.fault else sum(map(anthropic_server._tokens, blocks)) + 1
        usage = server.bill(body, min(wanted, _cap(body, server.cap) or wanted))
        if "input" in body:
            return responses_api.answer(self, body, blocks, reply, usage)
        for call in (block for block in blocks if block["type"] == "tool_use" and "own" in block):
            server.own_calls[body["model"], call["json"]] = {"id": call["id"], **call["own"]}
        called = any(block["type"] == "tool_use" for block in blocks)
        finish = reply.stop_reason or ("tool_calls" if called else "stop")
        if body.get("stream"):
            return self.stream(body, blocks, finish, usage, reply.fault)
        choice = {"index": 0, "message": _message(blocks), "finish_reason": finish}
        return self.send_json(200, {"id": "chat_1", "choices": [choice], "usage": usage})

    def turn_away(self, body):
        server = self.server
        route, model = self.path.partition("/v1")[2], body["model"]
        if route not in server.routes:
            return Rejection(404, "invalid_request_error", f"Invalid URL (POST {self.path})")
        if server.key and self.headers["authorization"] != f"Bearer {server.key}":
            return Rejection(401, "invalid_request_error", "Incorrect API key provided")
        if server.cap == "max_completion_tokens" and "max_tokens" in body:
            return Rejection(400, "invalid_request_error", OLD_CAP, code="unsupported_parameter")
        if model in RETIRED:
            said = f"The model `{model}` does not exist."
            return Rejection(404, "invalid_request_error", said, code="model_not_found")
        if route == "/chat/completions" and "tools" in body and not _takes_tools_in_chat(body):
            return Rejection(400, "invalid_request_error", NO_TOOLS.format(model))
        if (asked := _cap(body, server.cap) or 0) > server.most_output:
            said = f"max_tokens is too large: {asked}. It supports at most {server.most_output}."
            return Rejection(400, "invalid_request_error", said)
        if route == "/responses" and (rejection := responses_api.turn_away(body, server)):
            return rejection
        problems = (
            responses_api.problems(body) if route == "/responses" else _problems(body, server)
        )
        if problem := next(problems, None):
            server.invalid.append(problem)
            return Rejection(400, "invalid_request_error", problem)
        if server.window and sum(map(_tokens, _prompt(body))) + asked > server.window:
            server.too_long += 1
            said = f"This model's maximum context length is {server.window} tokens."
            return Rejection(400, "invalid_request_error", said, code="context_length_exceeded")
        return None

    def reject(self, rejection):
        error = {"type": rejection.type, "message": rejection.message, "code": rejection.code}
        self.send_json(rejection.status, {"error": error}, **rejection.headers)

    def stream(self, body, blocks, finish, usage, fault):
        self.model = body["model"]
        self.start_stream()
        for delta in [{"role": "assistant", "content": None}, *_deltas(blocks)]:
            self.chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

        if fault == "error":
            self.chunk(error={"type": "server_error", "message": "The server had an error"})
        elif not fault:
            self.chunk(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
            if self.server.gives_usage and body.get("stream_options", {}).get("include_usage"):
                self.chunk(choices=[], usage=usage)
            self.data("[DONE]")
        self.end_stream(fault)

    def chunk(self, **fields):
        about = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1}
        self.data(json.dumps({**about, "model": self.model, **fields}))

    def data(self, line):
        self.write(f"data: {line}\n\n".encode())


def _deltas(blocks):
    keys = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}
    numbers = itertools.count()
    for block in blocks:
        kind = block["type"]
        if kind == "own":
            yield block["own"]
            continue
        if kind != "tool_use":
            yield from ({keys[kind]: piece} for piece in _pieces(block[kind]))
            continue
        index = block.get("index", next(numbers))
        yield {"tool_calls": [{"index": index, **_call(block | {"json": ""})}]}
        for piece in _pieces(block["json"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _message(blocks):
    message = {"role": "assistant"}
    for key, kind in (("content", "text"), ("refusal", "refusal")):
        message[key] = "".join(block[kind] for block in blocks if block["type"] == kind) or None
    return message | {"tool_calls": [_call(b) for b in blocks if b["type"] == "tool_use"] or None}


def _call(block):
    function = {"name": block["name"], "arguments": block["json"]}
    return {"id": block["id"], "type": "function", "function": function, **block.get("own", {})}


def _pieces(whole):
    return [piece["value"] for piece in anthropic_server._pieces("", "value", whole)]


def _prompt(body):
    if "input" in body:
        return [*body.get("tools", []), body.get("instructions"), *body["input"]]
    return [*body.get("tools", []), *body["messages"]]


def _cap(body, name):
    return body.get("max_output_tokens") or body.get(name)


def _takes_tools_in_chat(body):
    if ONLY_WITHOUT_REASONING.match(body["model"]):
        return body.get("reasoning_effort") == "none"
    return not ONLY_RESPONSES.match(body["model"])


def _tokens(piece):
    return len(anthropic_server.without_images(piece)) // 4


def _problems(body, server):
    if extra := body.keys() - FIELDS:
        yield f"Unrecognized request argument supplied: {extra}"
    if body.keys() >= CAPS:
        yield "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported"
    if body.get("tools") == [] or not body["messages"]:
        yield "Invalid: empty array"
    if len(tools := body.get("tools", [])) > 128:
        yield "Invalid 'tools': array too long. Expected an array with maximum length 128."
    if any(tool["function"]["parameters"].keys() & COMBINATORS for tool in tools):
        yield "Invalid schema: it must not have 'oneOf'/'anyOf'/'allOf' at the top level."
    yield from anthropic_server.image_problems(body)
    yield from anthropic_server.choice_problems(
        body, responses_api.MODES, lambda name: {"type": "function", "function": {"name": name}}
    )
    if anthropic_server.images_of([one for one in body["messages"] if one["role"] != "user"]):
        yield "Image URLs are only allowed for messages with role 'user'."
    calls = [call for message in body["messages"] for call in message.get("tool_calls", [])]
    for function in (item["function"] for item in [*body.get("tools", []), *calls]):
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", function["name"]):
            yield "Invalid 'function.name': string does not match pattern"
    if not all(0 < len(call["id"]) <= 40 for call in calls):
        yield "Invalid 'tool_calls.id': empty or too long"
    for call in calls:
        issued = server.own_calls.get((body["model"], call["function"].get("arguments")), {})
        if any(call.get(key) != value for key, value in issued.items()):
            yield "A function call did not come back as it was given."
    open_calls = []
    for message in body["messages"]:
        if message["role"] != "tool":
            if open_calls:
                break
            if not (message.get("content") or message.get("tool_calls")):
                yield "Invalid value for 'content': expected a string"
            open_calls = [call["id"] for call in message.get("tool_calls", [])]
        elif message["tool_call_id"] in open_calls:
            open_calls.remove(message["tool_call_id"])
        else:
            yield "Messages with role 'tool' must be a response to a preceding 'tool_calls'"
    if open_calls:
        yield "An assistant message with 'tool_calls' must be followed by tool messages"
