"""Parses a changelog into a tree of sections, named by their headings, that hold entries."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from braidwork.workspaces.syntax.tree import Binding, Body, Child, Node, Role

_NAMES = {"changelog", "changes", "history", "news"}
_SUFFIXES = {"", ".md", ".markdown", ".rst", ".txt"}

_BULLET = rb"[-*+][ \t]"
_RULE = rb"(?:={3,}|-{3,}|~{3,}|\^{3,}|\*{3,}|\+{3,}|\#{3,})[ \t]*(?=\r?\n|\Z)"
_LINE = rb"[^\r\n]*"
_HEADING = rb"(?:%b\r?\n)?(?!%b)[^\r\n]+\r?\n%b|\#{1,6}[ \t]%b" % (_RULE, _BULLET, _RULE, _LINE)
_FENCE = rb"```(?s:.*?)(?:\n```%b|\Z)" % _LINE
_BLOCK = re.compile(
    rb"""
    (?P<gap> (?:\xef\xbb\xbf)? (?:[ \t]*\r?\n)*+ )
    (?: (?P<heading> %(heading)b )
      | %(fence)b
      | (?P<entry> (?P<indent>[ \t]*) %(bullet)b %(line)b
          # An entry continues through lines that are indented further or just wrapped.
          (?: (?:\r?\n[ \t]*(?=\r?\n))* \r?\n (?P=indent) [ \t]+ \S %(line)b
            | \r?\n (?! [ \t]*%(bullet)b | %(heading)b | ``` | \[ ) [ \t]* \S %(line)b )* )
      | (?P<link> \[ [^\]\r\n]+ \]: ) %(line)b
      | [ \t]* \S %(line)b
          (?: \r?\n (?! [ \t]*%(bullet)b | %(heading)b | ``` ) [ \t]* \S %(line)b )*
    )
    """
    % {b"heading": _HEADING, b"fence": _FENCE, b"bullet": _BULLET, b"line": _LINE},
    re.VERBOSE,
)
_RELEASE = re.compile(rb"\d\.\d|\d{4}-\d\d|unreleased")


class _Block(NamedTuple):
    gap: bytes
    text: bytes
    kind: str
    name: bytes


def is_changelog(path: PurePosixPath) -> bool:
    return path.stem.lower() in _NAMES and path.suffix.lower() in _SUFFIXES


def parse_changelog(text: bytes) -> Node:
    blocks = list(_blocks(text))
    closing = text[sum(len(block.gap) + len(block.text) for block in blocks) :]
    body = Body(b"", _nest(blocks[::-1], outer=[]), closing)
    return Node("changelog", text, bindings=list(_bindings(blocks)), read_body=lambda: body)


def _blocks(text: bytes) -> Iterator[_Block]:
    position = 0
    while match := _BLOCK.match(text, position):
        position = match.end()
        content = text[match.end("gap") : position]
        kind = next((kind for kind in ("heading", "entry", "link") if match[kind]), "paragraph")
        words = (match["link"] or content).lower().split()
        name = b" ".join(words).strip(b"#=-~^*+[]. ")
        yield _Block(match["gap"], content, kind, name)


def _nest(blocks: list[_Block], outer: list[bytes]) -> list[Child]:
    """Pop blocks off the list and nest them, until a heading at the level of an outer section."""
    children = []
    while blocks and not (blocks[-1].kind == "heading" and _style(blocks[-1].text) in outer):
        gap, text, kind, name = blocks.pop()
        node = Node(kind, text, Role.ENTRY, name)
        if kind == "heading":
            body = Body(text, _nest(blocks, [*outer, _style(text)]), b"")
            if any(child.node.text.lower() == b"unreleased" for child in body.children):
                # A release makes it a different section, which must not gain the other's entries.
                name += b" unreleased"
            node = replace(node.with_body(body), role=Role.SECTION, name=name)
        elif kind == "paragraph":
            # Two new paragraphs, such as "Released 2024-05-01", may contradict each other.
            node = replace(node, role=Role.POSITIONAL, name=None)
        children.append(Child(gap, node))
    return children


def _style(heading: bytes) -> bytes:
    """Return what marks a heading's level: its hashes, or its underline and any overline."""
    lines = heading.splitlines()
    return lines[-1][:1] * len(lines) + b"rule" if len(lines) > 1 else heading.split()[0]


def _bindings(blocks: list[_Block]) -> Iterator[Binding]:
    for block in blocks:
        if block.kind == "entry":
            yield Binding(b"- " + block.name, b"")
        elif block.kind == "heading" and _RELEASE.search(block.name):
            # If both sides add a release, it must be the same release.
            yield Binding(b"# release", block.name)
