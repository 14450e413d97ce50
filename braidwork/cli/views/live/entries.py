"""What the views are fed: a trace's records, each with a `gist` of the content that it hashes."""

from braidwork.core.events import Event
from braidwork.core.redaction import Redactor
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record, split
from braidwork.orchestrator.storage.runs import StoredRun

TELLING = {"tool_started": "input", "task_changed": "detail", "notice": "text"}
"""For each type of record, the content that is worth a few words."""


def entry_of(event: Event, redactor: Redactor) -> Record:
    facts, content = split(event)
    return facts | {"gist": gist(content.get(TELLING.get(event.type, "")), redactor)}


def stored_entries(run: StoredRun, after: int) -> list[Record]:
    """The same, from the trace that another process is writing."""
    entries = run.events(after)
    for entry in entries:
        key = entry.get(f"{TELLING.get(entry['type'])}_hash")
        entry["gist"] = gist(run.trace.content(key), run.redactor)
    return entries


def gist(content: object, redactor: Redactor) -> str:
    """Secrets are hidden before it is shortened, since half of one would not be recognised."""
    if isinstance(content, dict):  # a tool's arguments, of which the first says most
        content = next((value for value in content.values() if isinstance(value, str)), "")
    return one_line(redactor.text(content[:2000]), 300) if isinstance(content, str) else ""
