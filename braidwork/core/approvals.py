"""Puts questions to the reader of a live run, and waits for the answers."""

from dataclasses import dataclass, field

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import UserError
from braidwork.core.events import ApprovalAsked
from braidwork.core.messages import ToolCall
from braidwork.core.waiting import Signal


@dataclass
class Approvals:
    """Tool calls that wait for the reader of the events to say yes or no."""

    seconds: float
    has_reader: bool = False
    _reader_expected: bool = True
    _answers: dict[tuple[str, str], bool | None] = field(default_factory=dict)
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
        return answer

    def answer(self, asked: ApprovalAsked, yes: bool) -> None:
        """The first answer stands, and one that comes too late does nothing."""
        key = asked.span.span_id, asked.call["id"]
        if key in self._answers and self._answers[key] is None:
            self._answers[key] = yes
            self._changed.notify()

    def expect_no_reader(self) -> None:
        """The caller waits for something else, so unless a reader exists, asking would hang."""
        self._reader_expected = False
        self._changed.notify()
