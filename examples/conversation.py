"""Two agents share one transcript, and a manager says who speaks next."""

from braidwork import Agent, conversation, run_sync
from braidwork.testing import ScriptedModel

builder = Agent("builder", model=ScriptedModel(["Cache it.", "Then cache it for a minute."]))
doubter = Agent("doubter", model=ScriptedModel(["It will go stale."]))
manager = Agent("manager", model=ScriptedModel(["builder", "doubter", "builder", "NOBODY"]))

result = run_sync(conversation([builder, doubter], speaker=manager), "The page is slow.")
print(result.output)  # prints: Then cache it for a minute.
