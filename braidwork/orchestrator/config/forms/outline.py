"""A Markdown plan's sections, and the parts that every form of plan has."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.checklist import ITEM, LABEL, indent_of, needs_in, plain
from braidwork.orchestrator.config.checklist import references as references_in
from braidwork.orchestrator.config.forms.fences import nest_fences
from braidwork.orchestrator.config.forms.reading import Draft, Reading, assemble

BOX = re.compile(
    r"\s*(?:[-*+]|\d+[.)])\s+\[(?P<tick>[^P]?)\ufe0f?\](?P<optional>\\?\*(?!\*))?\s+(?P<title>.*)"
)
CRITERIA = re.compile(
    r"(?i)[-#*_\s]*(?:(?:acceptance|success|exit) criteria|acceptance|done when|definition of done)"
    r"[*_\s]*(?:\([^)]*\))?[*_\s]*(?::(?P<value>.*)|$)"
)
CHECKS = re.compile(
    r"(?i)[\W\d]*(?:(?:final|manual|automated) )?"
    r"(?:(?:verification|validation|testing)(?: checklist| steps| plan| wave)?|test plan"
    r"|quality gates?|(?:acceptance|success|exit) criteria|definition of done|done when)\W*$"
)
"""A heading or label whose list checks the work."""
WORK = re.compile(r"(?i)\b(?:changes|implementation|steps|tasks|to-?dos?)\b")
NEXT_LABEL = re.compile(r"\s*(?:#|---|\*\*[^*]+(?::\*\*|\*\*.*:))")
SUB_LABEL = re.compile(r"(?i)\s*\*\*[^*]*\b(?:TDD|QA|tests?|verification)\b")
LIKE_AN_ID = re.compile(r"\W*(?:T\w?\d|TXXX|\d+-\d+\.)")
ASIDE = re.compile(r"(?i)\(depends on (?P<value>(?:tasks? )?#?T?\d[^)]*)\)")


@dataclass(frozen=True)
class Section:
    title: str
    level: int
    lines: range
    """From its heading to the next heading of the same or a higher level."""


class Outline:
    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self.lines = text.replace("\xa0", " ").split("\n")
        self.tree = SyntaxTreeNode(MarkdownIt().parse("\n".join(nest_fences(self.lines))))
        verbatim = (node for node in self.tree.walk() if node.type in ("fence", "html_block"))
        self.code = {
            n
            for node in verbatim
            if node.type == "fence" or node.content.lstrip().startswith("<!--")
            for n in range(*node.map or (0, 0))
        }
        fences = (node for node in self.tree.walk() if node.type == "fence")
        self._fences = {node.map[0]: node.content for node in fences if node.map}
        self.prose = {n: line for n, line in enumerate(self.lines) if n not in self.code}
        self.boxes = {n: box for n, line in self.prose.items() if (box := BOX.match(line))}
        self.sections: list[Section] = []
        ends = [len(self.lines)] * 7
        for node in reversed(self.tree.children):
            # Front matter, and text right above a rule, would count as underlined headings.
            if node.type == "heading" and node.map and node.markup != "-":
                level, start = int(node.tag[1]), node.map[0]
                title = plain(node.children[0].content)
                self.sections.append(Section(title, level, range(start, ends[level])))
                ends[level:] = [start] * (7 - level)
        self.sections.reverse()

    def place(self, line: int) -> str:
        return f"{self.source}, line {line + 1}"

    def around(self, line: int) -> list[Section]:
        """The sections that hold a line, outermost first, without the file's title."""
        return [one for one in self.sections if line in one.lines and one.level > 1]

    def is_among_checks(self, line: int) -> bool:
        return any(CHECKS.match(one.title) for one in self.around(line))

    def item_at(self, start: int) -> range:
        """The lines of a list item: all that are indented under it, or that continue its text."""
        depth, end = indent_of(self.lines[start]), start + 1
        while end < len(self.lines):
            line = self.lines[end]
            continues = self.lines[end - 1].strip() and not re.match(r"#|---", line)
            inside = indent_of(line) > depth or (continues and end not in self.boxes)
            if line.strip() and not inside and end not in self.code:
                break
            end += 1
        return range(start, end)

    def is_done(self, box: int, *, unfinished: str = "") -> bool:
        """Read the checkbox on a line. `unfinished` has a form's own marks for work to do."""
        if (tick := self.boxes[box]["tick"]) not in f" xX{unfinished}":
            cause = f"{self.place(box)}: cannot tell whether [{tick}] means done."
            raise UserError(cause, hint="Write [ ] or [x].")
        return tick in ("x", "X")

    def ensure_all_have_ids(self, spans: Sequence[range], example: str) -> None:
        """Refuse an open checkbox that stands among the tasks, or starts as their ids do."""
        owned = {n for span in spans for n in span}
        with_tasks = {tuple(self.around(span.start)) for span in spans}
        for n, box in self.boxes.items():
            if n in owned or box["tick"] in ("x", "X"):
                continue
            if tuple(self.around(n)) in with_tasks or LIKE_AN_ID.match(box["title"]):
                cause = f"{self.place(n)}: cannot tell whether this item is a task."
                hint = f"Give it one id, such as {example}, or indent it under its task."
                raise UserError(cause, hint=hint)

    def draft(self, id: str, title: str, span: range, *, done: bool) -> Draft:
        body = textwrap.dedent("\n".join(self.lines[span.start + 1 : span.stop])).strip("\n")
        text = f"{title}\n\n{body}".rstrip().removesuffix("\n---").rstrip()
        if above := [one.title for one in self.around(span.start) if one.lines.start != span.start]:
            text += f"\n\nIn the plan, this is task {id}, under: {' > '.join(above)}"
        return Draft(id, plain(title), text, "done" if done else None, [], self._criteria(span))

    def stated_needs(self, span: range, ids: Sequence[str]) -> list[str] | None:
        """The needs that a task's own text gives, or None if it does not speak of any."""
        prose = {n: self.prose[n] for n in span if n in self.prose}
        asides = [(n, one["value"]) for n, line in prose.items() for one in ASIDE.finditer(line)]
        if not asides and not any(map(LABEL.search, prose.values())):
            return None
        needs = list(needs_in(span, self.lines, self.code, ids, self.source))
        return needs + [
            id for n, value in asides for id in references_in(value, ids, self.place(n))
        ]

    def reading(self, form: str, drafts: Sequence[Draft], spans: Iterable[range]) -> Reading:
        """Make the plan. All text outside the tasks' `spans` is given to every task."""
        owned = {n for span in spans for n in span}
        rest = "\n".join(line for n, line in enumerate(self.lines) if n not in owned).strip()
        goal = next((one.title for one in self.sections if one.level == 1), None)
        shared = "" if plain(rest.lstrip("#")) == goal else re.sub(r"\n{3,}", "\n\n", rest)
        reading = assemble(form, drafts, self.source, goal, shared)
        notes = list(reading.notes)
        if shared:
            notes.append(
                f"Each task is also given the {len(shared):,} characters outside the tasks."
            )
        if boxes := [str(n + 1) for n in self.boxes if n not in owned]:
            notes.append(f"The checkboxes on these lines are not tasks: {few(boxes)}.")
        return replace(reading, notes=tuple(notes))

    def _criteria(self, span: range) -> list[str]:
        """The conditions under each label such as "Acceptance criteria"."""
        found: list[str] = []
        for start in span[1:]:
            if label := CRITERIA.match(self.prose.get(start, "")):
                found += [plain(label["value"] or ""), *self._entries_under(start, span.stop)]
        return list(filter(None, found))

    def _entries_under(self, start: int, stop: int) -> list[str]:
        """A label's list entries, with their nested lines. With no list, its fenced blocks."""
        least = indent_of(self.lines[start]) + bool(ITEM.match(self.lines[start]))
        entries: list[str] = []
        depth = None
        for n in range(start + 1, stop):
            line = self.prose.get(n, "")
            if not line.strip() or (SUB_LABEL.match(line) and not entries):
                continue
            entry = ITEM.match(line)
            ends = indent_of(line) < least or NEXT_LABEL.match(line) or LABEL.search(line)
            if not ends and depth is not None and indent_of(line) > depth:
                entries[-1] += f" {line.strip()}"
            elif not ends and entry and not re.match(r"(?i)\**step \d", entry["title"]):
                entries.append(entry["title"].strip())
                depth = indent_of(line)
            elif ends or entry or entries:
                stop = n
                break
        return entries or [text for n, text in self._fences.items() if start < n < stop]
