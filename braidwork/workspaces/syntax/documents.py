"""Parses Markdown, reST and changelogs into sections that hold paragraphs, lists and tables."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from braidwork.workspaces.syntax.facts import Fact, Verb
from braidwork.workspaces.syntax.tree import WORD, Binding, Body, Child, Node, Role, squeeze
from braidwork.workspaces.syntax.vocabulary import announces_steps

_CHANGELOGS = {"changelog", "changes", "history", "news"}
_DOCUMENTS = {".md", ".markdown", ".rst"}

_PARTS = {
    b"line": rb"[^\r\n]*",
    b"newline": rb"\r?\n",
    b"bullet": rb"[-*+][ \t]",
    b"number": rb"(?:\d+[.)]|\#\.)[ \t]",
    b"rule": rb"(?:={3,}|-{3,}|~{3,}|\^{3,}|\*{3,}|\+{3,}|\#{3,}|\"{3,})[ \t]*(?=\r?\n|\Z)",
    b"border": rb"=+(?:[ ]+=+)+[ \t]*(?=\r?\n|\Z)",
    # Any blank lines, and then a line that is indented further than the block's first.
    b"deeper": rb"(?:\r?\n[ \t]*(?=\r?\n))* \r?\n (?P=indent) [ \t]+ \S [^\r\n]*",
}
_PARTS[b"heading"] = (
    rb"(?:%(rule)b%(newline)b)?(?!%(bullet)b)[^\r\n]+%(newline)b%(rule)b|\#{1,6}[ \t]%(line)b"
    % _PARTS
)
_PARTS[b"wrapped"] = (
    rb"%(newline)b (?! [ \t]*(?:%(bullet)b|%(number)b|```|~~~|\|) | %(heading)b | \[[^\]\r\n]+\]: )"
    rb" [ \t]* \S %(line)b" % _PARTS
)
_BLOCK = re.compile(
    rb"""
    (?P<gap> (?:\xef\xbb\xbf)? (?:[ \t]*%(newline)b)*+ )
    (?= (?P<indent>[ \t]*) )
    (?: (?P<matter> \A --- %(newline)b (?s:.*?) \n--- (?=%(newline)b) )
      | (?P<code> [ \t]* (?P<fence>`{3,}+|~~~(?!~)) %(line)b
                  (?s:.*?) (?: \n[ \t]*(?P=fence) %(line)b | \Z ) )
      | (?P<heading> %(heading)b )
      | (?P<entry> [ \t]* %(bullet)b %(line)b (?: %(deeper)b | %(wrapped)b )* )
      | (?P<step> [ \t]* %(number)b %(line)b (?: %(deeper)b | %(wrapped)b )* )
      | (?P<link> \[ [^\]\r\n]+ \]: %(line)b | \.\.[ ]_ [^:\r\n]+ :[ ] %(line)b )
      | (?P<directive> [ \t]* \.\.[ ] %(line)b (?: %(deeper)b )* )
      | (?P<table> [ \t]* (?:\||\+-) %(line)b (?: %(newline)b [ \t]* [|+] %(line)b )+
                 | [ \t]* %(border)b (?: %(newline)b [ \t]* \S %(line)b )+ )
      | (?P<literal> [ \t]* \S %(line)b (?: %(wrapped)b )* (?<=::) (?: %(deeper)b )+ )
      | (?P<paragraph> [ \t]* \S %(line)b (?: %(wrapped)b )* )
    )
    """
    % _PARTS,
    re.VERBOSE,
)
_KINDS = [kind for kind in _BLOCK.groupindex if kind not in ("gap", "indent", "fence")]
_LINES = re.compile(rb"(?P<gap>(?:[ \t]*\r?\n)+)(?P<text>[ \t]*\S[^\r\n]*)")
_GRID_ROWS = re.compile(rb"(?P<gap>\r?\n)(?P<text>(?:[ \t]*\|[^\r\n]*\r?\n)+[ \t]*\+[^\r\n]*)")
_RULED = re.compile(rb"[\s|+:]*[-=][-=\s|+:]*")
_SUBLIST = re.compile(rb"\s*\n[ \t]+%(bullet)b" % _PARTS)
_TERM = re.compile(rb"\s*[-*+]\s+(`+[^`]+`+|\*\*[^*]+\*\*)(?::|\s+(?:-|\xe2\x80[\x93\x94])\s)")
_RELEASE = re.compile(rb"v?\d+\.\d|\d{4}-\d\d|unreleased")
_DESCRIBES = re.compile(rb"(auto\w+|function|class|method|option|data|confval|envvar|attribute)::")
_VERSION = re.compile(rb"(?<![\d.])(\d{1,9}(?:\.\d{1,9})+)([-.]?[a-z])?")
_DATE = re.compile(rb"(\d{4}-\d\d(?:-\d\d)?)()")
_MENTION = re.compile(rb"`([^`\s]+)`|\]\(#([\w-]+)\)|\]\[([^\]\n]+)\]")


def document_parser(path: PurePosixPath) -> Callable[[bytes], Node] | None:
    suffix = path.suffix.lower()
    if path.stem.lower() in _CHANGELOGS and suffix in {"", ".txt", *_DOCUMENTS}:
        return partial(_parse, is_changelog=True)
    return partial(_parse, is_changelog=False) if suffix in _DOCUMENTS else None


def _parse(text: bytes, is_changelog: bool) -> Node:
    blocks = list(_blocks(text, 0, len(text), is_changelog))
    closing = text[sum(len(bytes(block)) for block in blocks) :]
    body = Body(b"", _nest(blocks[::-1], outer=[]), closing)
    bindings = list(_bindings(blocks, is_changelog))
    # A changelog speaks of old names on purpose.
    facts = () if is_changelog else list(_facts(text, blocks))
    return Node("document", text, Role.POSITIONAL, None, bindings, lambda: body, 0, lambda: facts)


def _blocks(text: bytes, position: int, end: int, is_changelog: bool) -> Iterator[Child]:
    are_steps = False
    while match := _BLOCK.match(text, position, end):
        start, position = match.end("gap"), match.end()
        kind = next(kind for kind in _KINDS if match[kind])
        # Two new paragraphs in a release, such as "Released 2024-05-01", may contradict each other.
        role = Role.POSITIONAL if is_changelog or kind == "step" else Role.ITEM
        node = Node(kind, match[kind], role, start=start)
        if kind == "heading":
            release = _release(node.text) if is_changelog else ()
            node = replace(node, role=Role.SECTION, name=_name(node.text), release=release)
        elif kind == "link":
            node = replace(node, role=Role.KEY, name=_name(node.text.partition(b": ")[0]))
        elif kind == "entry":
            node = _entry(text, node, is_changelog)
            node = replace(node, role=role) if are_steps else node
        elif kind == "directive":
            node = _directive(text, node)
        elif kind == "table":
            node = _table(node)
        elif kind == "code":
            node = _code(node)
        if kind != "entry":
            are_steps = not is_changelog and announces_steps(node.text)
        yield Child(match["gap"], node)


def _with_children(node: Node, opening: int, children: Sequence[Child]) -> Node:
    rest = opening + sum(len(bytes(child)) for child in children)
    body = Body(node.text[:opening], children, node.text[rest:])
    return replace(node, read_body=lambda: body)


def _entry(text: bytes, node: Node, is_changelog: bool) -> Node:
    """A bullet is named by the term that it explains, or else by its text above any sublist."""
    sublist = _SUBLIST.search(node.text)
    own = node.text[: sublist.start()] if sublist else node.text
    term = None if is_changelog else _TERM.match(own)
    node = replace(node, role=Role.ENTRY, name=_name(term[1] if term else own))
    if not sublist:
        return node
    children = _blocks(text, node.start + len(own), node.end, is_changelog)
    return _with_children(node, len(own), list(children))


def _directive(text: bytes, node: Node) -> Node:
    first = node.text.splitlines()[0]
    if b":: " in first and _DESCRIBES.search(first):
        return replace(node, role=Role.DEFINITION, name=_name(first))
    if b"toctree::" in first or b"autosummary::" in first:
        lines = _rows(node, _LINES, len(first), _name)
        return _with_children(node, len(first), lines)
    if b"list-table::" in first:
        rows = list(_blocks(text, node.start + len(first), node.end, is_changelog=False))
        widths = {len(row.node.body.children) for row in rows if row.node.body}
        return _with_children(replace(node, kind=f"table {sorted(widths)}"), len(first), rows)
    return node


def _table(node: Node) -> Node:
    """A row is named by its first cell. A table with other columns is another kind of node."""
    lines = node.text.splitlines(keepends=True)
    is_grid, is_simple = (lines[0].lstrip().startswith(mark) for mark in (b"+", b"="))
    rules = [n for n, line in enumerate(lines[:-1]) if _RULED.fullmatch(line)]
    if is_grid:
        rules = [n for n in rules if b"=" in lines[n]] or rules[:1]
    if not rules:
        return node
    header = b"".join(lines[: rules[-1] + 1]).rstrip(b"\r\n")
    cells = re.compile(rb"\s\s+" if is_simple else rb"\|")

    def first_cell(row: bytes) -> bytes:
        return _name(cells.split(row.strip().lstrip(b"|"))[0]) or _name(row)

    rows = _rows(node, _GRID_ROWS if is_grid else _LINES, len(header), first_cell)
    # In reST the columns are marked by position, so their widths are part of their meaning.
    columns = header if is_grid or is_simple else squeeze(lines[0])
    node = replace(node, kind=f"table {columns!r}")
    return _with_children(node, len(header), rows[:-1] if is_simple else rows)


def _rows(
    node: Node, pattern: re.Pattern[bytes], position: int, name: Callable[[bytes], bytes]
) -> list[Child]:
    rows = []
    while match := pattern.match(node.text, position):
        position, start = match.end(), node.start + match.start("text")
        role = Role.POSITIONAL if name(match["text"]).isdigit() else Role.ENTRY
        row = Node("row", match["text"], role, name(match["text"]), start=start)
        rows.append(Child(match["gap"], row))
    return rows


def _code(node: Node) -> Node:
    first = node.text.splitlines()[0]
    content = Node("lines", node.text[len(first) :], Role.PART, start=node.start + len(first))
    return _with_children(node, len(first), [Child(b"", content)])


def _release(heading: bytes) -> tuple[float, ...]:
    if version := _VERSION.search(heading) or _DATE.search(heading):
        numbers = [*map(int, WORD.findall(version[1])), 0, 0][:4]
        return *numbers, not version[2]  # A candidate is older than its release.
    return (math.inf,) if b"unreleased" in heading.lower() else ()


def _name(text: bytes) -> bytes:
    return b" ".join(text.lower().split()).strip(b'#=-~^*+[]. "')


def _nest(blocks: list[Child], outer: list[bytes]) -> list[Child]:
    """Pop blocks off the list and nest them, until a heading at the level of an outer section."""
    children = []
    while blocks and not (blocks[-1].role is Role.SECTION and _style(blocks[-1].node) in outer):
        block = blocks.pop()
        if block.role is Role.SECTION:
            body = Body(block.node.text, _nest(blocks, [*outer, _style(block.node)]), b"")
            name = block.key
            # A release makes it a different section, which must not gain the other's entries. The
            # status has many spellings, so any first paragraph of a version is taken to be one.
            for index, child in enumerate(body.children):
                is_status = not index and child.node.kind == "paragraph" and _RELEASE.search(name)
                if is_status or child.node.text.lower() == b"unreleased":
                    name += b" " + _name(child.node.text)
            block = replace(
                block, node=replace(block.node.with_body(body), name=name, rebuilt=False)
            )
        children.append(block)
    return children


def _style(heading: Node) -> bytes:
    """Return what marks a heading's level: its hashes, or its underline and any overline."""
    lines = heading.text.splitlines()
    return lines[-1][:1] * len(lines) + b"rule" if len(lines) > 1 else heading.text.split()[0]


def _bindings(blocks: list[Child], is_changelog: bool) -> Iterator[Binding]:
    for block in blocks:
        if block.node.kind == "link":
            yield Binding(b"[" + block.key, block.node.text)
        elif is_changelog and block.role is Role.ENTRY:
            yield Binding(b"- " + block.key, b"")
        elif block.node.release:
            yield Binding(b"# %r" % (block.node.release[:4],), block.key)
            if b"unreleased" in block.key:
                yield Binding(b"# unreleased", block.key)
        elif block.role is Role.SECTION and _RELEASE.match(block.key):
            # Outside a changelog, nothing says in which order two new releases go.
            yield Binding(b"# release", block.key)


def _facts(text: bytes, blocks: list[Child]) -> Iterator[Fact]:
    """Find the names in code spans, and the links to headings and labels."""
    for block in blocks:
        if block.node.kind in ("heading", "link"):
            anchor = re.sub(rb"[^\w -]", b"", block.key).replace(b" ", b"-")
            name = anchor if block.role is Role.SECTION else block.key
            yield Fact(block.node.start, Verb.DEFINES, b"#" + name)
            yield Fact(block.node.start, Verb.MENTIONS, b"#" + name)
    for line in text.splitlines():
        for code, anchor, label in _MENTION.findall(line):
            yield Fact(
                0, Verb.MENTIONS, code or b"#" + (anchor or _name(label)), b"", squeeze(line)
            )
