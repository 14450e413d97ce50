"""Chooses the reader for a Markdown plan. A file with no sign of another form is a checklist."""

import re

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.checklist import (
    list_items,
    parse_checklist,
    split_numbers,
    tasks_among,
)
from braidwork.orchestrator.config.forms import headings, kiro, opencode, spec_kit
from braidwork.orchestrator.config.forms.outline import Outline
from braidwork.orchestrator.config.forms.reading import Reading

CLOSING = re.compile(
    r"(?i)[\W\d]*(?:(?:final |manual )?verification(?: checklist| steps| plan)?|test plan"
    r"|(?:acceptance|success) criteria|definition of done|done when)\W*$"
)


def read_markdown(text: str, source: str) -> Reading:
    outline = Outline(text, source)
    for read in (spec_kit.read, opencode.read, kiro.read, headings.read):
        if reading := read(outline):
            return reading
    return Reading(parse_checklist(text, source), _account_of_checklist(outline))


def _account_of_checklist(outline: Outline) -> tuple[str, ...]:
    items = tasks_among(
        split_numbers(list(list_items(outline.tree, outline.lines, outline.source)))
    )
    owned = {n for item in items for n in item.lines}
    closing = [one for one in outline.sections if one.level > 1 and CLOSING.match(one.title)]
    unread = [one.title for one in outline.sections if owned.isdisjoint(one.lines)]
    if items and unread and all(any(i.lines.start in s.lines for s in closing) for i in items):
        cause = (
            f"{outline.place(items[0].lines.start)}: the only list of tasks is the one under "
            f"{closing[0].title!r}, which checks the work and does not describe it."
        )
        raise UserError(cause, hint="Give each task a heading such as `## Task 1: ...`.")
    notes = ["Read as a checklist."]
    if ticked := [str(item.lines.start + 1) for item in items if item.tick in ("x", "X")]:
        notes.append(f"Passed over as done: the items on lines {few(ticked)}.")
    rest = (n for n, line in enumerate(outline.lines) if line.strip() and not line.startswith("#"))
    if lines := [str(n + 1) for n in rest if n not in owned]:
        notes.append(f"Passed over, being in no item: the text on lines {few(lines)}.")
    return tuple(notes)
