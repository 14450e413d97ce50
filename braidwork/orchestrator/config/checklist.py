"""A Markdown checklist or numbered list, as a plan."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from braidwork.core.errors import UserError

ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[(?P<tick>[ xX]?)\](?:\s+|$))?(?P<title>.*)")
ID = r"[A-Z]?\d+(?:\.\d+)*[a-z]?"
NUMBERED = re.compile(
    rf"[*_]*(?:(?i:task|step)\s+(?P<named>{ID})\b[.):]?|(?P<bare>{ID})[.):]|(?P<plain>[A-Z]\d+|\d+\.\d+))"
    r"[*_]*(?:\s+[-\u2013\u2014])?\s+"
)
ODD_BOX = re.compile(r"\[[^\w\s\]]\]\s")
# Without its colon, a label must start its line and name a task. Otherwise it is prose.
LABEL = re.compile(
    r"(?i)(?:(?<![a-z])(?:blocked[ _-]?by|depends[ _-]?on)[*_\s]*:"
    r"|^[-*_\s]*(?:blocked by|depends on)[*_\s]+(?=(?:tasks? |#)?T?\d+\b))(?P<value>[^|]*)"
)
NEED = re.compile(
    rf"(?:(?i:tasks?|steps?|items?)\s*)?#?(?P<first>{ID})"
    rf"(?:\s*(?:-|\u2013|to)\s*(?i:task\s*)?#?(?P<last>{ID}))?(?!\w)"
)
NOTHING = re.compile(r"(?i)(none|nothing|n/a|no)\b(?!\.?\s*\d)|[-\u2013\u2014]*$")
BETWEEN_NEEDS = re.compile(r"[,;&+/]|\band\b|(?<=\d)\s+(?=#?T?\d|(?i:task)\s*\d)")
ONE_MORE = re.compile(r"(?i)\s*(?:or|then|plus|through|thru|\.\.+|-+>|\u2192)\s*(?:task\s*)?#?T?\d")
REASON = re.compile(r"\s[-\u2013\u2014]+\s+(?!\d)([^:)]*)|(?<!\bNo)\.\s|\)")
ANOTHER_NEED = re.compile(rf"(?:[,;&]|\band)\s*(?i:tasks?\s*)?#?{ID}\s*(?:$|[-\u2013\u2014,;:])")


@dataclass(frozen=True)
class _Item:
    lines: range
    section: int
    """How many headings come before it."""
    listed_as: str | None
    """Its number in a numbered list."""
    tick: str | None
    title: str
    written_as: str | None = None
    """A number at the start of its title."""


def parse_checklist(text: str, source: str) -> dict[str, Any]:
    """In the shape that a TOML plan has."""
    lines = text.replace("\xa0", " ").split("\n")
    tree = SyntaxTreeNode(MarkdownIt().parse("\n".join(lines)))
    code = {n for node in tree.walk() if node.type == "fence" for n in range(*node.map or (0, 0))}
    items = _tasks_among(_numbered(list(_items(tree, lines, source))))
    ids = [item.written_as or item.listed_as or str(n) for n, item in enumerate(items, 1)]
    _ensure_no_stray_needs(items, lines, code, source)

    ticked = {id for id, item in zip(ids, items, strict=True) if item.tick in ("x", "X")}
    if items and all(item.tick in ("x", "X") for item in items):
        raise UserError(f"{source}: every item is ticked.", hint="Untick those to be done.")
    tasks = []
    for id, item in zip(ids, items, strict=True):
        if item.tick not in ("x", "X"):
            body = textwrap.dedent("\n".join(lines[item.lines.start + 1 : item.lines.stop]))
            needs = dict.fromkeys(_needs(item, lines, code, ids, source))
            if unclear := [need for need in needs if need in ticked and ids.count(need) > 1]:
                cause = f"{source}: task {id!r} needs {unclear[0]!r}, and two items have that id."
                raise UserError(cause, hint="Number the items through the whole file.")
            tasks.append(
                {
                    "id": id,
                    "title": _plain(item.title),
                    "needs": [need for need in needs if need not in ticked],
                    "prompt": f"{item.title}\n\n{body.strip(chr(10))}".rstrip(),
                }
            )
    headings = (node for node in tree.children if node.type == "heading" and node.tag == "h1")
    return {"goal": next((node.children[0].content for node in headings), None), "tasks": tasks}


def _items(tree: SyntaxTreeNode, lines: Sequence[str], source: str) -> Iterator[_Item]:
    """The outermost list items. Each takes in all that is indented under it, by however little."""
    section = end = 0
    for block in tree.children:
        if block.type == "heading" and block.map and block.map[0] >= end:
            section += 1
        typed = [item.info for item in block.children if item.type == "list_item"]
        for position, item in enumerate(block.children if typed else ()):
            assert item.map
            start = item.map[0]
            if start < end or not (parts := ITEM.match(lines[start])):
                continue
            end, depth = item.map[1], _indent(lines[start])
            while end < len(lines) and (not lines[end].strip() or _indent(lines[end]) > depth):
                end += 1
            # Markdown lets every item be written "1.", and counts for the writer.
            counted = item.info and len(set(typed)) == 1
            listed_as = str(int(item.info) + position) if counted else item.info or None
            title = parts["title"].strip()
            if parts["tick"] is None and ODD_BOX.match(title):
                cause = f"{source}, line {start + 1}: cannot tell whether {title[:3]} means done."
                raise UserError(cause, hint="Write [ ] or [x].")
            yield _Item(range(start, end), section, listed_as, parts["tick"], title)


def _numbered(items: Sequence[_Item]) -> list[_Item]:
    """Takes the numbers off the titles. One like T1 or 1.2 must have company, for S3 is a word."""
    numbers = [NUMBERED.match(item.title) for item in items]
    ids = {_id_in(number) for number in numbers if number}
    shapes = Counter(map(_shape, ids))

    def split(item: _Item, number: re.Match[str] | None) -> _Item:
        if not number or (number["plain"] and shapes[_shape(number["plain"])] == 1):
            return item
        title = item.title[number.end() :]
        title = title.replace("**", "") if title.count("**") % 2 else title
        return replace(item, title=title, written_as=_id_in(number))

    return list(map(split, items, numbers))


def _id_in(number: re.Match[str]) -> str:
    return number["named"] or number["bare"] or number["plain"]


def _shape(id: str) -> str:
    return re.sub(r"\d+", "0", id)


def _tasks_among(items: Sequence[_Item]) -> list[_Item]:
    """A plan often has other lists too, such as what done means. The tasks are the most marked."""
    boxes = [item for item in items if item.tick is not None]
    numbered = {item.section for item in boxes if item.written_as or item.listed_as}
    if numbered:
        return [
            item
            for item in items
            if item.section in numbered and (item.listed_as or item.tick is not None)
        ]
    return boxes or [item for item in items if item.listed_as]


def _needs(
    item: _Item, lines: Sequence[str], code: Collection[int], ids: Sequence[str], source: str
) -> Iterator[str]:
    for number in item.lines:
        for label in () if number in code else LABEL.finditer(lines[number]):
            for value in _values(label, lines[number + 1 : item.lines.stop]):
                yield from _references(value, ids, f"{source}, line {number + 1}")


def _values(label: re.Match[str], below: Sequence[str]) -> list[str]:
    """What follows a label: on its line, wrapped onto the next, or listed under it."""
    value, rest = _plain(label["value"]), list(dropwhile(lambda line: not line.strip(), below))
    if label.end() < len(label.string):  # a | has ended it
        return [value]
    if not value and rest and ITEM.match(rest[0]):
        entries = (ITEM.match(line) if _is_under(line, label.string) else None for line in rest)
        return [_plain(entry["title"]) for entry in takewhile(bool, entries) if entry]
    for line in below:
        if not (re.search(r"(^|[,&]|\band)$", value) and NEED.match(_plain(line))):
            break
        value = f"{value} {_plain(line)}".strip()
    return [value]


def _references(value: str, ids: Sequence[str], place: str) -> Iterator[str]:
    # What is in brackets, or after a dash or a full stop, is the reason for a need.
    value, *reason = REASON.split(re.sub(r"\([^)]*\)|[\[\]]", "", value), maxsplit=1)
    if NOTHING.match(value.strip()):
        return
    hint = "List the tasks' numbers, as in `Blocked by: 1, 2`, or write None."
    if reason and ANOTHER_NEED.search(reason[0] or ""):  # as in "1 - schema, 2 - API"
        raise UserError(f"{place}: cannot tell the needs from their reasons.", hint=hint)
    for piece in filter(None, map(str.strip, BETWEEN_NEEDS.split(value))):
        if not (need := NEED.match(piece)) or ONE_MORE.match(piece, need.end()):
            raise UserError(f"{place}: cannot tell which task {piece!r} means.", hint=hint)
        first, last = (_known(name, ids) for name in (need["first"], need["last"] or need["first"]))
        if first in ids and last in ids[ids.index(first) :]:
            yield from ids[ids.index(first) : ids.index(last) + 1]
        else:
            yield from (first, last)


def _known(name: str, ids: Collection[str]) -> str:
    """People call task 3 T3, and T3 task 3."""
    return next((id for id in (name, name.removeprefix("T"), f"T{name}") if id in ids), name)


def _ensure_no_stray_needs(
    tasks: Sequence[_Item],
    lines: Sequence[str],
    code: Collection[int],
    source: str,
) -> None:
    """A need that is not indented would be lost without a word, and the tasks run out of order."""
    owned = {number for task in tasks for number in task.lines}
    for task in tasks:
        for number in range(task.lines.stop, len(lines)):
            if number in owned or lines[number].startswith("#"):
                break
            if number not in code and LABEL.search(lines[number]):
                cause = f"{source}, line {number + 1}: these needs belong to no task."
                raise UserError(cause, hint="Indent the line under its item.")


def _is_under(line: str, label: str) -> bool:
    return _indent(line) >= _indent(label) + bool(ITEM.match(label))


def _indent(line: str) -> int:
    return len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())


def _plain(text: str) -> str:
    return re.sub(r"\*\*|`|^[*_\s]+|[*_\s]+$", "", text)
