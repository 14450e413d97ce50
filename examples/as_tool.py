"""The lead keeps control. However much the reader says, the lead gets 200 tokens of it."""

from braidwork import Agent, MemoryStore, as_tool, run_sync
from braidwork.testing import ScriptedModel, call

reader = Agent(
    "reader",
    model=ScriptedModel(["Clause 4 is the risk. " + "And so on. " * 1000]),
    description="Reads long documents.",
)
lead = Agent(
    "lead",
    model=ScriptedModel([call("reader", prompt="Find the risks."), "Strike clause 4."]),
    tools=[as_tool(reader, max_return_tokens=200)],
)

store = MemoryStore()
result = run_sync(lead, "Review the contract.", store=store)
print(result.output)  # prints: Strike clause 4.
print([len(whole) for whole in store.texts.values()])  # prints: [11022]
