"""How an agent's last turn becomes its output: as text, or as a value of a given type."""

from collections.abc import Callable
from typing import Any

import pydantic

from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.messages import text_of
from braidwork.core.model import Response
from braidwork.core.tool import Finish, Tool, explain, validated
from braidwork.core.worker import settled

FINAL_ANSWER = "final_answer"
Validate = Callable[[Any, Context], Any]


class Answers:
    """A typed answer comes as a call to a tool, since every provider can do that."""

    def __init__(self, output_type: Any, validate: Validate | None) -> None:
        self._validate = validate or (lambda output, ctx: output)
        self.tools: list[Tool] = []
        self.instructions = ""
        self._adapter: pydantic.TypeAdapter[Any] | None = None
        if output_type in (None, str):
            return
        self._adapter = pydantic.TypeAdapter(output_type)
        schema = self._adapter.json_schema()
        self._boxed = "properties" not in schema  # a tool's arguments must be an object
        if self._boxed:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
            schema |= shared
        self.instructions = f"Give your answer by calling {FINAL_ANSWER}."
        self.tools = [Tool(FINAL_ANSWER, "Give your answer, and end.", schema, self._take)]

    async def read(self, response: Response, ctx: Context) -> object:
        """The output of a turn with no tool calls. Raises ToolError to ask for another."""
        return await settled(self._validate(self._parse(response), ctx))

    def _parse(self, response: Response) -> object:
        text = text_of(response.message)
        if response.stop_reason == "max_tokens":
            raise ToolError("Your answer was cut off by the output limit. Give a shorter one.")
        if self._adapter is None:
            return text
        try:
            return self._adapter.validate_json(text)
        except pydantic.ValidationError as error:
            cause = f"That is not a valid answer ({explain(error)})."
            raise ToolError(cause, hint=self.instructions) from None

    async def _take(self, arguments: dict[str, Any], ctx: Context) -> Finish:
        assert self._adapter
        try:
            value = arguments.get("value", arguments) if self._boxed else arguments
            output = validated(self._adapter, value)
        except pydantic.ValidationError as error:
            raise ToolError(f"That is not a valid answer: {explain(error)}") from None
        return Finish(await settled(self._validate(output, ctx)))
