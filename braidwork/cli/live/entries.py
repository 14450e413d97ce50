"""What the views are fed: a trace's records, each with a `gist` of the content that it hashes."""

from braidwork.core.events import Event
from braidwork.core.text import one_line
from braidwork.core.trace import Record, split
from braidwork.orchestrator.runs import Run

TELLING = {"tool_started": "input", "task_changed": "detail", "notice": "text"}
"""For each type of record, the content that is worth a few words."""


def entry_of(event: Event) -> Record:
    facts, content = split(event)
    return facts | {"gist": _gist(content.get(TELLING.get(event.type, "")))}


def stored_entries(run: Run, after: int) -> list[Record]:
    """The same, from the trace that another process is writing."""
    entries = run.events(after)
    for entry in entries:
        key = entry.get(f"{TELLING.get(entry['type'])}_hash")
        entry["gist"] = _gist(run.trace.content(key))
    return entries


def _gist(content: object) -> str:
    if isinstance(content, dict):  # a tool's arguments, of which the first says most
        content = next((value for value in content.values() if isinstance(value, str)), "")
    return one_line(content[:1000], 300) if isinstance(content, str) else ""
