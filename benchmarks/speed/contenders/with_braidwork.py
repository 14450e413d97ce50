"""braidwork, with its budget, events, compaction, retries and stop conditions on."""

import work

from braidwork import Agent, Result, Usage, run
from braidwork.core.model import Response


class InProcess:
    name = "in-process:model"

    async def respond(self, request, progress):
        number = await work.think(request.messages[-1]["parts"][-1]["text"])
        text = work.SAID if number else work.ANSWER
        progress.text(text)
        parts = [{"type": "text", "text": text}]
        if number:
            call = {"id": f"call_{number}", "name": "count_down", "arguments": {"number": number}}
            parts.append({"type": "tool_call", **call})
        stop = "tool_use" if number else "end_turn"
        return Response({"role": "assistant", "parts": parts}, stop, Usage(100, 10))


route = work.route()
agent = Agent(
    "counter",
    model=InProcess() if route == "in-process" else f"{route}:{work.MODELS[route]}",
    instructions=work.INSTRUCTIONS,
    tools=[work.count_down],
    max_turns=work.MAX_TURNS,
)


class Team:
    """All the agents are in one run, and so under one budget."""

    name = "team"

    def __init__(self, agents, turns):
        self.size = agents, turns

    async def run(self, task, ctx):
        async def one(prompt):
            result = await ctx.delegate(agent, prompt)
            return result.error or result.output

        return Result(await work.side_by_side(one, *self.size))


async def run_all(agents, turns):
    return (await run(Team(agents, turns), "Count.", on_event=lambda event: None)).output


if __name__ == "__main__":
    work.measure(run_all)
