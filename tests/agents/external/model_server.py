"""A loopback model for the real programs: the Messages API, and the Responses API for Codex.

It takes any request, because these programs send much that our own client never does.
"""

from tests.support import anthropic_server
from tests.support.anthropic_server import AnthropicServer, Rejection, Reply

USAGE = {"input_tokens": 100, "cache_read_input_tokens": 20, "output_tokens": 1}


class ModelServer(AnthropicServer):
    """`script` maps a request's body to text, a `use` or a Rejection."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.credentials = set()
        self.usage = USAGE

    def bill_input(self, body):
        with self.lock:
            self.input_tokens += self.usage["input_tokens"] + self.usage["cache_read_input_tokens"]
        return self.usage


class _Handler(anthropic_server._Handler):
    def do_POST(self):
        body = self.read_body()
        self.server.requests.append(body)
        self.server.credentials |= {self.headers["authorization"], self.headers["x-api-key"]} - {
            None
        }
        reply = self.server.script(body)
        if isinstance(reply, Rejection):
            self.reject(reply)
        elif self.path.endswith("/responses"):
            self.respond(body, reply)
        else:
            self.stream(body, Reply([reply]))

    def reject(self, rejection):
        """The time of a reset goes in the body too, which is where Codex looks."""
        reset = rejection.headers.get("anthropic-ratelimit-unified-reset")
        error = {"type": rejection.type, "message": rejection.message, "resets_at": reset}
        self.send_json(rejection.status, {"type": "error", "error": error}, **rejection.headers)

    def event(self, type, **fields):
        if type == "message_start":  # Claude Code joins messages that share an id
            fields["message"]["id"] = f"msg_{next(self.server.ids)}"
        super().event(type, **fields)

    def respond(self, body, reply):
        id = next(self.server.ids)
        if isinstance(reply, str):
            content = [{"type": "output_text", "text": reply}]
            item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
        else:
            item = {"type": "function_call", "call_id": f"call_{id}"}
            item |= {"name": reply["name"], "arguments": reply["json"]}
        fresh, cached, _ = self.server.bill_input(body).values()
        with self.server.lock:
            self.server.output_tokens += 10
        usage = {"input_tokens": fresh + cached, "output_tokens": 10}
        usage["total_tokens"] = fresh + cached + 10
        usage["input_tokens_details"] = {"cached_tokens": cached}
        self.start_stream()
        self.event("response.created", response={"id": f"resp_{id}"})
        self.event("response.output_item.done", item=item)
        self.event("response.completed", response={"id": f"resp_{id}", "usage": usage})
        self.end_stream()
