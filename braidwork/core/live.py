"""A run that can be watched, answered and cancelled while it goes on."""

from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Generic, Self, Unpack, cast

import anyio

from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.errors import ToolError, UserError
from braidwork.core.events import ApprovalAsked, Event, SpanStarted, TextDelta
from braidwork.core.messages import ToolCall, user
from braidwork.core.running import Execution, Options
from braidwork.core.toolbox import DENIED
from braidwork.core.waiting import Signal
from braidwork.core.worker import Output, Result, Task, Worker, as_text

MAX_UNREAD = 10_000
"""Events kept for a reader that is behind. Past that, the oldest are dropped."""


class Feed:
    """Events on their way to a reader. Writing never waits."""

    def __init__(self) -> None:
        self.closed = False
        self.dropped = 0
        self.changed = Signal()
        self._unread: deque[Event] = deque()
        self._overdue: deque[Event] = deque()  # questions are never dropped: the run waits on them

    def put(self, event: Event) -> None:
        self._unread.append(event)
        if len(self._unread) > MAX_UNREAD:
            if isinstance(oldest := self._unread.popleft(), ApprovalAsked):
                self._overdue.append(oldest)
            else:
                self.dropped += 1
        self.changed.notify()

    def close(self) -> None:
        self.closed = True
        self.changed.notify()

    async def next(self) -> Event:
        await anyio.lowlevel.checkpoint_if_cancelled()
        while not self._unread:
            if self.closed:
                raise StopAsyncIteration
            await self.changed.wait()
        return (self._overdue or self._unread).popleft()


@dataclass
class Approvals:
    """Tool calls that wait for the reader of the events to say yes or no."""

    seconds: float
    has_reader: bool = False
    _reader_expected: bool = True
    _answers: dict[tuple[str, str], bool | str | None] = field(default_factory=dict)
    """Text is the reason for a denial."""
    _changed: Signal = field(default_factory=Signal)

    async def ask(self, call: ToolCall, ctx: Context) -> bool:
        key = ctx.span.span_id, call["id"]
        self._answers[key] = None
        try:
            ctx.emit(ApprovalAsked(ctx.span, call))
            with anyio.move_on_after(self.seconds):
                while self._answers[key] is None and (self.has_reader or self._reader_expected):
                    await self._changed.wait()
        finally:
            answer = self._answers.pop(key)
        if answer is None:
            raise UserError(
                f"The tool {call['name']} needs approval, and nobody answered.",
                hint="Read the events and answer each ApprovalAsked, or pass `approve=`.",
            )
        if isinstance(answer, str):
            raise ToolError(f"{DENIED} Their reason: {answer}")
        return answer

    def answer(self, asked: ApprovalAsked, answer: bool | str) -> None:
        """The first answer stands, and one that comes too late does nothing."""
        key = asked.span.span_id, asked.call["id"]
        if key in self._answers and self._answers[key] is None:
            self._answers[key] = answer
            self._changed.notify()

    def expect_no_reader(self) -> None:
        """The caller waits for something else, so unless a reader exists, asking would hang."""
        self._reader_expected = False
        self._changed.notify()


def start(
    worker: Worker[Output],
    task: Task | str | None = None,
    *,
    approval_seconds: float = 600,
    **options: Unpack[Options],
) -> "Live[Output]":
    """`async with start(worker, task) as live` runs a worker for as long as the block lasts.

    It takes the options of `run`. An approval left unanswered for `approval_seconds` blocks it.
    """
    require_positive({"approval_seconds": approval_seconds})
    return Live(Execution(worker, task, options, "start"), approval_seconds)


class Live(Generic[Output]):
    """A run under way. Iterate over it, or over its `text()`, to read it: each event comes once."""

    def __init__(self, execution: Execution[Output], approval_seconds: float) -> None:
        self._execution = execution
        self._feed = Feed()
        self._approvals = Approvals(approval_seconds)
        self._outcome: Result | Exception | None = None

    async def __aenter__(self) -> Self:
        self._scope = anyio.CancelScope()
        self._group = await anyio.create_task_group().__aenter__()
        self._group.start_soon(self._run)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exc_info: object) -> None:
        self.cancel()
        # The group is not shown the block's exception, which it would wrap in an ExceptionGroup.
        await self._group.__aexit__(None, None, None)
        if kind is None and isinstance(self._outcome, Exception):
            raise self._outcome

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._require_entered()
        self._approvals.has_reader = True
        return await self._feed.next()

    def text(self) -> AsyncIterator[str]:
        """What the top worker and those it hands off to write, piece by piece.

        A worker that streams no text of its own, such as a pattern, gives its output at the end.
        """
        self._require_entered()
        self._approvals.expect_no_reader()
        return _Text(self, self._feed)

    @property
    def dropped(self) -> int:
        """How many events were lost because the reader was too far behind."""
        return self._feed.dropped

    def approve(self, asked: ApprovalAsked) -> None:
        self._approvals.answer(asked, True)

    def deny(self, asked: ApprovalAsked, reason: str = "") -> None:
        """Refuse a call. The model is told the reason."""
        self._approvals.answer(asked, str(reason) if reason else False)

    def send(self, text: str) -> None:
        """Give the running agent a message, which it reads before its next turn or its end."""
        if not (isinstance(text, str) and text.strip()):
            raise TypeError(f"A message is text that is not empty, not {text!r}.")
        self._execution.mail.sent.append(text)

    def cancel(self) -> None:
        """Stop the run. Its result is `interrupted`, with the progress so far."""
        self._require_entered()
        self._scope.cancel()

    async def result(self) -> Result[Output]:
        """Wait for the end. This also works after the block."""
        self._require_entered()
        self._approvals.expect_no_reader()
        while not self._feed.closed:
            await self._feed.changed.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        result, mail = (
            self._outcome or Result(None, "interrupted", "Interrupted."),
            self._execution.mail,
        )
        if unread := mail.sent[mail.delivered :]:  # so that the conversation's next run reads them
            result = replace(result, history=[*result.history, *map(user, unread)])
        return cast(Result[Output], result)

    async def _run(self) -> None:
        options = self._execution.options
        also = options.get("on_event", lambda event: None)

        def on_event(event: Event) -> None:
            self._feed.put(event)
            also(event)

        options.setdefault("approve", self._approvals.ask)
        options["on_event"] = on_event
        try:
            # Only leaving the block cancels it, so that even then it ends with its progress.
            with anyio.CancelScope(shield=True):
                self._outcome = await self._execution.run(self._scope)
        except Exception as misuse:  # raised here, it would cancel the block and come out wrapped
            self._outcome = misuse
        finally:
            self._feed.close()

    def _require_entered(self) -> None:
        if not hasattr(self, "_group"):
            raise RuntimeError("The run has not begun. Write `async with start(...) as live:`.")


@dataclass
class _Text:
    live: Live
    feed: Feed
    spoken: bool = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        try:
            while True:
                event = await self.feed.next()
                if event.span.parent_id is None and isinstance(event, SpanStarted | TextDelta):
                    self.spoken = isinstance(event, TextDelta)
                    if isinstance(event, TextDelta):
                        return event.text
        except StopAsyncIteration:
            output = (await self.live.result()).output
            if self.spoken or output is None or not (text := as_text(output)):
                raise
            self.spoken = True
            return text
