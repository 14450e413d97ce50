"""Scripted and recorded models, for testing what you build without a key or a network."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from braidwork.agents.replay import Replay
from braidwork.core.errors import FatalError
from braidwork.core.images import image_tokens
from braidwork.core.messages import Message, Part, images_in
from braidwork.core.model import Progress, Request, Response
from braidwork.core.usage import Usage

__all__ = ["Replay", "Reply", "ScriptedModel", "call"]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


def call(tool: str, /, **arguments: Any) -> Call:
    """A tool call, as a reply or a part of one."""
    return Call(tool, arguments)


Reply = str | Call | Sequence[str | Call] | Response | Exception


class ScriptedModel:
    """Gives the replies of a script, and keeps the requests that it got.

    The script is a list of replies, used in order, or a function from a request to a reply, which
    may be async. A reply is text, a `call(...)`, a list of those, or an exception to raise.
    It bills a token for every four characters.
    """

    def __init__(
        self,
        script: Iterable[Reply] | Callable[[Request], Reply | Awaitable[Reply]],
        *,
        name: str = "scripted:model",
    ) -> None:
        if isinstance(script, str):
            raise TypeError(f"A script is a list of replies: write ScriptedModel([{script!r}]).")
        self.name = name
        self.requests: list[Request] = []
        self._billed: tuple[tuple[Message, ...], int] = ((), 0)
        self._script = script if callable(script) else _in_order(script)

    async def respond(self, request: Request, progress: Progress) -> Response:
        self.requests.append(request)
        number = len(self.requests)
        made = self._script(request)
        reply = await made if inspect.isawaitable(made) else made
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Response):
            return reply

        parts: list[Part] = []
        for piece in [reply] if isinstance(reply, str | Call) else reply:
            if isinstance(piece, str):
                progress.text(piece)
                parts.append({"type": "text", "text": piece})
            else:
                progress.arguments(piece.name, json.dumps(piece.arguments, default=str))
                id = f"call_{number}_{len(parts)}"
                parts.append(
                    {
                        "type": "tool_call",
                        "id": id,
                        "name": piece.name,
                        "arguments": piece.arguments,
                    }
                )
        message: Message = {"role": "assistant", "parts": parts}
        usage = Usage(
            input_tokens=len(request.system) // 4 + self._tokens_in(tuple(request.messages)),
            output_tokens=min(_tokens(message), request.max_output_tokens),
        )
        called = any(part["type"] == "tool_call" for part in parts)
        return Response(message, "tool_use" if called else "end_turn", usage)

    def _tokens_in(self, messages: tuple[Message, ...]) -> int:
        """A request that only adds to the last is not counted again from its start."""
        known, tokens = self._billed
        if messages[: len(known)] != known:
            known, tokens = (), 0
        tokens += sum(map(_tokens, messages[len(known) :]))
        self._billed = messages, tokens
        return tokens


def _in_order(replies: Iterable[Reply]) -> Callable[[Request], Reply]:
    remaining = iter(replies)
    return lambda request: next(remaining, FatalError("The model's script has no replies left."))


def _tokens(message: Message) -> int:
    size = 0
    for part in message["parts"]:
        if part["type"] == "tool_call":
            size += len(json.dumps(part["arguments"], ensure_ascii=False))
        elif part["type"] == "text" or part["type"] == "tool_result":
            size += len(part["text"])
    return size // 4 + 1 + sum(map(image_tokens, images_in([message])))
