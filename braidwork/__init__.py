"""From a goal to one tested branch, with coding agents working in parallel."""

from braidwork.agents.agent import Agent
from braidwork.agents.coder import Coder
from braidwork.agents.command import Command
from braidwork.agents.prices import Price
from braidwork.core.budget import Budget, Limits
from braidwork.core.context import Context
from braidwork.core.errors import FatalError, ToolError, TransientError, UserError
from braidwork.core.running import run, run_sync
from braidwork.core.tool import Tool, tool
from braidwork.core.usage import Usage
from braidwork.core.worker import Handoff, Result, Task, Worker
from braidwork.core.wrapper import Wrapper
from braidwork.patterns.worktree import worktree

__all__ = [
    "Agent",
    "Budget",
    "Coder",
    "Command",
    "Context",
    "FatalError",
    "Handoff",
    "Limits",
    "Price",
    "Result",
    "Task",
    "Tool",
    "ToolError",
    "TransientError",
    "Usage",
    "UserError",
    "Worker",
    "Wrapper",
    "run",
    "run_sync",
    "tool",
    "worktree",
]
