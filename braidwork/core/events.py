"""All that a run tells its observers. `Event` is the closed union; `match` on it."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from braidwork.core.errors import Stop
from braidwork.core.messages import Message, ToolCall
from braidwork.core.usage import Usage

if TYPE_CHECKING:
    from braidwork.core.model import ModelCall

__all__ = [
    "ApprovalAsked",
    "Charged",
    "Checked",
    "Event",
    "MessageAdded",
    "Notice",
    "PartialOutput",
    "Reserved",
    "Span",
    "SpanEnded",
    "SpanStarted",
    "TaskChanged",
    "TextDelta",
    "ToolStarted",
    "Turn",
]


@dataclass(frozen=True, slots=True)
class Span:
    """One worker's run on one task, and its place in the trace."""

    trace_id: str
    span_id: str
    parent_id: str | None
    worker: str
    task_id: str | None = None
    """The task of a plan that this span serves."""


@dataclass(frozen=True, slots=True)
class _Event:
    type: ClassVar[str]
    span: Span
    time: float = field(default_factory=time.time, kw_only=True)


@dataclass(frozen=True, slots=True)
class SpanStarted(_Event):
    type: ClassVar[str] = "span_started"
    prompt: str
    slot: int | None = None
    """The number of the worktree that it works in."""
    call_id: str | None = None
    """The tool call that started it, as with `as_tool`."""


@dataclass(frozen=True, slots=True)
class SpanEnded(_Event):
    type: ClassVar[str] = "span_ended"
    stop: Stop
    usage: Usage
    error: str | None
    output: Any = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class TextDelta(_Event):
    """Text, as the model writes it. A `Turn` that ends in `retry` takes back the call's text."""

    type: ClassVar[str] = "text_delta"
    text: str


@dataclass(frozen=True, slots=True)
class PartialOutput(_Event):
    """A typed answer, as far as the model has written it. It is sent only on request."""

    type: ClassVar[str] = "partial_output"
    data: Any
    """As plain JSON values. Its last string or number may be incomplete."""
    output: Any
    """The same as the agent's `output_type`, or None while it is not valid as one."""


@dataclass(frozen=True, slots=True)
class MessageAdded(_Event):
    """The worker's conversation grew."""

    type: ClassVar[str] = "message_added"
    message: Message


@dataclass(frozen=True, slots=True)
class ToolStarted(_Event):
    type: ClassVar[str] = "tool_started"
    tool_name: str
    arguments: dict[str, Any]
    call_id: str | None = None


@dataclass(frozen=True, slots=True)
class ApprovalAsked(_Event):
    """A tool call waits for `Live.approve` or `Live.deny`."""

    type: ClassVar[str] = "approval_asked"
    call: ToolCall


@dataclass(frozen=True, slots=True)
class Turn(_Event):
    """A tool call or a final answer; or a model call that gave neither, such as a retried one."""

    type: ClassVar[str] = "turn"
    turn_number: int
    tool_name: str | None
    input: object
    output: str
    latency_ms: float
    token_delta: int
    """Tokens charged since this span's last turn. Summed over a trace, they are its usage."""
    stop_reason: str
    call_id: str | None = None
    value: Any = field(default=None, repr=False)
    """What the tool returned. `output` is the text that the model gets of it."""
    exception: BaseException | None = field(default=None, repr=False)
    """What the tool raised, with its traceback."""


@dataclass(frozen=True, slots=True)
class Reserved(_Event):
    """A model call is about to be sent. This is the most that it can use."""

    type: ClassVar[str] = "reserved"
    usage: Usage


@dataclass(frozen=True, slots=True)
class Charged(_Event):
    """A model call has ended, and was paid for. One that was turned away used nothing."""

    type: ClassVar[str] = "charged"
    usage: Usage
    call: "ModelCall | None" = field(default=None, repr=False)
    """None where the call was not ours to see, as with another vendor's agent."""


@dataclass(frozen=True, slots=True)
class TaskChanged(_Event):
    """A task of a plan has a new status."""

    type: ClassVar[str] = "task_changed"
    task_id: str
    status: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Checked(_Event):
    """A check ran on a commit."""

    type: ClassVar[str] = "checked"
    command: str
    commit: str
    passed: bool
    seconds: float
    output: str


@dataclass(frozen=True, slots=True)
class Notice(_Event):
    """Something that a person watching should know."""

    type: ClassVar[str] = "notice"
    text: str


Event = (
    SpanStarted
    | SpanEnded
    | TextDelta
    | PartialOutput
    | MessageAdded
    | ToolStarted
    | ApprovalAsked
    | Turn
    | Reserved
    | Charged
    | TaskChanged
    | Checked
    | Notice
)
