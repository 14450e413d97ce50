"""Reads Kiro's tasks.md."""

import re

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.forms.outline import Outline
from braidwork.orchestrator.config.forms.reading import Draft, Reading, wait_for_earlier

TASK = re.compile(r"\**(?P<id>\d+[a-z]?(?:\.\d+[a-z]?)*)\.?\**\s+(?P<title>.*)")
REQUIREMENTS = re.compile(r"(?m)^[-*\s]*_Requirements?:")


def read(outline: Outline) -> Reading | None:
    found = {n: task for n, box in outline.boxes.items() if (task := TASK.match(box["title"]))}
    marked = any(outline.boxes[n]["optional"] for n in found)
    if not found or not (marked or any(map(REQUIREMENTS.match, outline.prose.values()))):
        return None
    entries: list[Draft] = []
    spans: list[range] = []
    for (start, task), following in zip(found.items(), [*list(found)[1:], None], strict=True):
        box, stop = outline.boxes[start], outline.item_at(start).stop
        done = outline.is_done(start, unfinished="-~")  # Kiro's marks for started and queued
        spans.append(range(start, min(stop, following or stop)))
        entry = outline.draft(task["id"], task["title"], spans[-1], done=done)
        if box["optional"] and not entry.left_out:
            entry.left_out = "optional"
        entries.append(entry)
    outline.ensure_all_have_ids(spans, "2.1")
    drafts = _without_groups(entries, outline.source)
    ids = [entry.id for entry in entries]
    for entry, span in zip(entries, spans, strict=True):
        if not entry.left_out and entry in drafts:
            wait_for_earlier(entry, drafts)
            # The order meets any need on an earlier task. One on a later task shows as a cycle.
            later = ids[ids.index(entry.id) + 1 :]
            entry.needs += [id for id in outline.stated_needs(span, ids) or () if id in later]
    return outline.reading("Kiro tasks, in order", drafts, spans)


def _without_groups(entries: list[Draft], source: str) -> list[Draft]:
    """Drop each parent that only groups its children, and give them its text."""
    drafts = []
    for entry in entries:
        children = [one for one in entries if one.id.startswith(f"{entry.id}.")]
        for child in children:
            if entry.left_out == "done" and not child.left_out:
                cause = f"{source}: task {entry.id} is ticked, but its part {child.id} is not."
                raise UserError(cause, hint="Tick both, or neither.")
            child.left_out = child.left_out or entry.left_out
        has_own_work = REQUIREMENTS.search(entry.text.partition("\n\nThis is part of")[0])
        if has_own_work or all(child.left_out == "optional" for child in children):
            drafts.append(entry)
            continue
        for child in children:
            child.text += f"\n\nThis is part of task {entry.id}: {entry.text}"
    return drafts
