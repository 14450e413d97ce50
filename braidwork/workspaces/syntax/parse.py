"""Parses source text into a tree, using tree-sitter and the language's table."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import tree_sitter

from braidwork.workspaces.syntax.captures import Captures, place_in_file
from braidwork.workspaces.syntax.facts import Fact
from braidwork.workspaces.syntax.languages.table import Language
from braidwork.workspaces.syntax.tree import Body, CannotMerge, Child, Node, Role
from braidwork.workspaces.syntax.vocabulary import is_unordered

_BRACKETS = {("(", ")"), ("[", "]"), ("{", "}")}
# Query time is quadratic in depth, so a file that is nested deeper than this stays a conflict.
_MAX_DEPTH = 150
_CHUNK_BYTES = 2000
_LINE_BREAK = re.compile(rb"(?<=\S)\r?\n")


def parser(language: Language) -> Callable[[bytes], Node]:
    """Return a function that parses the language, and raises `CannotMerge` on syntax errors.

    The versions of a file have most definitions in common, and the query is what takes the time.
    So a file is cut into chunks, and the function runs the query once for each different chunk.
    """
    analyse = cache(partial(_analyse, language))

    def parse(source: bytes) -> Node:
        root = _syntax_tree(language, source)
        if _is_deeper(root, _MAX_DEPTH):
            raise CannotMerge("the text is nested too deeply")
        first_bound: dict[bytes, int] = {}
        chunks = []
        for start, end in pairwise([0, *_cuts(language, root, source), len(source)]):
            tree, captures = analyse(source[start:end])
            for name, offset in captures.first_bound.items():
                first_bound.setdefault(name, start + offset)
            reader = _Reader(source[start:end], language, captures, start, first_bound)
            chunks.append(reader.root(tree))
        return _concatenate(chunks)

    return parse


@cache
def _load(language: Language) -> tuple[tree_sitter.Language, tree_sitter.Query]:
    grammar = tree_sitter.Language(pkgutil.resolve_name(language.grammar)())
    return grammar, tree_sitter.Query(grammar, language.query)


def _syntax_tree(language: Language, source: bytes) -> tree_sitter.Node:
    parse = tree_sitter.Parser(_load(language)[0]).parse
    root = parse(source).root_node
    if root.has_error and not source.endswith(b"\n"):
        # Go's grammar needs a line break after a last declaration, but the language does not.
        root = parse(source + b"\n").root_node
    if root.has_error:
        raise CannotMerge("the text does not parse")
    return root


def _analyse(language: Language, source: bytes) -> tuple[tree_sitter.Node, Captures]:
    root = _syntax_tree(language, source)
    matches = sorted(tree_sitter.QueryCursor(_load(language)[1]).matches(root), key=itemgetter(0))
    return root, Captures(source, language, root, [match for _, match in matches])


def _cuts(language: Language, root: tree_sitter.Node, source: bytes) -> Iterator[int]:
    """Yield where chunks end. That depends only on the code there, so an edit moves no other."""
    for node in root.children[:-1]:
        if node.type in language.standalone and _LINE_BREAK.match(source, node.end_byte):
            text = source[node.start_byte : node.end_byte]
            if crc32(text) % _CHUNK_BYTES < len(text):
                yield node.end_byte


def _concatenate(chunks: list[Node]) -> Node:
    def read_body() -> Body:
        bodies = [chunk.body for chunk in chunks if chunk.body]
        children = [child for body in bodies for child in body.children]
        return replace(bodies[-1], opening=bodies[0].opening, children=children)

    return replace(
        chunks[0],
        text=b"".join(chunk.text for chunk in chunks),
        bindings=[binding for chunk in chunks for binding in chunk.bindings or ()],
        read_body=read_body,
        read_facts=lambda: [fact for chunk in chunks for fact in chunk.facts],
    )


def _is_deeper(node: tree_sitter.Node, depth: int) -> bool:
    if node.descendant_count <= depth:
        return False
    return depth == 0 or any(_is_deeper(child, depth - 1) for child in node.children)


class _Span(NamedTuple):
    """A tree-sitter node, in a form that can be regrouped."""

    kind: str
    start: int
    end: int
    id: int
    children: Callable[[], list[_Span]] | None


def _join(spans: list[_Span], kind: str, id: int = 0) -> _Span:
    return _Span(kind, spans[0].start, spans[-1].end, id, lambda: spans)


def _inside(span: _Span) -> list[_Span]:
    return span.children() if span.children else [span]


@dataclass
class _Reader:
    """Builds the nodes of one chunk."""

    source: bytes
    language: Language
    captures: Captures
    offset: int
    """Where the chunk starts in its file."""
    first_bound: dict[bytes, int]
    """Where the file first defines each of its top-level names."""

    def root(self, root: tree_sitter.Node) -> Node:
        children = [self.span(child) for child in root.children]
        return self.node(_Span(root.type, 0, len(self.source), root.id, lambda: children), ())

    def node(self, span: _Span, owners: tuple[bytes, ...], default: Role = Role.POSITIONAL) -> Node:
        """Build a node. `owners` are the names of the keys and variables that it is a value of."""
        role, name = self.captures.role(span.id, default)
        text = self.source[span.start : span.end]
        if span.kind in self.language.comments:
            role = Role.COMMENT
        if role is Role.ITEM and default is Role.MEMBER:
            role = Role.MEMBER
        if role in (Role.ITEM, Role.MEMBER) or span.id in self.captures.bindings:
            owners = ()
        elif name:
            owners = (*owners, name)
        is_leaf = span.kind in self.language.leaves or role in (Role.COMMENT, Role.DOCSTRING)
        return Node(
            span.kind,
            text,
            role,
            name,
            self.captures.bindings.get(span.id),
            partial(self._body, span, owners) if span.children and not is_leaf else None,
            self.offset + span.start,
            partial(self._facts, span),
        )

    def _facts(self, span: _Span) -> list[Fact]:
        facts = self.captures.facts_between(span.start, span.end)
        return list(place_in_file(facts, self.offset, self.first_bound))

    def _body(self, span: _Span, owners: tuple[bytes, ...]) -> Body:
        spans, position = self._regroup(span), span.start
        is_set = span.id in self.captures.marked["set"] or (
            span.kind in self.language.lists and is_unordered(owners, self.language.unordered)
        )
        delimiter = self.language.delimiters.get(span.kind, "")
        if spans and (spans[0].kind, spans[-1].kind) in _BRACKETS:
            position, spans = spans[0].end, spans[1:-1]
        elif delimiter and spans and spans[0].kind in (":", delimiter.strip()):
            position, spans = spans[0].end, spans[1:]
        separators = {delimiter.strip()}
        if span.kind in self.language.optional_separators:
            separators = {",", ";"}
        if delimiter:
            spans = list(self._group_tokens(spans, separators))
        opening = self.source[span.start : position]
        children: list[Child] = []
        for inner in spans:
            gap, text = self.source[position : inner.start], self.source[position : inner.end]
            position = inner.end
            is_remark = inner.kind in self.language.comments and b"\n" not in gap
            if is_remark and children:
                children[-1] = replace(children[-1], comment=children[-1].comment + text)
            elif is_remark and opening:
                opening += text
            elif inner.kind in separators:
                last = children[-1] if children else None
                if not last or last.separator or last.comment or last.role is Role.COMMENT:
                    raise CannotMerge("a separator stands apart from what it follows")
                children[-1] = replace(last, separator=text)
            else:
                node = self.node(inner, owners, Role.MEMBER if is_set else Role.POSITIONAL)
                is_first = all(c.role is Role.COMMENT for c in children)
                if node.role is Role.DOCSTRING and is_first and (span.start or not self.offset):
                    node = replace(node, name=b"__doc__")  # Later ones document attributes.
                children.append(Child(gap, node))
        before = self.source[self.source.rfind(b"\n", 0, span.start) + 1 : span.start]
        indent = re.sub(rb"\S", b" ", before) if span.kind in self.language.aligned else b""
        closing = self.source[position : span.end]
        return Body(opening, children, closing, delimiter.encode(), indent)

    def _regroup(self, parent: _Span) -> list[_Span]:
        """Return a node's children, regrouped where the grammar splits what belongs together."""
        language = self.language
        spans: list[_Span] = []
        for span in self._flatten(parent):
            if span.kind in language.indented:
                span = self._with_indent(span, spans)
            elif span.id in self.captures.roles:
                span = self._with_prefixes(span, spans)
            spans.append(span)
        if tail := language.tails.get(parent.kind):
            first = [span.kind for span in spans].index(tail.after) + 1
            spans[first:] = [_join(spans[first:], tail.kind)]
        return spans

    def _flatten(self, parent: _Span) -> Iterator[_Span]:
        language = self.language
        for span in _inside(parent):
            if span.kind in language.blank or not self.source[span.start : span.end].strip():
                continue  # White space, which goes into the next gap.
            if span.kind in language.inlined or (
                span.kind == parent.kind and span.kind in language.chains
            ):
                yield from self._flatten(span)
            elif span.kind in language.open_ended:
                yield from self._without_last_comments(span)
            else:
                yield span

    def _without_last_comments(self, span: _Span) -> list[_Span]:
        """Split off the comments that a node with no closing bracket took from what follows."""
        if not span.children or not (inner := list(self._flatten(span))):
            return [span]
        last = len(inner)
        while last > 1 and inner[last - 1].kind in self.language.comments:
            last -= 1
        return [_join(inner[:last], span.kind, span.id), *inner[last:]]

    def _with_indent(self, block: _Span, before: list[_Span]) -> _Span:
        """Move the first statement's indent, and the comments above it, into the block."""
        inner = _inside(block)
        while before[-1].kind in self.language.comments:
            if b"\n" not in self.source[before[-2].end : before[-1].start]:
                break
            inner = [before.pop(), *inner]
        return block._replace(start=before[-1].end, children=lambda: inner)

    def _with_prefixes(self, span: _Span, before: list[_Span]) -> _Span:
        """Attach decorators, attributes and doc comments to the node that they precede."""
        prefixes: list[_Span] = []
        is_prefix = self.captures.marked["prefix"]
        while before and before[-1].id in is_prefix and span.id not in is_prefix:
            prefixes.insert(0, before.pop())
        if not prefixes:
            return span
        inner = [span._replace(id=0)] if span.kind in self.language.leaves else _inside(span)
        return _join([*prefixes, *inner], span.kind, span.id)

    def _group_tokens(self, spans: list[_Span], separators: set[str]) -> Iterator[_Span]:
        """Join what stands between two separators, where the grammar has only tokens for it."""
        group: list[_Span] = []
        for span in [*spans, None]:
            if span and span.kind not in separators and span.kind not in self.language.comments:
                group.append(span)
                continue
            if group:
                yield group[0] if len(group) == 1 else _join(group, "tokens")
            if span:
                yield span
            group = []

    def span(self, node: tree_sitter.Node) -> _Span:
        start, end, kind = node.start_byte, node.end_byte, node.type
        if kind in self.language.comments or kind in self.language.open_ended:
            end = start + len(self.source[start:end].rstrip())
        if kind in self.language.wrappers:
            # Treat a definition as the same node whether or not it has decorators.
            *decorators, inner = map(self.span, node.children)
            return _join([*decorators, *_inside(inner)], inner.kind, inner.id)
        if node.id in self.captures.marked["set"] and kind in self.language.leaves:
            kind = "set"
        if not node.child_count:
            return _Span(kind, start, end, node.id, None)
        return _Span(kind, start, end, node.id, lambda: [self.span(c) for c in node.children])
