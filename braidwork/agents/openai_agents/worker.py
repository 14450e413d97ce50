"""An SDK agent as a worker. The SDK takes a second to import, so it is imported on first use."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from braidwork.agents.agent import DEFAULT_MAX_TURNS
from braidwork.agents.loop import continued, open_conversation
from braidwork.agents.prices import Price
from braidwork.core.budget import Budget, require_positive
from braidwork.core.context import Context
from braidwork.core.tool import Tool
from braidwork.core.worker import Result, Task

if TYPE_CHECKING:
    import agents


@dataclass(frozen=True, eq=False)
class OpenAIAgent:
    """Runs an `agents.Agent` on the SDK's runner, with its tools, handoffs and guardrails."""

    agent: agents.Agent[Any]
    _: KW_ONLY
    max_turns: int = DEFAULT_MAX_TURNS
    price: Price | None = None
    run_config: agents.RunConfig | None = field(default=None, repr=False)
    export_traces: bool = False
    """Whether the SDK may export its traces, which by default go to OpenAI."""

    def __post_init__(self) -> None:
        import agents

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
        import agents

        from braidwork.agents.openai_agents.running import run_agent

        open_conversation(continued(task, ctx), ctx)
        ctx.step.state = ctx.history
        config = self.run_config or agents.RunConfig()
        if not self.export_traces:
            config = replace(config, tracing_disabled=True)
        ran = await run_agent(self.agent, config, self.price, self.max_turns, ctx)
        last = self if ran.last_agent is self.agent else replace(self, agent=ran.last_agent)
        return Result(ran.final_output, history=list(ctx.history), last_worker=last)

    @staticmethod
    def tools(*tools: Tool, budget: Budget | None = None) -> list[agents.Tool]:
        """Convert braidwork tools, and companions such as `read_more`, for an SDK agent.

        `budget` is for each call. Inside an `OpenAIAgent`, that worker's budget applies too.
        """
        from braidwork.agents.openai_agents.tools import function_tools

        return function_tools(tools, budget or Budget())
