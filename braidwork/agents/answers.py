"""How an agent's last turn becomes its output: as text, or as a value of a given type."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pydantic
from pydantic_core import from_json

from braidwork.core.context import Context
from braidwork.core.errors import FatalError, ToolError
from braidwork.core.events import PartialOutput
from braidwork.core.messages import text_of
from braidwork.core.model import Response
from braidwork.core.tool import Finish, Tool
from braidwork.core.typed import Typed, explain
from braidwork.core.worker import settled

FINAL_ANSWER = "final_answer"
Validate = Callable[[Any, Context], Any]


class Answers:
    """A typed answer comes as a call to a tool, since every provider can do that."""

    def __init__(self, output_type: Any, validate: Validate | None) -> None:
        self._validate = validate or (lambda output, ctx: output)
        self.tools: list[Tool] = []
        self.instructions = ""
        if isinstance(output_type, list | tuple):
            raise TypeError("`output_type` is one type. For a choice, write A | B.")
        self._typed = None if output_type in (None, str) else Typed(output_type)
        if self._typed:
            self.instructions = f"Give your answer by calling {FINAL_ANSWER}."
            about = "Give your answer, and end."
            self.tools = [
                Tool(FINAL_ANSWER, about, self._typed.schema, self._take, repeatable=True)
            ]

    def report_partial(self, ctx: Context, tool: str, arguments: str) -> None:
        """Emit the answer that the model is writing, as far as it has come."""
        if not (self._typed and tool == FINAL_ANSWER):
            return
        try:
            parsed = from_json(arguments, allow_partial="trailing-strings")
        except ValueError:
            return
        if isinstance(parsed, dict) and (data := self._typed.unboxed(parsed)) is not None:
            output = None
            with suppress(Exception):  # the type's validators were not written for half a value
                output = self._typed.from_arguments(parsed)
            ctx.emit(PartialOutput(ctx.span, data, output))

    async def read(self, response: Response, ctx: Context) -> object:
        """The output of a turn with no tool calls. Raises ToolError to ask for another."""
        return await self._validated(self._parse(response), ctx)

    def _parse(self, response: Response) -> object:
        text = text_of(response.message)
        if response.stop_reason == "max_tokens":
            raise ToolError("Your answer was cut off by the output limit. Give a shorter one.")
        if self._typed is None:
            return text
        try:
            return self._typed.from_json(text)
        except pydantic.ValidationError as error:
            cause = f"That is not a valid answer ({explain(error)})."
            raise ToolError(cause, hint=self.instructions) from None

    async def _take(self, arguments: dict[str, Any], ctx: Context) -> Finish:
        assert self._typed
        try:
            output = self._typed.from_arguments(arguments)
        except pydantic.ValidationError as error:
            raise ToolError(f"That is not a valid answer: {explain(error)}") from None
        return Finish(await self._validated(output, ctx))

    async def _validated(self, output: object, ctx: Context) -> object:
        answer = await settled(self._validate(output, ctx))
        if isinstance(answer, bool) and not isinstance(output, bool):
            hint = "Return the output, or raise ToolError to send it back."
            raise FatalError(f"`validate` returned {answer}.", hint=hint)
        return output if answer is None else answer
