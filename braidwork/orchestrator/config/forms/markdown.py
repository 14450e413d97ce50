"""Chooses the reader for a Markdown plan. A file with no sign of another form is a checklist."""

import re
from collections.abc import Sequence

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.checklist import Item, checklist_plan, task_items
from braidwork.orchestrator.config.forms import headings, kiro, opencode, spec_kit
from braidwork.orchestrator.config.forms.outline import WORK, Outline
from braidwork.orchestrator.config.forms.reading import Reading

GIVE_HEADINGS = "Give each task a heading such as `## Task 1: ...`."
PLANNED = re.compile(r"(?i)\b(?:plan|phase|step|work|order|roadmap|milestone)")


def read_markdown(text: str, source: str) -> Reading:
    outline = Outline(text, source)
    for read in (spec_kit.read, opencode.read, kiro.read, headings.read):
        if reading := read(outline):
            return reading
    return _read_checklist(outline)


def _read_checklist(outline: Outline) -> Reading:
    items = task_items(outline.tree, outline.lines, outline.source)
    owned = {n for item in items for n in item.lines}
    text = [n for n, line in enumerate(outline.lines) if line.strip() and line[0] != "#"]
    rest = [n for n in text if n not in owned]
    if not items:
        cause = "there are no tasks written as checkboxes, a numbered list or numbered headings"
        raise UserError(f"{outline.source}: {cause}.", hint=GIVE_HEADINGS)
    _ensure_is_the_work(outline, items, share=1 - len(rest) / len(text))
    _ensure_is_one_list(outline, items)
    notes = ["Read as a checklist."]
    if len({item.section for item in items}) > 1:
        notes.append("Its headings set no order: items wait only for the needs that they state.")
    if ticked := [str(item.lines.start + 1) for item in items if item.tick in ("x", "X")]:
        notes.append(f"Passed over as done: the items on lines {few(ticked)}.")
    if lines := [str(n + 1) for n in rest]:
        notes.append(f"Passed over, being in no item: the text on lines {few(lines)}.")
    return Reading(checklist_plan(items, outline.tree, outline.lines, outline.source), tuple(notes))


def _ensure_is_one_list(outline: Outline, items: Sequence[Item]) -> None:
    starts = [one for one in items if one.tick is None and not one.title_number]
    if len(lines := [str(one.lines.start + 1) for one in starts if one.list_number == "1"]) > 1:
        cause = f"two tasks have the id '1', as separate numbered lists start on lines {few(lines)}"
        hint = "Number the tasks through the whole file, or give each a `## Task 1: ...` heading."
        raise UserError(f"{outline.source}: {cause}.", hint=hint)


def _ensure_is_the_work(outline: Outline, items: Sequence[Item], share: float) -> None:
    """Refuse a document whose work is in prose. `share` is how much of its text the items are."""
    above = [outline.around(item.lines.start) for item in items]
    if not all(above):
        return
    holding = {one for some in above for one in some}
    others = [one for one in outline.sections if one.level > 1 and one not in holding]
    work_is_elsewhere = share < 0.5 or any(WORK.search(one.title) for one in others)
    only_checks = all(outline.is_among_checks(item.lines.start) for item in items)
    is_marked = any(item.tick is not None for item in items) or any(
        WORK.search(one.title) or PLANNED.search(one.title) for one in holding
    )
    if others and work_is_elsewhere and only_checks:
        why = "which checks the work and does not describe it"
    elif share < 0.1 and not is_marked:
        why = "a small part of the file with no sign of being the work"
    else:
        return
    cause = f"the only list that could be tasks starts under {above[0][-1].title!r}, {why}"
    raise UserError(f"{outline.place(items[0].lines.start)}: {cause}.", hint=GIVE_HEADINGS)
