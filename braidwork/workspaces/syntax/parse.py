"""Parses source text into a tree, using tree-sitter and the language's query."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import tree_sitter

from braidwork.workspaces.syntax.languages import Language
from braidwork.workspaces.syntax.tree import Binding, Body, CannotMerge, Child, Node, Role

_ROLES = {role.name.lower(): role for role in Role}
_BRACKETS = {("(", ")"), ("[", "]"), ("{", "}")}
_LEAVES = {"string", "template_string", "regex", "comment"}
_OPTIONAL_SEPARATORS = {"class_body", "interface_body", "object_type"}
# Query time is quadratic in depth. Deeper nodes keep the strictest role, POSITIONAL.
_MAX_DEPTH = 100

Captures = dict[str, list[tree_sitter.Node]]


@cache
def parser(language: Language) -> Callable[[bytes], Node]:
    """Return a function that parses the language, and raises `CannotMerge` on syntax errors."""
    grammar = tree_sitter.Language(pkgutil.resolve_name(language.grammar)())
    query = tree_sitter.Query(grammar, language.query)

    def parse(source: bytes) -> Node:
        root = tree_sitter.Parser(grammar).parse(source).root_node
        if root.has_error:
            raise CannotMerge("the text does not parse")
        cursor = tree_sitter.QueryCursor(query)
        cursor.set_max_start_depth(_MAX_DEPTH)
        matches = sorted(cursor.matches(root), key=lambda match: match[0])
        reader = _Reader(source, language, root, [captures for _, captures in matches])
        return reader.node(_Span(root.type, 0, len(source), root.id, root.children))

    return parse


class _Span(NamedTuple):
    """A tree-sitter node, in a form that can be regrouped."""

    kind: str
    start: int
    end: int
    id: int
    children: list[tree_sitter.Node]


class _Reader:
    def __init__(
        self, source: bytes, language: Language, root: tree_sitter.Node, matches: list[Captures]
    ) -> None:
        self.source = source
        self.comma_lists = language.comma_lists.split()
        self.bindings = self._bindings_by_scope(root, matches)
        self.roles: dict[int, tuple[Role, bytes | None]] = {}
        for captures in matches:
            for role in captures.keys() & _ROLES.keys():
                name = self._words(captures.get("name", ())) or None
                self.roles.setdefault(captures[role][0].id, (_ROLES[role], name))

    def node(self, span: _Span) -> Node:
        role, name = self.roles.get(span.id, (Role.POSITIONAL, None))
        if span.kind == "comment":
            role = Role.COMMENT
        is_leaf = span.kind in _LEAVES or role is Role.DOCSTRING
        has_body = span.id in self.bindings or (span.children and not is_leaf)
        return Node(
            span.kind,
            self.source[span.start : span.end],
            role,
            name,
            self.bindings.get(span.id),
            partial(self._body, span) if has_body else None,
        )

    def _body(self, span: _Span) -> Body:
        spans = self._regroup(span)
        commas = span.kind in self.comma_lists
        separated = commas or span.kind in _OPTIONAL_SEPARATORS
        position = span.start
        if spans and (spans[0].kind, spans[-1].kind) in _BRACKETS:
            position, spans = spans[0].end, spans[1:-1]
        opening = self.source[span.start : position]
        children: list[Child] = []
        for inner in spans:
            gap, text = self.source[position : inner.start], self.source[position : inner.end]
            position = inner.end
            if inner.kind == "comment" and b"\n" not in gap and children:
                children[-1] = replace(children[-1], comment=children[-1].comment + text)
            elif inner.kind == "comment" and b"\n" not in gap and opening:
                opening += text
            elif separated and inner.kind in (",", ";"):
                last = children[-1] if children else None
                if not last or last.separator or last.comment or last.role is Role.COMMENT:
                    raise CannotMerge("a separator stands apart from what it follows")
                children[-1] = replace(last, separator=text)
            else:
                node = self.node(inner)
                if node.role is Role.DOCSTRING and all(c.role is Role.COMMENT for c in children):
                    node = replace(node, name=b"__doc__")  # Later ones document attributes.
                children.append(Child(gap, node))
        return Body(opening, children, self.source[position : span.end], commas)

    def _regroup(self, parent: _Span) -> list[_Span]:
        """Return a node's children, regrouped where the grammar splits what belongs together."""
        spans: list[_Span] = []
        for index, node in enumerate(parent.children):
            span = self._span(node)
            if span.kind == "line_continuation" or not self.source[span.start : span.end].strip():
                continue  # White space, which goes into the next gap.
            if span.kind == "block":
                # Python: move the first statement's indent and comments into the block.
                while spans[-1].kind == "comment" and b"\n" in self._between(spans[-2], spans[-1]):
                    spans.pop()
                before = [n for n in parent.children[:index] if n.start_byte >= spans[-1].end]
                span = span._replace(start=spans[-1].end, children=before + span.children)
            elif span.kind == "method_definition":
                # TypeScript: attach a method's decorators to the method.
                while spans and spans[-1].kind == "decorator":
                    span = span._replace(start=spans.pop().start)
                    index -= 1
                    span.children.insert(0, parent.children[index])
            elif spans and spans[-1].kind == "import" and spans[0].kind == "from":
                # Python: group the imported names into one list, with or without parentheses.
                names = _Span("imported_names", span.start, parent.end, 0, parent.children[index:])
                return [*spans, names]
            spans.append(span)
        return spans

    def _span(self, node: tree_sitter.Node) -> _Span:
        # tree-sitter includes the "\r" of a line ending in a comment. It belongs to the next gap.
        end = node.end_byte - self.source.endswith(b"\r", node.start_byte, node.end_byte)
        children = list(node.children)
        if node.type == "decorated_definition":
            # Treat a definition as the same node whether or not it has decorators.
            node = children.pop()
            return _Span(node.type, children[0].start_byte, end, node.id, children + node.children)
        return _Span(node.type, node.start_byte, end, node.id, children)

    def _between(self, first: _Span, second: _Span) -> bytes:
        return self.source[first.end : second.start]

    def _words(self, nodes: Iterable[tree_sitter.Node]) -> bytes:
        """Join the nodes' text without quotes, so that `a`, `'a'` and `"a"` are the same key."""
        texts = (self.source[node.start_byte : node.end_byte] for node in nodes)
        return b" ".join(text.strip(b"'\"") or b'""' for text in texts)

    def _bindings_by_scope(
        self, root: tree_sitter.Node, matches: list[Captures]
    ) -> dict[int, list[Binding]]:
        found: list[tuple[int, tree_sitter.Node | Binding]] = []
        for captures in matches:
            if scope := captures.get("scope"):
                found.append((scope[0].start_byte, scope[0]))
            elif meaning := captures.get("to"):
                name = self._words(captures.get("binds") or captures["takes"])
                found.append((meaning[0].start_byte, Binding(name, self._words(meaning))))
        # A function's name starts where its scope does, and belongs to the scope around it.
        found.sort(key=lambda entry: (entry[0], not isinstance(entry[1], Binding)))
        bindings: dict[int, list[Binding]] = {root.id: []}
        scopes = [root]
        for start, entry in found:
            while len(scopes) > 1 and scopes[-1].end_byte <= start:
                scopes.pop()
            if isinstance(entry, Binding):
                bindings[scopes[-1].id].append(entry)
            else:
                scopes.append(entry)
                bindings[entry.id] = []
        return bindings
