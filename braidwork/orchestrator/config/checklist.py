"""Parses a Markdown checklist or numbered list as a plan."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Any

from markdown_it.tree import SyntaxTreeNode

from braidwork.core.errors import UserError

ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[(?P<tick>[ xX]?)\](?:\s+|$))?(?P<title>.*)")
ID = r"[A-Z]?\d+(?:\.\d+)*[a-z]?"
NUMBERED = re.compile(
    rf"[*_]*(?:(?i:task|step)\s+(?P<named>{ID})\b[.):]?|(?P<bare>{ID})[.):]|(?P<plain>[A-Z]\d+|\d+\.\d+))"
    r"[*_]*(?:\s+[-\u2013\u2014])?\s+"
)
UNKNOWN_CHECKBOX = re.compile(r"\[[^\w\s\]]\]\s")
# Without a colon, a dependency label counts only if it starts its line and names a task.
LABEL = re.compile(
    r"(?i)(?:(?<![a-z])(?:blocked[ _-]?by|depends[ _-]?on)[*_\s]*:"
    r"|^[-*_\s]*(?:blocked by|depends on)[*_\s]+(?=(?:tasks? |#)?T?\d+\b))(?P<value>[^|]*)"
)
NEED = re.compile(
    rf"(?:(?i:tasks?|steps?|items?)\s*)?#?(?P<first>{ID})"
    rf"(?:\s*(?:-|\u2013|to)\s*(?i:task\s*)?#?(?P<last>{ID}))?(?!\w)"
)
NO_NEEDS = re.compile(r"(?i)(none|nothing|n/a|no)\b(?!\.?\s*\d)|[-\u2013\u2014]*$")
BETWEEN_NEEDS = re.compile(r"[,;&+/]|\band\b|(?<=\d)\s+(?=#?T?\d|(?i:task)\s*\d)")
ODD_JOIN = re.compile(r"(?i)\s*(?:or|then|plus|through|thru|\.\.+|-+>|\u2192)\s*(?:task\s*)?#?T?\d")
REASON = re.compile(r"\s[-\u2013\u2014]+\s+(?!\d)([^:)]*)|(?<!\bNo)\.\s|\)")
ANOTHER_NEED = re.compile(rf"(?:[,;&]|\band)\s*(?i:tasks?\s*)?#?{ID}\s*(?:$|[-\u2013\u2014,;:])")


@dataclass(frozen=True)
class Item:
    lines: range
    section: int
    """How many headings come before it."""
    list_number: str | None
    """Its number in a Markdown numbered list."""
    tick: str | None
    title: str
    title_number: str | None = None
    """A number at the start of its title."""


def task_items(tree: SyntaxTreeNode, lines: Sequence[str], source: str) -> list[Item]:
    return _tasks_among(_split_numbers(list(_list_items(tree, lines, source))))


def checklist_plan(
    items: Sequence[Item], tree: SyntaxTreeNode, lines: Sequence[str], source: str
) -> dict[str, Any]:
    """Turn a checklist's items into the structure that a TOML plan has."""
    code = {n for node in tree.walk() if node.type == "fence" for n in range(*node.map or (0, 0))}
    ids = [item.title_number or item.list_number or str(n) for n, item in enumerate(items, 1)]
    _ensure_no_stray_needs(items, lines, code, source)

    ticked = {id for id, item in zip(ids, items, strict=True) if item.tick in ("x", "X")}
    if items and all(item.tick in ("x", "X") for item in items):
        raise UserError(f"{source}: every item is ticked.", hint="Untick those to be done.")
    tasks = []
    for id, item in zip(ids, items, strict=True):
        if item.tick not in ("x", "X"):
            body = textwrap.dedent("\n".join(lines[item.lines.start + 1 : item.lines.stop]))
            needs = dict.fromkeys(needs_in(item.lines, lines, code, ids, source))
            if unclear := [need for need in needs if need in ticked and ids.count(need) > 1]:
                cause = f"{source}: task {id!r} needs {unclear[0]!r}, and two items have that id."
                raise UserError(cause, hint="Number the items through the whole file.")
            tasks.append(
                {
                    "id": id,
                    "title": plain(item.title),
                    "needs": [need for need in needs if need not in ticked],
                    "prompt": f"{item.title}\n\n{body.strip(chr(10))}".rstrip(),
                }
            )
    headings = (node for node in tree.children if node.type == "heading" and node.tag == "h1")
    return {"goal": next((node.children[0].content for node in headings), None), "tasks": tasks}


def _list_items(tree: SyntaxTreeNode, lines: Sequence[str], source: str) -> Iterator[Item]:
    """Yield the top-level list items. Each includes all lines indented under it by any amount."""
    section = end = 0
    for block in tree.children:
        if block.type == "heading" and block.map and block.map[0] >= end:
            section += 1
        markers = [item.info for item in block.children if item.type == "list_item"]
        if not markers:
            continue
        for position, item in enumerate(block.children):
            assert item.map
            start = item.map[0]
            if start < end or not (parts := ITEM.match(lines[start])):
                continue
            end, depth = item.map[1], indent_of(lines[start])
            while end < len(lines) and (not lines[end].strip() or indent_of(lines[end]) > depth):
                end += 1
            # Markdown allows every item to be written "1.", and then numbers them in order.
            auto_numbered = item.info and len(set(markers)) == 1
            list_number = str(int(item.info) + position) if auto_numbered else item.info or None
            title = parts["title"].strip()
            if parts["tick"] is None and UNKNOWN_CHECKBOX.match(title):
                cause = f"{source}, line {start + 1}: cannot tell whether {title[:3]} means done."
                raise UserError(cause, hint="Write [ ] or [x].")
            yield Item(range(start, end), section, list_number, parts["tick"], title)


def _split_numbers(items: Sequence[Item]) -> list[Item]:
    """Split ids off titles. T1 or 1.2 counts only beside others like it: S3 may be a word."""
    numbers = [NUMBERED.match(item.title) for item in items]
    ids = {_id_in(number) for number in numbers if number}
    shapes = Counter(map(_shape, ids))

    def split(item: Item, number: re.Match[str] | None) -> Item:
        if not number or (number["plain"] and shapes[_shape(number["plain"])] == 1):
            return item
        title = item.title[number.end() :]
        title = title.replace("**", "") if title.count("**") % 2 else title
        return replace(item, title=title, title_number=_id_in(number))

    return list(map(split, items, numbers))


def _id_in(number: re.Match[str]) -> str:
    return number["named"] or number["bare"] or number["plain"]


def _shape(id: str) -> str:
    return re.sub(r"\d+", "0", id)


def _tasks_among(items: Sequence[Item]) -> list[Item]:
    """Pick out the tasks, as a file often has other lists too. The most marked-up items win."""
    boxes = [item for item in items if item.tick is not None]
    numbered = {item.section for item in boxes if item.title_number or item.list_number}
    if numbered:
        return [
            item
            for item in items
            if item.section in numbered and (item.list_number or item.tick is not None)
        ]
    return boxes or [item for item in items if item.list_number]


def needs_in(
    span: range, lines: Sequence[str], code: Collection[int], ids: Sequence[str], source: str
) -> Iterator[str]:
    for number in span:
        if number in code:
            continue
        for label in LABEL.finditer(lines[number]):
            for value in _values(label, lines[number + 1 : span.stop]):
                yield from references(value, ids, f"{source}, line {number + 1}")


def _values(label: re.Match[str], below: Sequence[str]) -> list[str]:
    """Return a label's values: on its line, wrapped onto the next, or listed under it."""
    value, rest = plain(label["value"]), list(dropwhile(lambda line: not line.strip(), below))
    if label.end() < len(label.string):  # a | ends the value
        return [value]
    if not value and rest and ITEM.match(rest[0]):
        entries = (ITEM.match(line) if _is_under(line, label.string) else None for line in rest)
        return [plain(entry["title"]) for entry in takewhile(bool, entries) if entry]
    for line in below:
        if not (re.search(r"(^|[,&]|\band)$", value) and NEED.match(plain(line))):
            break
        value = f"{value} {plain(line)}".strip()
    return [value]


def references(value: str, ids: Sequence[str], place: str) -> Iterator[str]:
    # Text in brackets, or after a dash or a full stop, explains a dependency and is ignored.
    value, *reason = REASON.split(re.sub(r"\([^)]*\)|[\[\]]", "", value), maxsplit=1)
    if NO_NEEDS.match(value.strip()):
        return
    hint = "List the tasks' numbers, as in `Blocked by: 1, 2`, or write None."
    if reason and ANOTHER_NEED.search(reason[0] or ""):  # as in "1 - schema, 2 - API"
        raise UserError(f"{place}: cannot tell the needs from their reasons.", hint=hint)
    for piece in filter(None, map(str.strip, BETWEEN_NEEDS.split(value))):
        if not (need := NEED.match(piece)) or ODD_JOIN.match(piece, need.end()):
            raise UserError(f"{place}: cannot tell which task {piece!r} means.", hint=hint)
        first, last = (_to_id(name, ids) for name in (need["first"], need["last"] or need["first"]))
        if first in ids and last in ids[ids.index(first) :]:
            yield from ids[ids.index(first) : ids.index(last) + 1]
        else:
            yield from (first, last)


def _to_id(name: str, ids: Collection[str]) -> str:
    """Match a reference to an id, treating "3" and "T3" as the same."""
    return next((id for id in (name, name.removeprefix("T"), f"T{name}") if id in ids), name)


def _ensure_no_stray_needs(
    tasks: Sequence[Item], lines: Sequence[str], code: Collection[int], source: str
) -> None:
    """Reject an unindented dependency: it would be ignored, and tasks would run out of order."""
    owned = {number for task in tasks for number in task.lines}
    for task in tasks:
        for number in range(task.lines.stop, len(lines)):
            if number in owned or lines[number].startswith("#"):
                break
            if number not in code and LABEL.search(lines[number]):
                cause = f"{source}, line {number + 1}: these needs belong to no task."
                raise UserError(cause, hint="Indent the line under its item.")


def _is_under(line: str, label: str) -> bool:
    return indent_of(line) >= indent_of(label) + bool(ITEM.match(label))


def indent_of(line: str) -> int:
    return len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())


def plain(text: str) -> str:
    return re.sub(r"\*\*|`|^[*_\s]+|[*_\s]+$", "", text)
