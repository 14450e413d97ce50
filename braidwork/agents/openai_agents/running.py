"""Running one of the SDK's agents to its end, on the other side of the bridge."""

from dataclasses import replace
from typing import Any

import agents

from braidwork.agents.bridge import Bridge
from braidwork.agents.loop import open_conversation
from braidwork.agents.openai_agents.items import items_of
from braidwork.agents.openai_agents.metering import Metering
from braidwork.agents.openai_agents.recorder import Hooks, RunHooksRecorder
from braidwork.agents.openai_agents.tools import enclosing
from braidwork.agents.openai_agents.worker import OpenAIAgent
from braidwork.agents.tool_calls import tool_call
from braidwork.core.context import Context
from braidwork.core.errors import LimitReached, OutOfTurns
from braidwork.core.worker import Result, Task

REFUSALS = (
    agents.ModelRefusalError,
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


async def run_agent(worker: OpenAIAgent, task: Task, ctx: Context) -> Result:
    open_conversation(task, ctx)
    recorder = RunHooksRecorder(ctx)
    try:
        async with Bridge(ctx.tree) as bridge:
            ran = await _run_to_end(worker, bridge, Hooks(recorder, bridge), ctx)
    except REFUSALS as error:
        raise LimitReached("refused", str(error)) from error
    except agents.MaxTurnsExceeded as error:
        raise OutOfTurns(worker.max_turns) from error
    finally:
        recorder.close_turn()
    recorder.accept_answer()
    last = worker if ran.last_agent is worker.agent else replace(worker, agent=ran.last_agent)
    return Result(ran.final_output, history=list(ctx.history), last_worker=last)


async def _run_to_end(
    worker: OpenAIAgent, bridge: Bridge, hooks: Hooks, ctx: Context
) -> agents.RunResult:
    config = Metering(
        worker.run_config or agents.RunConfig(), worker.price, bridge, ctx
    ).run_config()
    config.tracing_disabled = config.tracing_disabled or not worker.export_traces

    async def run_sdk(input: Any, **options: Any) -> agents.RunResult:
        enclosing.set((bridge, ctx))
        return await agents.Runner.run(
            worker.agent, input, hooks=hooks, run_config=config, **options
        )

    items = list(items_of(ctx.history))
    ran = await bridge.run_on_asyncio(run_sdk(items, context=ctx.deps, max_turns=worker.max_turns))
    while ran.interruptions:  # the SDK returns early when a tool needs approval
        state = ran.to_state()
        for asked in ran.interruptions:
            id, name, arguments = asked.call_id, asked.name, asked.arguments
            call = tool_call(id or "", name or "", arguments or "", cut=False)
            (state.approve if await ctx.approve(call) else state.reject)(asked)
        ran = await bridge.run_on_asyncio(run_sdk(state))
    return ran
