"""Taking up a conversation in the middle of a turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.messages import Message, ToolCall, ToolResult, answered, calls_of, unfinished
from braidwork.core.model import Request, Response
from braidwork.core.wrapper import Ask, Use, Wrapper


@dataclass
class Reentry(Wrapper):
    """Plays the last turn again without the model. Only the calls that did not finish are run."""

    history: Sequence[Message]
    """All that came before that turn: what the agent's task must continue from."""
    _turn: Message | None
    _finished: dict[str, ToolResult]

    @classmethod
    def into(cls, history: Sequence[Message]) -> "Reentry | None":
        """None if the conversation does not end in unfinished calls."""
        if len(history) < 2:
            return None
        *before, turn, results = answered(history)
        given = [part for part in results["parts"] if part["type"] == "tool_result"]
        cut = [unfinished(call) for call in calls_of(turn)]
        finished = {result["id"]: result for result in given if result not in cut}
        return cls(before, turn, finished) if len(finished) < len(cut) else None

    async def model(self, request: Request, ctx: Context, proceed: Ask) -> Response:
        turn, self._turn = self._turn, None
        if turn is None:
            return await proceed(request)
        ctx.turn_number += 1
        return Response(turn, "tool_use", None)

    async def tool(self, call: ToolCall, ctx: Context, proceed: Use) -> object:
        if not (result := self._finished.pop(call["id"], None)):
            return await proceed(call)
        if result["is_error"]:
            raise ToolError(result["text"])
        return result["text"]
