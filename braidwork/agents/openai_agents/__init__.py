"""The OpenAI Agents SDK, both ways: its agents as workers, and our tools as its tools."""

from braidwork.agents.openai_agents.tools import function_tools
from braidwork.agents.openai_agents.worker import OpenAIAgent

__all__ = ["OpenAIAgent", "function_tools"]
