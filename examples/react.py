"""An agent on its own: it calls tools until it can answer, here with a typed value."""

from pydantic import BaseModel

from braidwork import Agent, run_sync
from braidwork.testing import ScriptedModel, call


class Length(BaseModel):
    words: int


def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


model = ScriptedModel([call("word_count", text="To be or not"), call("final_answer", words=4)])
counter = Agent("counter", model=model, tools=[word_count], output_type=Length)

result = run_sync(counter, "How long is 'To be or not'?")
print(result.stop, repr(result.output))  # prints: done Length(words=4)
