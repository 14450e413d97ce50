"""Runs an SDK agent to its end, on the bridge's asyncio loop."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import agents

from braidwork.agents.bridge import Bridge
from braidwork.agents.openai_agents.items import items_of
from braidwork.agents.openai_agents.metering import Metering
from braidwork.agents.openai_agents.recorder import Hooks, RunHooksRecorder
from braidwork.agents.openai_agents.tools import enclosing
from braidwork.agents.prices import Price
from braidwork.agents.tool_calls import tool_call
from braidwork.core.context import Context
from braidwork.core.errors import LimitReached, OutOfTurns, ToolError

REFUSALS = (
    agents.ModelRefusalError,
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


async def run_agent(
    agent: agents.Agent[Any],
    config: agents.RunConfig,
    price: Price | None,
    max_turns: int,
    ctx: Context,
) -> agents.RunResult:
    """Continue `ctx.history` with the SDK's runner, metering and recording each step."""
    recorder = RunHooksRecorder(ctx)
    try:
        async with Bridge(ctx.tree) as bridge:
            metered = Metering(config, price, bridge, ctx).run_config()
            hooks = Hooks(recorder, bridge)
            run = partial(agents.Runner.run, agent, hooks=hooks, run_config=metered)
            ran = await _run_with_approvals(run, max_turns, bridge, ctx)
    except REFUSALS as error:
        raise LimitReached("refused", str(error)) from error
    except agents.MaxTurnsExceeded as error:
        raise OutOfTurns(max_turns) from error
    finally:
        recorder.close_turn()
    recorder.accept_answer()
    return ran


async def _run_with_approvals(
    run: Callable[..., Awaitable[agents.RunResult]], max_turns: int, bridge: Bridge, ctx: Context
) -> agents.RunResult:
    async def run_sdk(input: Any, **options: Any) -> agents.RunResult:
        enclosing.set((bridge, ctx))
        return await run(input, **options)

    items = list(items_of(ctx.history))
    ran = await bridge.run_on_asyncio(run_sdk(items, context=ctx.deps, max_turns=max_turns))
    while ran.interruptions:  # the SDK returns early when a tool needs approval
        state = ran.to_state()
        for asked in ran.interruptions:
            id, name, arguments = asked.call_id, asked.name, asked.arguments
            call = tool_call(id or "", name or "", arguments or "", cut=False)
            try:
                (state.approve if await ctx.approve(call) else state.reject)(asked)
            except ToolError as denial:
                state.reject(asked, rejection_message=str(denial))
        ran = await bridge.run_on_asyncio(run_sdk(state))
    return ran
