"""What the views are fed: a trace's records, each with a `gist` of the content that it hashes."""

from braidwork.core.events import Event
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record, split
from braidwork.orchestrator.records.runs import Run
from braidwork.orchestrator.review.secrets import Censor

TELLING = {"tool_started": "input", "task_changed": "detail", "notice": "text"}
"""For each type of record, the content that is worth a few words."""


def entry_of(event: Event, censor: Censor) -> Record:
    facts, content = split(event)
    return facts | {"gist": gist(content.get(TELLING.get(event.type, "")), censor)}


def stored_entries(run: Run, after: int) -> list[Record]:
    """The same, from the trace that another process is writing."""
    entries = run.events(after)
    for entry in entries:
        key = entry.get(f"{TELLING.get(entry['type'])}_hash")
        entry["gist"] = gist(run.trace.content(key), run.censor)
    return entries


def gist(content: object, censor: Censor) -> str:
    """Secrets are hidden before it is shortened, since half of one would not be recognised."""
    if isinstance(content, dict):  # a tool's arguments, of which the first says most
        content = next((value for value in content.values() if isinstance(value, str)), "")
    return one_line(censor.text(content[:2000]), 300) if isinstance(content, str) else ""
