"""A loopback server for the Messages API. It streams, bills, and is as strict as the real one."""

import base64
import hashlib
import io
import itertools
import json
import re
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import PIL.Image

KEY = "sk-ant-dummy-key-for-tests"
FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream"}
FIELDS |= {"output_config", "metadata"}
EFFORTS = ("low", "medium", "high", "xhigh", "max")
THINKING = ("thinking", "redacted_thinking")
COMBINATORS = {"oneOf", "allOf", "anyOf"}


def text(words):
    return {"type": "text", "text": words}


def use(tool, /, **arguments):
    return {"type": "tool_use", "name": tool, "json": json.dumps(arguments)}


def thinking(words):
    """The server signs it as it is sent."""
    return {"type": "thinking", "thinking": words}


@dataclass
class Reply:
    blocks: list
    stop_reason: str | None = None
    fault: str | None = None
    """After the blocks: 'error' is an error event, 'cut' a clean end, 'drop' a broken connection,
    and 'hang' silence."""
    stop_details: dict | None = None


@dataclass
class Rejection(Exception):
    status: int
    type: str
    message: str = "scripted"
    headers: dict = field(default_factory=dict)
    code: str | None = None


def in_order(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def turn_of(body):
    """How many times the model has spoken in this conversation."""
    return sum(message["role"] == "assistant" for message in body["messages"])


def prompt_of(body):
    return body["messages"][0]["content"][0]["text"]


def results_of(body):
    return [block for block in body["messages"][-1]["content"] if block["type"] == "tool_result"]


def tools_of(body):
    return [tool["name"] for tool in body.get("tools", [])]


def images_of(value):
    """The media type and data of each image in a request to any of the APIs, or a part of one."""
    if isinstance(value, dict) and value.get("type") == "image":
        return [(value["source"]["media_type"], value["source"]["data"])]
    if isinstance(value, dict) and value.get("type") in ("image_url", "input_image"):
        url = value["image_url"]["url"] if value["type"] == "image_url" else value["image_url"]
        return [tuple(url.removeprefix("data:").split(";base64,"))]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [image for one in inner for image in images_of(one)]


def image_problems(body):
    for media_type, data in images_of(body):
        picture = PIL.Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
        if media_type != picture.get_format_mimetype():
            yield "The image does not match the given media type."
        if max(picture.size) > 8000 or len(data) > 5 * 2**20:
            yield "The image exceeds the maximum size."


def choice_problems(body, modes, named):
    """`modes` are the API's choices that name no tool, and `named` gives the choice of one."""
    tools = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
    if "tool_choice" in body and (
        not tools or body["tool_choice"] not in [*modes, *map(named, tools)]
    ):
        yield "tool_choice: it must be a mode, or one of the tools."


def without_images(value):
    """As JSON in which each image is as long as 300 tokens of text."""
    encoded = json.dumps(value, ensure_ascii=False)
    for _, data in images_of(value):
        encoded = encoded.replace(data, "." * 1200)
    return encoded


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.closing.set()
        self.shutdown()
        self.server_close()


class AnthropicServer(LoopbackServer):
    """`script` maps a request's body to text, a block, a list of blocks, a Reply or a Rejection."""

    def __init__(self):
        super().__init__(_Handler)
        self.script = lambda body: "Done."
        self.models = {}
        """By name, the window and the output cap that the Models API gives."""
        self.thinks = 0
        """If set, every answer starts with so many tokens of thinking."""
        self.account = "one"
        """Thinking is bound to the account that it was made for."""
        self.requests = []
        self.invalid = []
        self.input_tokens = self.output_tokens = self.cache_read_tokens = 0
        self.ids = itertools.count()
        self._cached = set()

    @property
    def billed(self):
        return self.input_tokens + self.output_tokens

    def bill_input(self, body):
        """Prefixes up to a cache mark are stored, and read back by later requests."""
        blocks = [*body.get("tools", []), *body.get("system", [])]
        blocks += [block for message in body["messages"] for block in message["content"]]
        prefix, total, read, marked = hashlib.sha256(), 0, 0, 0
        with self.lock:
            for block in blocks:
                plain = {key: value for key, value in block.items() if key != "cache_control"}
                data = json.dumps(plain, ensure_ascii=False)
                prefix.update(data.encode())
                total += _tokens(plain)
                read = total if prefix.digest() in self._cached else read
                if "cache_control" in block:
                    self._cached.add(prefix.digest())
                    marked = total
            written = max(marked - read, 0)
            self.input_tokens += total
            self.cache_read_tokens += read
        return {
            "input_tokens": total - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 1,
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the client cancelled
            self.close_connection = True

    def do_GET(self):
        if not (limits := self.server.models.get(name := self.path.removeprefix("/v1/models/"))):
            return self.reject(Rejection(404, "not_found_error", f"model: {name}"))
        info = dict(zip(("max_input_tokens", "max_tokens"), limits, strict=True))
        return self.send_json(200, {"type": "model", "id": name, **info})

    def is_authorised(self):
        return KEY in (self.headers["x-api-key"], (self.headers["authorization"] or "")[7:])

    def read_body(self):
        length = int(self.headers["content-length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        return json.loads(sent)

    def do_POST(self):
        body = _in_blocks(self.read_body())
        self.server.requests.append(body)
        if not self.is_authorised():
            return self.reject(Rejection(401, "authentication_error", "invalid x-api-key"))
        if problem := next(_problems(body), None):
            self.server.invalid.append(problem)
            return self.reject(Rejection(400, "invalid_request_error", problem))
        reply = self.turn_away(body) or self.server.script(body)
        if isinstance(reply, Rejection):
            return self.reject(reply)
        if not isinstance(reply, Reply):
            reply = Reply(reply if isinstance(reply, list) else [reply])
        if self.server.thinks >= body["max_tokens"]:  # thinking counts toward the cap
            reply = Reply([thinking("Hmm " * body["max_tokens"])], "max_tokens")
        elif self.server.thinks:
            reply = replace(reply, blocks=[thinking("Hmm " * self.server.thinks), *reply.blocks])
        return self.stream(body, reply)

    def turn_away(self, body):
        """The rules that a client cannot know before it has asked."""
        model, asked = body["model"], body["max_tokens"]
        _, most = self.server.models.get(model, (None, 128_000))
        blocks = [block for message in body["messages"] for block in message["content"]]
        accounts = {b["signature"].split(".")[-1] for b in blocks if b["type"] == "thinking"}
        if asked > most:
            said = f"max_tokens: {asked} > {most}, which is the maximum allowed for {model}"
        elif "output_config" in body and "haiku-4-5" in model:
            said = "This model does not support the effort parameter."
        elif accounts - {self.server.account}:
            said = "messages.1.content.0: Invalid `signature` in `thinking` block"
        else:
            return None
        return Rejection(400, "invalid_request_error", said)

    def reject(self, rejection):
        error = {"type": rejection.type, "message": rejection.message}
        if rejection.code:
            error["details"] = {"error_code": rejection.code}
        self.send_json(rejection.status, {"type": "error", "error": error}, **rejection.headers)

    def send_json(self, status, value, **headers):
        data = json.dumps(value).encode()
        self.send_response(status)
        headers |= {"content-type": "application/json", "content-length": len(data)}
        for name, header in headers.items():
            self.send_header(name, header)
        self.end_headers()
        self.wfile.write(data)

    def start_stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def write(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end_stream(self, fault=None):
        if fault == "hang":
            self.server.closing.wait()
        if fault in ("drop", "hang"):
            self.close_connection = True
        else:
            self.write(b"")

    def stream(self, body, reply):
        self.start_stream()
        blocks = [text(block) if isinstance(block, str) else block for block in reply.blocks]
        output = 1 if reply.fault else min(sum(map(_tokens, blocks)) + 1, body["max_tokens"])
        with self.server.lock:
            self.server.output_tokens += output
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        usage = self.server.bill_input(body)
        self.event("message_start", message=message | {"model": body["model"], "usage": usage})
        self.event("ping")
        for index, block in enumerate(_signed(blocks, body, self.server.account)):
            self.block(index, block)

        if reply.fault == "error":
            self.event("error", error={"type": "overloaded_error", "message": "Overloaded"})
        elif not reply.fault:
            called = any(block["type"] == "tool_use" for block in blocks)
            delta = {"stop_reason": reply.stop_reason or ("tool_use" if called else "end_turn")}
            delta["stop_details"] = reply.stop_details
            self.event("message_delta", delta=delta, usage={"output_tokens": output})
            self.event("message_stop")
        self.end_stream(reply.fault)

    def block(self, index, block):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = text(""), _pieces("text_delta", "text", block["text"])
        elif block["type"] == "tool_use":
            id = f"toolu_{next(self.server.ids)}"
            start = {"type": "tool_use", "id": id, "name": block["name"], "input": {}}
            deltas = _pieces("input_json_delta", "partial_json", block["json"])
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = _pieces("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        self.event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            self.event("content_block_delta", index=index, delta=delta)
        self.event("content_block_stop", index=index)

    def event(self, type, **fields):
        self.write(f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n".encode())


def _in_blocks(body):
    """The API takes a string as short for one block of text."""
    for holder, key in [(body, "system"), *((one, "content") for one in body.get("messages", []))]:
        if isinstance(holder.get(key), str):
            holder[key] = [text(holder[key])]
    return body


def _pieces(type, key, whole):
    size = len(whole) // 3 + 1
    return [{"type": type, key: whole[at : at + size]} for at in range(0, len(whole), size)]


def _tokens(block):
    content = [value for key, value in block.items() if key not in ("type", "id", "json", "input")]
    arguments = block.get("json") or json.dumps(block.get("input", ""))
    return (
        len(without_images([block] if block.get("type") == "image" else content)) + len(arguments)
    ) // 4


def _hash(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _prefixes(body):
    """Before each message and after the last: a hash of all so far, less thinking and marks."""
    digest = _hash([[block["text"] for block in body.get("system", [])], body.get("tools")])
    for message in body["messages"]:
        yield digest
        for block in message["content"]:
            if block["type"] not in THINKING:
                digest = _hash([digest, message["role"], block | {"cache_control": None}])
    yield digest


def _thoughts(body):
    """Each thinking block, with the index of its message."""
    messages = enumerate(body["messages"])
    return [(at, b) for at, one in messages for b in one["content"] if b["type"] == "thinking"]


def _signed(blocks, body, account):
    """A signature covers the words, the prefix, the thinking block before, and the account."""
    if not any(block["type"] == "thinking" for block in blocks):
        return blocks
    *_, prefix = _prefixes(body)
    last, signed = next((block["signature"] for _, block in _thoughts(body)[::-1]), ""), []
    for block in blocks:
        if block["type"] == "thinking":
            last = f"{_hash(block['thinking'])}.{prefix}.{_hash(last)}.{account}"
            block = block | {"signature": last}
        signed.append(block)
    return signed


def _thinking_problems(body):
    thoughts, last = _thoughts(body), None
    prefixes = list(_prefixes(body)) if thoughts else []
    for at, block in thoughts:
        words, *binding = block.get("signature", "").split(".")
        if words != _hash(block["thinking"]):
            yield "thinking blocks cannot be modified"
        # Blocks may be left out from the start and from the end, but not from between others.
        has_gap = last and binding[1] != _hash(last)
        if "claude" in body["model"] and (binding[0] != prefixes[at] or has_gap):
            yield "Invalid `signature` in `thinking` block: bound to a different conversation."
        last = block["signature"]


def _problems(body):
    """What the real API answers with status 400."""
    if extra := body.keys() - FIELDS:
        yield f"{extra}: Extra inputs are not permitted"
    if body["max_tokens"] < 1:
        yield "max_tokens: must be at least 1"
    names = tools_of(body)
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,128}", n) for n in names):
        yield "tools: names must be unique and match the pattern"
    if any(tool["input_schema"].get("type") != "object" for tool in body.get("tools", [])):
        yield "tools.input_schema.type: must be 'object'"
    if any(tool["input_schema"].keys() & COMBINATORS for tool in body.get("tools", [])):
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if body.get("output_config", {}).get("effort", "low") not in EFFORTS:
        yield f"output_config.effort: Input should be one of {EFFORTS}"
    yield from image_problems(body)
    modes = [{"type": mode} for mode in ("auto", "any", "none")]
    yield from choice_problems(body, modes, lambda name: {"type": "tool", "name": name})
    messages = body["messages"]
    if not messages or messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        yield "messages: must start and end with a user message"
    blocks = [*body.get("system", []), *(b for message in messages for b in message["content"])]
    if sum("cache_control" in block for block in blocks) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            yield "text content blocks must contain non-whitespace text"
        if block["type"] == "tool_result" and block.get("is_error") and not block.get("content"):
            yield "tool_result content cannot be empty if is_error is true"
    yield from _thinking_problems(body)
    open_calls = set()
    for message in messages:
        content = message["content"]
        if not content:
            yield "messages: content must not be empty"
        if content[-1]["type"] in THINKING:
            yield "The final block in an assistant message cannot be `thinking`."
        results = [block.get("tool_use_id") for block in content if block["type"] == "tool_result"]
        leading = {block.get("tool_use_id") for block in content[: len(open_calls)]}
        if leading != open_calls:
            yield "tool_use ids were found without tool_result blocks immediately after"
        if len(results) != len(open_calls):
            yield "unexpected tool_use_id found in tool_result blocks"
        open_calls = {block["id"] for block in content if block["type"] == "tool_use"}
