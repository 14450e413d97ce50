"""Reads the plans that oh-my-opencode keeps in .sisyphus/plans."""

import re

from braidwork.orchestrator.config.checklist import ID
from braidwork.orchestrator.config.forms.outline import Outline
from braidwork.orchestrator.config.forms.reading import Draft, Reading, wait_for_earlier

SIGN = re.compile(r"(?i)#+ final verification wave|\s*\*\*parallelizable\*\*")
HEADINGS = ("must not have", "todos")
"""These are a sign only together, as a plain checklist may have either."""
TASK = re.compile(rf"\**(?:Task\s+)?(?P<id>{ID})[.:)]?\**\s+(?P<title>.*)")
TODOS = re.compile(r"(?i)\W*(?:todos?|tasks)\b")
FINAL = re.compile(r"(?i)final verification")
BLOCKS = re.compile(r"\bBlocks\**:\**([^|(]*)")
NUMBERS = re.compile(r"(?<![\w.])T?(\d{1,9})(?:[-\u2013]T?(\d{1,9}))?\b")


def read(outline: Outline) -> Reading | None:
    headings = [section.title.lower() for section in outline.sections]
    has_both = all(any(name in heading for heading in headings) for name in HEADINGS)
    if not (has_both or any(map(SIGN.match, outline.prose.values()))):
        return None
    drafts: list[Draft] = []
    spans: list[range] = []
    final = set()
    for start, box in outline.boxes.items():
        titles = [section.title for section in outline.around(start)]
        is_final = any(map(FINAL.search, titles))
        if (spans and start in spans[-1]) or not (task := TASK.match(box["title"])):
            continue
        if not (is_final or any(map(TODOS.match, titles)) or re.match(r"\W*\d+\. ", box["title"])):
            continue
        spans.append(outline.item_at(start))
        done = outline.is_done(start)
        drafts.append(outline.draft(task["id"], task["title"], spans[-1], done=done))
        if is_final:
            final.add(task["id"])
    ids = [draft.id for draft in drafts]
    work = [id for id in ids if id not in final]
    if not work:
        return None
    outline.ensure_all_have_ids(spans, "12")
    for draft, span in zip(drafts, spans, strict=True):
        if draft.left_out:
            continue
        needs = outline.stated_needs(span, ids) if draft.id not in final else work
        if needs is None:
            wait_for_earlier(draft, drafts)
        draft.needs += needs or ()
        # A plan may state an order from either end.
        named = NUMBERS.findall(" ".join(BLOCKS.findall(draft.text)))
        blocked = [range(int(first), int(last or first) + 1) for first, last in named]
        for later in drafts[ids.index(draft.id) + 1 :]:
            number = later.id.removeprefix("T")
            if number.isdecimal() and any(int(number) in some for some in blocked):
                later.needs.append(draft.id)
    form = "an oh-my-opencode plan, in order unless a task states its needs"
    return outline.reading(form, drafts, spans)
