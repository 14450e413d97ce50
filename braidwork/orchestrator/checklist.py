"""A Markdown checklist or numbered list, as a plan."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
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
LABEL = re.compile(r"(?i)(?<![a-z])(?:blocked[ -]by|depends[ -]on)[*_\s]*:(?P<value>[^|]*)")
NEED = re.compile(
    rf"(?:(?i:tasks?|steps?|items?)\s*)?#?(?P<first>{ID})"
    rf"(?:\s*(?:-|\u2013|to)\s*(?i:task\s*)?#?(?P<last>{ID}))?(?!\w)"
)
NOTHING = re.compile(r"(?i)(none|nothing|n/a|no)\b|[-\u2013\u2014]*$")


@dataclass(frozen=True)
class _Item:
    lines: range
    section: int
    """How many headings come before it."""
    listed_as: str | None
    """Its number in a numbered list."""
    written_as: str | None
    """A number at the start of its title."""
    tick: str | None
    title: str


def parse_checklist(text: str, source: str) -> dict[str, Any]:
    """In the shape that a TOML plan has."""
    lines = text.replace("\xa0", " ").split("\n")
    tree = SyntaxTreeNode(MarkdownIt().parse("\n".join(lines)))
    code = {n for node in tree.walk() if node.type == "fence" for n in range(*node.map or (0, 0))}
    items = _tasks_among(list(_items(tree, lines)))
    ids = [item.written_as or item.listed_as or str(n) for n, item in enumerate(items, 1)]
    _ensure_no_stray_needs(items, lines, code, source)

    ticked = {id for id, item in zip(ids, items, strict=True) if item.tick in ("x", "X")}
    if ticked and len(ticked) == len(ids):
        raise UserError(f"{source}: every item is ticked.", hint="Untick those to be done.")
    tasks = []
    for id, item in zip(ids, items, strict=True):
        if item.tick not in ("x", "X"):
            body = textwrap.dedent("\n".join(lines[item.lines.start + 1 : item.lines.stop]))
            needs = dict.fromkeys(_needs(item, lines, code, ids, source))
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


def _items(tree: SyntaxTreeNode, lines: Sequence[str]) -> Iterator[_Item]:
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
            title, written_as = parts["title"].strip(), None
            if number := NUMBERED.match(title):
                written_as = number["named"] or number["bare"] or number["plain"]
                title = title[number.end() :]
                title = title.replace("**", "") if title.count("**") % 2 else title
            yield _Item(range(start, end), section, listed_as, written_as, parts["tick"], title)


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
        if number in code or not (label := LABEL.search(lines[number])):
            continue
        values = [_plain(label["value"])]
        if not values[0]:  # they may be listed under the label
            for line in lines[number + 1 : item.lines.stop]:
                if not ((entry := ITEM.match(line)) and _is_under(line, lines[number])):
                    break
                values.append(_plain(entry["title"]))
        for value in values:
            yield from _references(value, ids, f"{source}, line {number + 1}")


def _references(value: str, ids: Sequence[str], place: str) -> Iterator[str]:
    # What is in brackets, or after a dash or a full stop, is the reason for a need.
    value = re.split(
        r"\s[-\u2013\u2014]+\s+(?!\d)|\.\s|\)", re.sub(r"\([^)]*\)|[\[\]]", "", value)
    )[0]
    if NOTHING.match(value.strip()):
        return
    for piece in filter(
        None, map(str.strip, re.split(r"[,;&+/]|\band\b|(?<=\d)\s+(?=#?\d)", value))
    ):
        if not (need := NEED.match(piece)):
            raise UserError(
                f"{place}: cannot tell which task {piece!r} means.",
                hint="List the tasks' numbers, as in `Blocked by: 1, 2`, or write None.",
            )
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
