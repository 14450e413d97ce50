"""openai-agents, with tracing off."""

import json
from functools import partial

import agents
import work
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)


class InProcess(agents.Model):
    async def get_response(self, system_instructions, input, *args, **kwargs):
        number = await work.think(input[-1].get("output") or input[-1]["content"])
        said = work.SAID if number else work.ANSWER
        text = ResponseOutputText(type="output_text", text=said, annotations=[])
        about = {"id": f"msg_{number}", "role": "assistant", "status": "completed"}
        output = [ResponseOutputMessage(type="message", content=[text], **about)]
        if number:
            call = {"name": "count_down", "arguments": json.dumps({"number": number})}
            output.append(
                ResponseFunctionToolCall(type="function_call", call_id=f"call_{number}", **call)
            )
        usage = agents.Usage(requests=1, input_tokens=100, output_tokens=10, total_tokens=110)
        return agents.ModelResponse(output, usage, None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError("The in-process model is not streamed.")


agents.set_tracing_disabled(True)
streams = work.route() != "in-process"
agent = agents.Agent(
    name="counter",
    instructions=work.INSTRUCTIONS,
    tools=[agents.function_tool(work.count_down)],
    model=agents.OpenAIChatCompletionsModel(work.MODELS["openai"], AsyncOpenAI())
    if streams
    else InProcess(),
    model_settings=agents.ModelSettings(include_usage=True),
)


async def one(prompt):
    if not streams:
        return (await agents.Runner.run(agent, prompt, max_turns=work.MAX_TURNS)).final_output
    result = agents.Runner.run_streamed(agent, prompt, max_turns=work.MAX_TURNS)
    async for _ in result.stream_events():
        pass
    return result.final_output


work.measure(partial(work.side_by_side, one))
