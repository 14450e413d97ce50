"""The least loop around a vendor's SDK: `create(stream=True)`, and a list of messages."""

import json
from functools import partial

import work

ABOUT = {"name": "count_down", "description": work.count_down.__doc__}
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


async def with_openai(client, prompt):
    messages = [
        {"role": "system", "content": work.INSTRUCTIONS},
        {"role": "user", "content": prompt},
    ]
    while True:
        text, id, arguments = "", None, ""
        async for chunk in await client.chat.completions.create(
            model=work.MODELS["openai"],
            messages=messages,
            tools=[{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}],
            stream=True,
            stream_options={"include_usage": True},
        ):
            for choice in chunk.choices:
                text += choice.delta.content or ""
                for piece in choice.delta.tool_calls or ():
                    id, arguments = id or piece.id, arguments + piece.function.arguments
        if not id:
            return text
        function = {"name": "count_down", "arguments": arguments}
        call = {"id": id, "type": "function", "function": function}
        result = await work.count_down(**json.loads(arguments))
        messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": result})


async def with_anthropic(client, prompt):
    messages = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
    while True:
        text, id, arguments = "", None, ""
        async for event in await client.messages.create(
            model=work.MODELS["anthropic"],
            max_tokens=work.MAX_OUTPUT_TOKENS,
            system=[{"type": "text", "text": work.INSTRUCTIONS}],
            messages=messages,
            tools=[{**ABOUT, "input_schema": SCHEMA}],
            stream=True,
        ):
            if event.type == "content_block_start" and event.content_block.type == "tool_use":
                id = event.content_block.id
            elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                text += event.delta.text
            elif event.type == "content_block_delta":
                arguments += event.delta.partial_json
        if not id:
            return text
        call = {"type": "tool_use", "id": id, "name": "count_down", "input": json.loads(arguments)}
        content = await work.count_down(**call["input"])
        result = {"type": "tool_result", "tool_use_id": id, "content": content}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": text}, call]})
        messages.append({"role": "user", "content": [result]})


if work.route() == "openai":
    from openai import AsyncOpenAI

    one = partial(with_openai, AsyncOpenAI())
else:
    from anthropic import AsyncAnthropic

    one = partial(with_anthropic, AsyncAnthropic())
work.measure(partial(work.side_by_side, one))
