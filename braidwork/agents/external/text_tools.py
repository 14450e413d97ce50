"""Gives tools to an external agent, which calls one by ending its answer with a JSON block."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from braidwork.agents.answers import Validate
from braidwork.agents.external.worker import ExternalAgent
from braidwork.agents.tool_calls import tool_call, tool_name
from braidwork.core.context import Context
from braidwork.core.errors import LimitReached, OutOfTurns, ToolError
from braidwork.core.messages import ToolCall
from braidwork.core.tool import Tool, by_name
from braidwork.core.toolbox import Toolbox
from braidwork.core.worker import Result, Task, as_text

PROMPT = """\
The tools below are not among your own. To call one, end your answer with a block like this, and \
stop. The next message gives its result.

```json
{"tool": "NAME", "arguments": {}}
```"""
CALL = re.compile(r'\{\s*"(tool|arguments)"\s*:')
MAX_ERRORS = 3


@dataclass(frozen=True)
class Relay:
    """Runs an external agent, and passes each call in its answers to a `Toolbox`."""

    name: str
    agent: ExternalAgent
    tools: Sequence[Tool]
    validate: Validate = lambda output, ctx: output
    """Gets an answer that has no call, and raises ToolError to send it back."""

    async def run(self, task: Task, ctx: Context) -> Result:
        listed = (f"{t.name}: {t.description}\nArguments: {as_text(t.schema)}" for t in self.tools)
        instructions = "\n\n".join([self.agent.instructions, PROMPT, *listed])
        agent, errors = replace(self.agent, instructions=instructions), 0
        toolbox = Toolbox(by_name(self.tools), ctx.tree.wrappers, ctx)
        for _ in range(agent.options.max_turns):
            answer = await agent.run(task, ctx)
            if not answer.ok:
                return answer
            if not CALL.search(answer.output):
                try:
                    return replace(answer, output=self.validate(answer.output, ctx))
                except ToolError as error:
                    task = Task(str(error), history=ctx.history)
                    continue
            call = _last_call(answer.output)
            ctx.remember({"role": "assistant", "parts": [call]})
            (result,), finish = await toolbox.run([call])
            if finish:
                return Result(finish.output, finish.stop, finish.error, history=ctx.history)
            errors = errors + 1 if result["is_error"] else 0
            if errors == MAX_ERRORS:
                cause = f"{errors} calls in a row failed. The last: {result['text']}"
                raise LimitReached("errors", cause)
            task = Task(result["text"], history=ctx.history)
        raise OutOfTurns(agent.options.max_turns)


def _last_call(answer: str) -> ToolCall:
    """Parse the last call in an answer. If none parses, return a call with a `fault`."""
    id, fault = secrets.token_hex(8), 'it needs "tool" and "arguments"'
    for start in reversed(list(CALL.finditer(answer))):
        try:
            match json.JSONDecoder(strict=False).raw_decode(answer, start.start())[0]:
                case {"tool": str(name), "arguments": dict(arguments)}:
                    return tool_call(id, tool_name(name), json.dumps(arguments), cut=False)
        except ValueError as error:
            fault = str(error)
    fault = f"it is not valid JSON of the right shape: {fault}. Try again."
    return {"type": "tool_call", "id": id, "name": "invalid", "arguments": {}, "fault": fault}
