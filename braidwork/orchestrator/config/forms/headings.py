"""Reads a plan whose tasks are numbered headings."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.checklist import ID
from braidwork.orchestrator.config.forms.outline import CHECKS, CRITERIA, WORK, Outline, Section
from braidwork.orchestrator.config.forms.reading import Reading, wait_for_earlier

REST = r"(?:\s*[-.):\u2013\u2014]+\s*|\s+|$)(?P<title>.*)"
TASK = re.compile(rf"\W*(?:[xX]\]\s*)?(?:(?i:task)\s+|(?=T\d+\b))(?P<id>{ID}[A-Z]?){REST}")
STEP = re.compile(rf"\W*(?i:step)\s+(?P<id>{ID}){REST}")
PHASE = re.compile(rf"\W*(?i:phase|wave|stage|milestone|session|sprint|story)\s+(?P<id>{ID}){REST}")
NUMBER = re.compile(
    rf"(?:(?:- )?\[[ xX]\] )?(?P<id>\d+(?:\.\d+)*[a-z]?)(?=[.):]|(?<=\.\d)\s){REST}"
)
FINAL = re.compile(r"(?P<title>(?P<id>Final) Verification Wave).*")
"""oh-my-opencode's closing reviews, which become one last task."""
LIKE_WORK = re.compile(r"(?i)\W*(?:task|step|phase)\s+\w?\d")
ABOUT = re.compile(r"(?i)\W*\w+ \w?[\d.]+(?: \w+)? (?:acceptance|checklist|criteria|ideas|notes)$")
SKIPS = "skipped|deferred|cancell?ed|dropped"
DONE = re.compile(r"\u2705|\[[xX]\] |^~~|[(\[](?i:done|completed?)[)\]]|\b(?:DONE|COMPLETED?)\W*$")
SKIPPED = re.compile(rf"\u23ed|[(\[](?i:{SKIPS})[)\]]|\b(?:{SKIPS.upper()})\b")
STATUS_DONE = re.compile(r"(?i)[-*\s]*status[*\s]*:\W*(?:done|completed?)\b")
OWN_STEP = re.compile(r"(?:- \[.\] )?\*\*Step (?!1\b)\d")
ORDERED = re.compile(r"(\d+)[.)]\s")

Found = dict[Section, re.Match[str]]


def read(outline: Outline) -> Reading | None:
    if not (found := _task_headings(outline)):
        return None
    _ensure_ids_differ(outline, found)
    drafts = []
    limits = [*(section.lines.start for section in found), len(outline.lines)][1:]
    spans = [_span(outline, one, limit) for one, limit in zip(found, limits, strict=True)]
    for (section, match), span in zip(found.items(), spans, strict=True):
        done = _is_done(outline, section, span)
        title = match["title"] or section.title
        drafts.append(outline.draft(match["id"], title, span, done=done))
        if SKIPPED.search(section.title):
            drafts[-1].left_out = "skipped"
    ids = [draft.id for draft in drafts]
    for draft, span in zip(drafts, spans, strict=True):
        if draft.left_out:
            continue
        if (needs := outline.stated_needs(span, ids)) is None:
            wait_for_earlier(draft, drafts)
        else:
            draft.needs = needs
    form = "tasks under headings, in order unless a task states its needs"
    reading = outline.reading(form, drafts, spans)
    others = [
        repr(one.title)
        for one in outline.sections
        if one.lines.start > spans[0].start and one.level > 1 and _is_apart(one, spans)
    ]
    note = f"These headings among or after the tasks are not tasks: {few(others)}."
    return replace(reading, notes=(*reading.notes, note)) if others else reading


def _is_done(outline: Outline, section: Section, span: range) -> bool:
    ticks = {outline.boxes[n]["tick"].lower() for n in span if n in outline.boxes}
    first = next((line for n in span[1:] if (line := outline.lines[n].strip())), "")
    return bool(DONE.search(section.title) or STATUS_DONE.match(first)) or ticks == {"x"}


def _is_apart(section: Section, spans: Iterable[range]) -> bool:
    """Whether a section is no task, and has none inside or around it."""
    return not any(section.lines.start in span or span.start in section.lines for span in spans)


def _span(outline: Outline, section: Section, limit: int) -> range:
    """A task's lines, through its last step. Nested fences may let a quoted heading end it."""
    steps = [n for n in range(section.lines.stop, limit) if OWN_STEP.match(outline.lines[n])]
    if not steps:
        return section.lines
    after = (one.lines.start for one in outline.sections if one.lines.start > steps[-1])
    return range(section.lines.start, next(after, limit))


def _task_headings(outline: Outline) -> Found:
    found = _matching(outline, TASK)
    if len(found) > 1 or (found and not _are_notes_to_a_list(outline, found)):
        _ensure_none_is_missed(outline, found)
        end = max(section.lines.stop for section in found)
        final = _matching(outline, FINAL)
        return found | {one: match for one, match in final.items() if one.lines.start >= end}
    # A design document numbers its sections too, so a bare number is not sign enough.
    numbered = {one: it for one, it in _matching(outline, NUMBER).items() if _is_work(outline, one)}
    if numbered and _has_checklist_before(outline, next(iter(numbered))):
        numbered = {}
    for found in (_matching(outline, STEP), _matching(outline, PHASE), numbered):
        if len(found) > 1:
            if _groups_a_checklist(outline, found) or _are_notes_to_a_list(outline, found):
                break
            _ensure_none_is_missed(outline, found, rivals=numbered)
            return found
    return {}


def _matching(outline: Outline, pattern: re.Pattern[str]) -> Found:
    """The outermost sections whose headings match, but not again where the work is checked."""
    found: Found = {}
    end = 0
    for section in outline.sections:
        is_title = section.level == 1 and section.lines.stop == len(outline.lines) and not end
        match = pattern.match(section.title)
        if not match or section.lines.start < end or is_title or ABOUT.match(section.title):
            continue
        is_check = outline.is_among_checks(section.lines.start)
        if not (is_check and any(match["id"] == one["id"] for one in found.values())):
            found[section], end = match, section.lines.stop
    return found


def _is_work(outline: Outline, section: Section) -> bool:
    *above, _ = outline.around(section.lines.start) or [section]
    return any(WORK.search(one.title) and not CHECKS.match(one.title) for one in above)


def _has_checklist_before(outline: Outline, section: Section) -> bool:
    """Whether checkboxes come first, right under the title or in a section such as "Tasks"."""
    return any(
        n < section.lines.start
        and not outline.is_among_checks(n)
        and not set(above := outline.around(n)) & set(outline.around(section.lines.start))
        and (not above or WORK.search(above[0].title))
        for n in outline.boxes
    )


def _groups_a_checklist(outline: Outline, found: Found) -> bool:
    """Whether the headings only divide up a checklist, or one list that is numbered throughout."""
    if any(_has_boxes_to_do(outline, section) for section in found):
        return True
    lists = [
        [item[1] for n in section.lines if (item := ORDERED.match(outline.prose.get(n, "")))]
        for section in found
    ]
    numbers = [number for some in lists for number in some]
    return sum(map(bool, lists)) > 1 and len(set(numbers)) == len(numbers)


def _has_boxes_to_do(outline: Outline, section: Section) -> bool:
    """Whether a section has checkboxes before any that are labelled as its checks."""
    for n in section.lines[1:]:
        line = outline.prose.get(n, "")
        if n in outline.boxes:
            return True
        if CRITERIA.match(line) or CHECKS.match(line):
            break
    return False


def _are_notes_to_a_list(outline: Outline, found: Found) -> bool:
    """Whether a list outside the headings outweighs them, and is much of the file."""
    listed: set[int] = set()
    for n, line in outline.prose.items():
        is_box = n in outline.boxes and not line[0].isspace()
        if not (is_box or ORDERED.match(line)) or any(n in one.lines for one in found):
            continue
        if not outline.is_among_checks(n):
            listed.update(outline.item_at(n))
    under_headings = sum(_count_text(outline, one.lines) for one in found)
    whole = _count_text(outline, range(len(outline.lines)))
    return _count_text(outline, listed) >= max(under_headings, whole / 3, 1)


def _count_text(outline: Outline, lines: Iterable[int]) -> int:
    return sum(outline.lines[n].strip()[:1] not in ("", "#") for n in lines)


def _ensure_ids_differ(outline: Outline, found: Found) -> None:
    first: dict[str, Section] = {}
    for section, match in found.items():
        if (other := first.setdefault(match["id"], section)) != section:
            both = f"{other.title!r} and {section.title!r}"
            cause = f"two tasks have the id {match['id']!r}, if both {both} are tasks"
            hint = "Renumber one, or reword the heading that is not a task."
            raise UserError(f"{outline.place(section.lines.start)}: {cause}.", hint=hint)


def _ensure_none_is_missed(outline: Outline, found: Found, rivals: Container[Section] = ()) -> None:
    """Refuse a heading that looks like work, but is not a task and has none inside or around it."""
    beside = {one.level for one in found} | {min(one.level for one in found) - 1}
    spans = [one.lines for one in found]
    for one in outline.sections:
        if ABOUT.match(one.title) or outline.is_among_checks(one.lines.start):
            continue
        like_work = one in rivals or (LIKE_WORK.match(one.title) and one.level in beside)
        if like_work and _is_apart(one, spans):
            place = outline.place(one.lines.start)
            cause = f"{place}: cannot tell whether {one.title!r} is a task."
            raise UserError(cause, hint="Write every task's heading in the same way.")
