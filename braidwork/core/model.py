"""The seam between the loop and a language model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from braidwork.core.messages import Message
from braidwork.core.tool import Tool
from braidwork.core.usage import Usage

StopReason = Literal["end_turn", "tool_use", "max_tokens", "refusal"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def claude_effort(effort: str) -> str:
    """Claude has no level below `low`."""
    return "low" if effort in ("none", "minimal") else effort


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    max_output_tokens: int
    effort: Effort | None = None
    tool_choice: str | None = None
    """`required`, `none` or a tool's name. By default, the model decides."""
    extra: Mapping[str, Any] | None = None
    """Fields to merge into the request's body."""


@dataclass(frozen=True, slots=True)
class Response:
    message: Message
    stop_reason: StopReason
    usage: Usage | None
    """None if the provider did not say; the call is then charged an estimate."""
    refusal: str = ""
    """The provider's category and explanation, if it gave any for a refusal."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A call that has ended, with an answer, an error or its cancellation."""

    model: str
    request: Request
    outcome: Response | BaseException
    seconds: float


@dataclass(slots=True)
class Progress:
    """How far a call has come. A model keeps it up to date, so that a broken call is still paid."""

    on_text: Callable[[str], None]
    accepted: bool = False
    """Whether the provider may have begun work that it will bill."""
    usage: Usage | None = None
    """The provider's figures so far."""
    characters: int = 0
    """Output of any kind so far."""
    on_arguments: Callable[[str, str], None] | None = None

    def text(self, delta: str) -> None:
        self.characters += len(delta)
        self.on_text(delta)

    def arguments(self, tool: str, so_far: str) -> None:
        """Report all the JSON that has come so far of a tool call's arguments."""
        if self.on_arguments:
            self.on_arguments(tool, so_far)


class Model(Protocol):
    @property
    def name(self) -> str:
        """`PROVIDER:NAME`, by which its price is found."""

    async def respond(self, request: Request, progress: Progress) -> Response:
        """Make one call, with no retry. Raise `TransientError` where one is worth it."""
