"""LangGraph's prebuilt agent, with no checkpointer and no LangSmith."""

from functools import partial

import work
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class InProcess(BaseChatModel):
    @property
    def _llm_type(self):
        return "in-process"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, *args, **kwargs):
        raise NotImplementedError("The in-process model is async.")

    async def _agenerate(self, messages, *args, **kwargs):
        number = await work.think(messages[-1].content)
        call = {"id": f"call_{number}", "name": "count_down", "args": {"number": number}}
        message = AIMessage(
            work.SAID if number else work.ANSWER,
            tool_calls=[call] if number else [],
            usage_metadata={"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def model_for(route):
    if route == "in-process":
        return InProcess()
    api = {"use_responses_api": False} if route == "openai" else {}  # the same API as the others
    name = f"{route}:{work.MODELS[route]}"
    return init_chat_model(name, streaming=True, stream_usage=True, **api)


agent = create_agent(model_for(work.route()), [work.count_down], system_prompt=work.INSTRUCTIONS)


async def one(prompt):
    limit = {"recursion_limit": 2 * work.MAX_TURNS}
    state = await agent.ainvoke({"messages": [("user", prompt)]}, limit)
    return str(state["messages"][-1].text)


work.measure(partial(work.side_by_side, one))
