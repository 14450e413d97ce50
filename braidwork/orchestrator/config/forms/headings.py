"""Reads a plan whose tasks are numbered headings."""

import re

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.checklist import ID
from braidwork.orchestrator.config.forms.outline import Outline, Section
from braidwork.orchestrator.config.forms.reading import Reading, wait_for_earlier

REST = r"(?:\s*[-.):\u2013\u2014]+\s*|\s+|$)(?P<title>.*)"
TASK = re.compile(rf"\W*(?:[xX]\]\s*)?(?:(?i:task)\s+|(?=T\d+\b))(?P<id>{ID}){REST}")
STEP = re.compile(rf"\W*(?i:step)\s+(?P<id>{ID}){REST}")
PHASE = re.compile(rf"\W*(?i:phase)\s+(?P<id>{ID}){REST}")
NUMBER = re.compile(rf"(?P<id>\d+(?:\.\d+)*[a-z]?)(?=[.):]|(?<=\.\d)\s){REST}")
FINAL = re.compile(r"(?P<title>(?P<id>Final) Verification Wave).*")
"""oh-my-opencode's closing reviews, which become one last task."""
WORK = re.compile(r"(?i)\b(?:changes|implementation|steps|tasks)\b")
DONE = re.compile(r"\u2705|^\[[xX]\]|^~~|[(\[](?i:done|completed?)[)\]]|\b(?:DONE|COMPLETED?)\W*$")
OWN_STEP = re.compile(r"(?:- \[.\] )?\*\*Step (?!1\b)\d")
ORDERED = re.compile(r"(\d+)[.)]\s")

Found = dict[Section, re.Match[str]]


def read(outline: Outline) -> Reading | None:
    if not (found := _task_headings(outline)):
        return None
    drafts = []
    limits = [*(section.lines.start for section in found), len(outline.lines)][1:]
    spans = [_span(outline, one, limit) for one, limit in zip(found, limits, strict=True)]
    for (section, match), span in zip(found.items(), spans, strict=True):
        ticks = [outline.boxes[n]["tick"] for n in span if n in outline.boxes]
        done = bool(DONE.search(section.title)) or {tick.lower() for tick in ticks} == {"x"}
        title = match["title"] or section.title
        drafts.append(outline.draft(match["id"], title, span, done=done))
    ids = [draft.id for draft in drafts]
    for draft, span in zip(drafts, spans, strict=True):
        if draft.left_out:
            continue
        if (needs := outline.stated_needs(span, ids)) is None:
            wait_for_earlier(draft, drafts)
        else:
            draft.needs = needs
    form = "tasks under headings, in order unless a task states its needs"
    return outline.reading(form, drafts, spans)


def _span(outline: Outline, section: Section, limit: int) -> range:
    """A task's lines, through its last step. Nested fences may let a quoted heading end it."""
    steps = [n for n in range(section.lines.stop, limit) if OWN_STEP.match(outline.lines[n])]
    if not steps:
        return section.lines
    after = (one.lines.start for one in outline.sections if one.lines.start > steps[-1])
    return range(section.lines.start, next(after, limit))


def _task_headings(outline: Outline) -> Found:
    if found := _matching(outline, TASK):
        _ensure_none_is_missed(outline, found)
        end = max(section.lines.stop for section in found)
        final = _matching(outline, FINAL)
        return found | {one: match for one, match in final.items() if one.lines.start >= end}
    for pattern in (STEP, PHASE, NUMBER):
        found = _matching(outline, pattern)
        # A design document numbers its sections too, so a bare number is not sign enough.
        if pattern is NUMBER:
            found = {one: match for one, match in found.items() if _is_work(outline, one)}
        if len(found) > 1 and not _groups_a_checklist(outline, found):
            _ensure_none_is_missed(outline, found)
            return found
    return {}


def _matching(outline: Outline, pattern: re.Pattern[str]) -> Found:
    """The outermost sections whose headings match."""
    found, end = {}, 0
    for section in outline.sections:
        is_title = section.level == 1 and section.lines.stop == len(outline.lines) and not end
        if section.lines.start >= end and not is_title and (match := pattern.match(section.title)):
            found[section], end = match, section.lines.stop
    return found


def _is_work(outline: Outline, section: Section) -> bool:
    return any(WORK.search(one.title) for one in outline.around(section.lines.start)[:-1])


def _groups_a_checklist(outline: Outline, found: Found) -> bool:
    """Whether the headings only divide up a checklist, or one list that is numbered throughout."""
    if any(n in outline.boxes for section in found for n in section.lines):
        return True
    lists = [
        [item[1] for n in section.lines if (item := ORDERED.match(outline.prose.get(n, "")))]
        for section in found
    ]
    return all(lists) and len({one for some in lists for one in some}) == sum(map(len, lists))


def _ensure_none_is_missed(outline: Outline, found: Found) -> None:
    """Refuse a heading that looks like work, but is not a task and has none inside or around it."""
    for section in outline.sections:
        lines = section.lines
        related = any(lines.start in one.lines or one.lines.start in lines for one in found)
        like_work = re.match(r"(?i)\W*(?:task|step|phase)\s+\w?\d", section.title)
        beside = {one.level for one in found} | {min(one.level for one in found) - 1}
        if like_work and not related and section.level in beside:
            cause = (
                f"{outline.place(lines.start)}: cannot tell whether {section.title!r} is a task."
            )
            raise UserError(cause, hint="Write every task's heading in the same way.")
