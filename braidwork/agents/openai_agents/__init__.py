"""Runs OpenAI Agents SDK agents as workers, and gives braidwork tools to SDK agents."""
