"""Gives our tools to another agent. It calls one by ending its answer with a JSON block."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from braidwork.agents.external.worker import ExternalAgent
from braidwork.core.context import Context
from braidwork.core.errors import LimitReached, OutOfTurns, ToolError
from braidwork.core.events import ToolStarted
from braidwork.core.tool import Finish, Tool
from braidwork.core.worker import Result, Task, as_text

PROMPT = """\
The tools below are not among your own. To call one, end your answer with a block like this, and \
stop. The next message gives its result.

```json
{"tool": "NAME", "arguments": {}}
```"""
CALL = re.compile(r'\{\s*"(tool|arguments)"\s*:')
MAX_MISTAKES = 3


@dataclass(frozen=True)
class Relay:
    name: str
    agent: ExternalAgent
    tools: Sequence[Tool]

    async def run(self, task: Task, ctx: Context) -> Result:
        listed = (f"{t.name}: {t.description}\nArguments: {as_text(t.schema)}" for t in self.tools)
        instructions = "\n\n".join([self.agent.instructions, PROMPT, *listed])
        agent, mistakes = replace(self.agent, instructions=instructions), 0
        for _ in range(agent.terms.max_turns):
            result = await agent.run(task, ctx)
            if not result.ok or not CALL.search(result.output):
                return result
            try:
                value, mistakes = await self._call(result.output, ctx), 0
            except ToolError as error:
                value, mistakes = str(error), mistakes + 1
            if mistakes == MAX_MISTAKES:
                raise LimitReached("errors", f"{mistakes} calls in a row failed. The last: {value}")
            if isinstance(value, Finish):
                return Result(value.output, value.stop, value.error, history=ctx.history)
            task = Task(as_text(value), history=ctx.history)
        raise OutOfTurns(agent.terms.max_turns)

    async def _call(self, answer: str, ctx: Context) -> object:
        name, arguments = _last_call(answer)
        if not (tool := next((one for one in self.tools if one.name == name), None)):
            raise ToolError(f"There is no tool named {name!r}.")
        ctx.emit(ToolStarted(ctx.span, name, arguments))
        started = time.monotonic()
        value = await tool.call(arguments, ctx)
        output, seconds = value if isinstance(value, str) else "", time.monotonic() - started
        ctx.trace_turn("tool_use", tool_name=name, input=arguments, output=output, seconds=seconds)
        return value


def _last_call(answer: str) -> tuple[str, dict[str, object]]:
    fault = 'it needs "tool" and "arguments"'
    for start in reversed(list(CALL.finditer(answer))):
        try:
            match json.JSONDecoder(strict=False).raw_decode(answer, start.start())[0]:
                case {"tool": str(name), "arguments": dict(arguments)}:
                    return name, arguments
        except ValueError as error:
            fault = str(error)
    raise ToolError(f"That call is not valid JSON of the right shape: {fault}.", hint="Try again.")
