"""One of the SDK's agents, as a worker."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import agents

from braidwork.agents.agent import DEFAULT_MAX_TURNS
from braidwork.agents.bridge import Bridge
from braidwork.agents.loop import open_conversation
from braidwork.agents.openai_agents.items import items_of
from braidwork.agents.openai_agents.metering import Metering
from braidwork.agents.openai_agents.recorder import Hooks, Recorder
from braidwork.agents.openai_agents.tools import enclosing
from braidwork.agents.prices import Price
from braidwork.agents.tool_calls import tool_call
from braidwork.core.budget import require_positive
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


@dataclass(frozen=True, eq=False)
class OpenAIAgent:
    """The SDK's own runner runs it, with its tools, handoffs and guardrails."""

    agent: agents.Agent[Any]
    _: KW_ONLY
    max_turns: int = DEFAULT_MAX_TURNS
    price: Price | None = None
    run_config: agents.RunConfig = field(default_factory=agents.RunConfig, repr=False)
    export_traces: bool = False
    """Whether the SDK may hand its traces to its processors, which by default means OpenAI."""

    def __post_init__(self) -> None:
        require_positive({"max_turns": self.max_turns})
        if not isinstance(self.agent, agents.Agent):
            raise TypeError(f"{self.agent!r} is not an Agent of openai-agents. Pass one of those.")

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def description(self) -> str:
        return self.agent.handoff_description or ""

    async def run(self, task: Task, ctx: Context) -> Result:
        open_conversation(task, ctx)
        recorder = Recorder(ctx)
        try:
            async with Bridge(ctx.tree) as bridge:
                ran = await self._run_to_end(bridge, Hooks(recorder, bridge), ctx)
        except REFUSALS as error:
            raise LimitReached("refused", str(error)) from error
        except agents.MaxTurnsExceeded as error:
            raise OutOfTurns(self.max_turns) from error
        finally:
            recorder.close_turn()
        recorder.accept_answer()
        last = self if ran.last_agent is self.agent else replace(self, agent=ran.last_agent)
        return Result(ran.final_output, history=list(ctx.history), last_worker=last)

    async def _run_to_end(self, bridge: Bridge, hooks: Hooks, ctx: Context) -> agents.RunResult:
        config = Metering(self.run_config, self.price, bridge, ctx).run_config()
        config.tracing_disabled = config.tracing_disabled or not self.export_traces

        async def run_sdk(input: Any, **options: Any) -> agents.RunResult:
            enclosing.set((bridge, ctx))
            return await agents.Runner.run(
                self.agent, input, hooks=hooks, run_config=config, **options
            )

        items = list(items_of(ctx.history))
        ran = await bridge.there(run_sdk(items, context=ctx.deps, max_turns=self.max_turns))
        while ran.interruptions:  # the SDK returns early when a tool needs approval
            state = ran.to_state()
            for asked in ran.interruptions:
                id, name, arguments = asked.call_id, asked.name, asked.arguments
                call = tool_call(id or "", name or "", arguments or "", cut=False)
                (state.approve if await ctx.approve(call) else state.reject)(asked)
            ran = await bridge.there(run_sdk(state))
        return ran
