"""The seam between the loop and a language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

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

    def text(self, delta: str) -> None:
        self.characters += len(delta)
        self.on_text(delta)


class Model(Protocol):
    @property
    def name(self) -> str:
        """`PROVIDER:NAME`, by which its price is found."""

    async def respond(self, request: Request, progress: Progress) -> Response:
        """Make one call, with no retry. Raise `TransientError` where one is worth it."""
