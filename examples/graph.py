"""A writer and a critic take turns until the critic approves."""

from braidwork import Agent, graph, run_sync
from braidwork.testing import ScriptedModel

writer = Agent("writer", model=ScriptedModel(["We bake bread daily.", "Baked at dawn."]))
critic = Agent("critic", model=ScriptedModel(["Too flat.", "Approved."]))

editing = graph(
    [writer, critic],
    edges={
        "writer": "critic",
        "critic": lambda result: None if "Approved" in result.output else "writer",
    },
    answer="writer",
)

print(run_sync(editing, "Write a slogan for a bakery.").output)  # prints: Baked at dawn.
