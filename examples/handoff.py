"""Triage hands the customer off, and the conversation continues with billing."""

from braidwork import Agent, handoff, run_sync
from braidwork.testing import ScriptedModel, call

billing = Agent("billing", model=ScriptedModel(["I have refunded it.", "By Friday."]))
triage = Agent(
    "triage",
    model=ScriptedModel([call("handoff_to_billing", prompt="They were charged twice.")]),
    tools=[handoff(billing, history=True)],
)

first = run_sync(triage, "You charged me twice.")
second = run_sync(first.last_worker, "When will I have it?", history=first.history)
print(f"{second.last_worker.name}: {second.output}")  # prints: billing: By Friday.
