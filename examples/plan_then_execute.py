"""Three tool calls for two model calls: one plans, code runs the steps, and one answers."""

from braidwork import Agent, plan_then_execute, run_sync
from braidwork.testing import ScriptedModel


def population(city: str) -> int:
    """How many people live in a city."""
    return {"Ashby": 1200, "Brill": 800}[city]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


plan = """{"steps": [
    {"id": "E1", "tool": "population", "arguments": {"city": "Ashby"}},
    {"id": "E2", "tool": "population", "arguments": {"city": "Brill"}},
    {"id": "E3", "tool": "add", "arguments": {"a": "#E1", "b": "#E2"}}
]}"""
analyst = Agent("analyst", model=ScriptedModel([plan, "2,000 people."]))

result = run_sync(plan_then_execute(analyst, [population, add]), "How many in Ashby and Brill?")
print(result.output, result.usage.turns)  # prints: 2,000 people. 2
