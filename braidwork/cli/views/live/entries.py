"""The views' input: an event's record, with a short `gist` of its content."""

from braidwork.core.events import Event
from braidwork.core.redaction import Redactor
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record, split

GIST_OF = {"tool_started": "input", "task_changed": "detail", "notice": "text"}
"""For each type of record, the content that its gist is made from."""


def entry_of(event: Event, redactor: Redactor) -> Record:
    facts, content = split(event)
    return facts | {"gist": gist(content.get(GIST_OF.get(event.type, "")), redactor)}


def gist(content: object, redactor: Redactor) -> str:
    """Secrets are hidden before it is shortened, since half of one would not be recognised."""
    if isinstance(content, dict):  # a tool's arguments, of which the first says most
        content = next((value for value in content.values() if isinstance(value, str)), "")
    return one_line(redactor.text(content[:2000]), 300) if isinstance(content, str) else ""
