"""Reads spec-kit's tasks.md."""

import re

from braidwork.orchestrator.config.checklist import LABEL
from braidwork.orchestrator.config.forms.outline import Outline
from braidwork.orchestrator.config.forms.reading import Draft, Reading

ID = r"T\d{3,}(?:[a-zA-Z]|\.\d+)?"
TASK = re.compile(rf"[*\[]*(?P<id>{ID})\b[*\]:.]*\s+(?P<title>.*)")
TAGS = re.compile(r"^(?:\[(?:P|US\d+)\]\s*)+")
NEEDS = re.compile(r"(?i)\b(?:depends on|blocked by)\b([^)]*)")
RANGE = re.compile(rf"({ID})(?:\s*(?:-|\u2013|to|through)\s*({ID}))?")


def read(outline: Outline) -> Reading | None:
    found = {n: task for n, box in outline.boxes.items() if (task := TASK.match(box["title"]))}
    phases = any(re.match(r"\W*Phase\s+\d", section.title) for section in outline.sections)
    # A checklist may have such ids and phases too, and it gives its needs on lines of their own.
    labelled = any(LABEL.match(line.lstrip(" \t-*_")) for line in outline.prose.values())
    tagged = any(TAGS.match(task["title"]) for task in found.values())
    if not found or not (tagged or (phases and not labelled)):
        return None
    ids = [task["id"] for task in found.values()]
    drafts: list[Draft] = []
    spans: list[range] = []
    # The tasks run in stages. A stage is one task, or neighbours under one heading that have [P].
    previous: list[str] = []
    stage: list[str] = []
    open_under = None
    for (start, task), following in zip(found.items(), [*list(found)[1:], None], strict=True):
        stop = outline.item_at(start).stop
        spans.append(range(start, min(stop, following or stop)))
        draft = outline.draft(task["id"], task["title"], spans[-1], done=outline.is_done(start))
        draft.title = TAGS.sub("", draft.title)
        drafts.append(draft)
        if draft.left_out:
            continue
        clauses = NEEDS.findall("\n".join(outline.prose.get(n, "") for n in spans[-1]))
        stated = [_named(clause.partition("\n")[0], ids) for clause in clauses]
        # A need that is given in words is met by waiting for everything before.
        parallel = "[P]" in task["title"] and all(stated)
        under = outline.around(start)
        if not parallel or under != open_under:
            previous, stage = stage, []
        open_under = under if parallel else None
        stage.append(draft.id)
        draft.needs = [*previous, *(id for some in stated for id in some if id != draft.id)]
    outline.ensure_all_have_ids(spans, "T012")
    form = "spec-kit tasks, in order, with neighbours that have [P] side by side"
    return outline.reading(form, drafts, spans)


def _named(clause: str, ids: list[str]) -> list[str]:
    named: list[str] = []
    for first, last in RANGE.findall(clause):
        between = ids[ids.index(first) : ids.index(last) + 1] if {first, last} <= {*ids} else []
        named += between or filter(None, (first, last))
    return named
