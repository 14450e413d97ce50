"""The public names. Take them from `braidwork`, which loads this on first use."""

from braidwork.agents.agent import Agent
from braidwork.agents.coder import Coder
from braidwork.agents.command import Command
from braidwork.agents.external.public import External
from braidwork.agents.mcp import mcp_tools
from braidwork.agents.openai_agents.worker import OpenAIAgent
from braidwork.agents.prices import Price
from braidwork.core import events
from braidwork.core.budget import Budget, Limits
from braidwork.core.context import Context
from braidwork.core.errors import FatalError, ToolError, UserError
from braidwork.core.live import Live, start
from braidwork.core.messages import ToolCall
from braidwork.core.model import Request, Response
from braidwork.core.running import run, run_sync
from braidwork.core.store import MemoryStore
from braidwork.core.tool import Tool, tool
from braidwork.core.traces.otel import OpenTelemetry
from braidwork.core.traces.trace import Trace
from braidwork.core.usage import Usage
from braidwork.core.worker import Handoff, Result, Task, Worker
from braidwork.core.wrapper import Wrapper
from braidwork.orchestrator.orchestrate import orchestrate
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.report import Report
from braidwork.patterns.as_tool import as_tool
from braidwork.patterns.conversation import conversation
from braidwork.patterns.fork import fork
from braidwork.patterns.graph import graph
from braidwork.patterns.handoff import handoff
from braidwork.patterns.plan_then_execute import plan_then_execute
from braidwork.patterns.worktree import worktree

__all__ = [
    "Agent",
    "Budget",
    "Coder",
    "Command",
    "Context",
    "External",
    "FatalError",
    "Handoff",
    "Limits",
    "Live",
    "MemoryStore",
    "OpenAIAgent",
    "OpenTelemetry",
    "Price",
    "Report",
    "Request",
    "Response",
    "Result",
    "Run",
    "Task",
    "Tool",
    "ToolCall",
    "ToolError",
    "Trace",
    "Usage",
    "UserError",
    "Worker",
    "Wrapper",
    "as_tool",
    "conversation",
    "events",
    "fork",
    "graph",
    "handoff",
    "mcp_tools",
    "orchestrate",
    "plan_then_execute",
    "run",
    "run_sync",
    "start",
    "tool",
    "worktree",
]
