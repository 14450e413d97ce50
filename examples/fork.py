"""Three copies try the same task, and a function picks the best."""

from braidwork import Agent, Result, fork, run_sync
from braidwork.testing import ScriptedModel


def shortest(results: list[Result]) -> Result:
    return min((result for result in results if result.ok), key=lambda result: len(result.output))


ideas: list[str | Exception] = [
    "Bread, made every morning.",
    "Baked at dawn.",
    RuntimeError("This copy crashes."),
]
writer = Agent("writer", model=ScriptedModel(ideas))

result = run_sync(fork(writer, n=3, choose=shortest), "Write a slogan for a bakery.")
print(result.output)  # prints: Baked at dawn.
