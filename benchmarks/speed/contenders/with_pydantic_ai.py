"""pydantic-ai, which has no instrumentation unless asked."""

from functools import partial

import work
from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import FunctionModel


async def in_process(messages, info):
    number = await work.think(messages[-1].parts[-1].content)
    parts = [TextPart(work.SAID if number else work.ANSWER)]
    if number:
        parts.append(ToolCallPart("count_down", {"number": number}, f"call_{number}"))
    # Without a usage, FunctionModel would estimate one from the whole history.
    return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))


async def read_events(ctx, events):
    async for _ in events:
        pass


route = work.route()
streams = route != "in-process"
provider = "openai-chat" if route == "openai" else route
agent = Agent(
    f"{provider}:{work.MODELS[route]}" if streams else FunctionModel(in_process),
    name="counter",
    instructions=work.INSTRUCTIONS,
    tools=[work.count_down],
)


async def one(prompt):
    result = await agent.run(
        prompt,
        usage_limits=UsageLimits(request_limit=work.MAX_TURNS),
        event_stream_handler=read_events if streams else None,
    )
    return result.output


work.measure(partial(work.side_by_side, one))
