"""A conversation, in a form that belongs to no provider.

Messages are plain JSON values, so a history can be stored anywhere and passed back as it is.
Treat them as frozen: histories share them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12


class Text(TypedDict):
    type: Literal["text"]
    text: str


class ImagePart(TypedDict):
    type: Literal["image"]
    media_type: str
    data: str
    """In base64."""
    width: int
    height: int


class ToolCall(TypedDict):
    type: Literal["tool_call"]
    id: str
    name: str
    arguments: dict[str, Any]
    fault: NotRequired[str]
    """Why the call must not be run: it was cut short, or its arguments were not JSON."""


class ToolResult(TypedDict):
    type: Literal["tool_result"]
    id: str
    text: str
    is_error: bool
    images: NotRequired[list[ImagePart]]


class Opaque(TypedDict):
    """A block that only its provider understands, such as thinking. It goes back unchanged."""

    type: Literal["opaque"]
    provider: str
    block: dict[str, Any]
    prefix: NotRequired[str]
    """A digest of the request that it answered, if the provider binds the block to that."""


Part = Text | ImagePart | ToolCall | ToolResult | Opaque


class Message(TypedDict):
    role: Literal["user", "assistant"]
    parts: list[Part]


def user(text: str, images: Iterable[ImagePart] = ()) -> Message:
    return {"role": "user", "parts": [{"type": "text", "text": text}, *images]}


def assistant(text: str) -> Message:
    return {"role": "assistant", "parts": [{"type": "text", "text": text}]}


def tool_result(call: ToolCall, text: str, *, is_error: bool = False) -> ToolResult:
    return {"type": "tool_result", "id": call["id"], "text": text, "is_error": is_error}


def unfinished(call: ToolCall) -> ToolResult:
    return tool_result(call, "This call was interrupted before it gave a result.", is_error=True)


def text_of(message: Message) -> str:
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


def calls_of(message: Message) -> list[ToolCall]:
    return [part for part in message["parts"] if part["type"] == "tool_call"]


def images_in(messages: Iterable[Message]) -> Iterator[ImagePart]:
    for message in messages:
        for part in message["parts"]:
            if part["type"] == "image":
                yield part
            elif part["type"] == "tool_result":
                yield from part.get("images", ())


def last_words(history: Sequence[Message]) -> str:
    """The last thing that the assistant said."""
    said = (text_of(message) for message in reversed(history) if message["role"] == "assistant")
    return next(filter(str.strip, said), "")


def answered(
    history: Sequence[Message], answer: Callable[[ToolCall], ToolResult] = unfinished
) -> list[Message]:
    """A copy in which calls left open at the end have results. Providers reject any other."""
    calls = calls_of(history[-1]) if history else []
    if not calls:
        return list(history)
    return [*history, {"role": "user", "parts": [answer(call) for call in calls]}]
