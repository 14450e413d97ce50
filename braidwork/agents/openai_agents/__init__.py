"""The OpenAI Agents SDK, both ways: its agents as workers, and our tools as its tools."""
