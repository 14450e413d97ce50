"""Reads spec-kit's tasks.md."""

import re

from braidwork.core.errors import UserError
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
    if not found or not (phases or any(TAGS.match(task["title"]) for task in found.values())):
        return None
    ids = [task["id"] for task in found.values()]
    drafts: list[Draft] = []
    spans: list[range] = []
    # The tasks run in stages. A stage is one task, or neighbours under one heading that have [P].
    previous: list[str] = []
    stage: list[str] = []
    open_under = None
    for (start, task), following in zip(found.items(), [*list(found)[1:], None], strict=True):
        if (tick := outline.boxes[start]["tick"]) not in ("", " ", "x", "X"):
            cause = f"{outline.place(start)}: cannot tell whether [{tick}] means done."
            raise UserError(cause, hint="Write [ ] or [x].")
        stop = outline.item_at(start).stop
        spans.append(range(start, min(stop, following or stop)))
        draft = outline.draft(task["id"], task["title"], spans[-1], done=tick in ("x", "X"))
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
    _ensure_all_have_ids(outline, spans)
    form = "spec-kit tasks, in order, with neighbours that have [P] side by side"
    return outline.reading(form, drafts, spans)


def _named(clause: str, ids: list[str]) -> list[str]:
    named: list[str] = []
    for first, last in RANGE.findall(clause):
        between = ids[ids.index(first) : ids.index(last) + 1] if {first, last} <= {*ids} else []
        named += between or filter(None, (first, last))
    return named


def _ensure_all_have_ids(outline: Outline, spans: list[range]) -> None:
    owned = {n for span in spans for n in span}
    with_tasks = {tuple(outline.around(span.start)) for span in spans}
    for n, box in outline.boxes.items():
        among_tasks = tuple(outline.around(n)) in with_tasks or re.match(
            r"\W*T(?:\w?\d|XXX)", box["title"]
        )
        if n not in owned and among_tasks and box["tick"] not in ("x", "X"):
            cause = f"{outline.place(n)}: cannot tell whether this item is a task."
            raise UserError(cause, hint="Give it an id such as T012, or indent it under its task.")
