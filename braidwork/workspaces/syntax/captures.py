"""Turns the matches of a language's query into roles, bindings by scope, and facts."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import tree_sitter

from braidwork.workspaces.syntax.facts import FILE, Fact, Verb
from braidwork.workspaces.syntax.languages.table import Language
from braidwork.workspaces.syntax.tree import WORD, Binding, Role, squeeze

Match = dict[str, list[tree_sitter.Node]]

_ROLES = {role.name.lower(): role for role in Role}
_VERBS = {verb.value: verb for verb in Verb}
_SCOPES = {"scope", "function", "namespace"}
_MARKS = {"set", "prefix", "label", "named", "awaited", "quiet", "constant"}
_USES = Verb.USES  # Looking up an enum's member is slow, and most facts are uses.
_NAMING = {Verb.USES, Verb.MENTIONS}
_VALUES = {Verb.HOLDS, Verb.REGISTERS, Verb.CLAIMS}
_DETAILED = {Verb.REQUIRED, Verb.OPTIONAL, Verb.PROMISES, Verb.RETURNS, *_VALUES}
_MAJOR_VERSION = re.compile(rb"[./]v\d+$")
_FIELD = re.compile(rb"(?<!\{)\{([A-Za-z_]\w*)[:}]")
_START = itemgetter(0)
_QUOTES = b"'\"`"
_LATER = b", later"
_CONTEXT_BYTES = 600


@dataclass(slots=True)
class _Scope:
    kind: str
    start: int
    end: int
    parent: "_Scope | None" = None
    function: int = -1
    is_inherited: bool = True
    """False for a class, whose names its methods do not see."""
    first_bound: dict[bytes, int] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)


class Captures:
    """What the query says about one chunk of a file. Nodes are given by their tree-sitter id."""

    def __init__(
        self, source: bytes, language: Language, root: tree_sitter.Node, matches: list[Match]
    ) -> None:
        self._source, self._variables = source, language.variables
        self.roles: dict[int, tuple[Role, Match]] = {}
        self.marked: dict[str, set[int]] = {mark: set() for mark in _MARKS}
        found: list[tuple[int, Verb, Match]] = []
        opened: dict[tree_sitter.Node, str] = {}
        for match in matches:
            for capture, nodes in match.items():
                if capture in _VERBS:
                    found.append((nodes[0].start_byte, _VERBS[capture], match))
                elif capture in _ROLES:
                    self.roles.setdefault(nodes[0].id, (_ROLES[capture], match))
                elif capture in _MARKS:
                    self.marked[capture].update(node.id for node in nodes)
                elif capture in _SCOPES:
                    opened[nodes[0]] = capture
                elif capture == "interpolates":
                    fields = _FIELD.finditer(source, nodes[0].start_byte, nodes[0].end_byte)
                    found += ((field.start(1), Verb.USES, {Verb.USES: nodes}) for field in fields)
        scopes = self._nest_scopes(root, opened)
        self.bindings = {id: scope.bindings for id, scope in scopes.items()}
        self.first_bound = scopes[root.id].first_bound
        self._scopes = list(scopes.values())
        self._scope_starts = [scope.start for scope in self._scopes]
        for match in matches:
            if "binds" in match or "declares" in match:
                self._bind(match)
            elif "takes" in match:
                self._take(match)
        self._found = sorted(found, key=_START)
        self._facts: dict[int, Fact | None] = {}
        self._last_line = range(0), b""

    def role(self, id: int, default: Role) -> tuple[Role, bytes | None]:
        """Return a node's role and name."""
        role, match = self.roles.get(id, (default, {}))
        return role, self._words(match.get("name", ())) or None

    def facts_between(self, start: int, end: int) -> Sequence[Fact]:
        first, last = (bisect_left(self._found, offset, key=_START) for offset in (start, end))
        for index in range(first, last):
            if index not in self._facts:
                self._facts[index] = self._fact(*self._found[index])
        return list(filter(None, dict.fromkeys(map(self._facts.get, range(first, last)))))

    def _nest_scopes(
        self, root: tree_sitter.Node, found: dict[tree_sitter.Node, str]
    ) -> dict[int, _Scope]:
        outer = _Scope(FILE.decode(), -1, len(self._source) + 1)
        scopes = {root.id: outer}
        for node in sorted(found, key=lambda node: (node.start_byte, -node.end_byte)):
            while outer.parent and outer.end <= node.start_byte:
                outer = outer.parent
            function = node.start_byte if found[node] == "function" else outer.function
            is_inherited = found[node] != "namespace"
            outer = _Scope(node.type, node.start_byte, node.end_byte, outer, function, is_inherited)
            scopes[node.id] = outer
        return scopes

    def _scope_at(self, offset: int) -> _Scope:
        scope = self._scopes[bisect_right(self._scope_starts, offset) - 1]
        while scope.parent and scope.end <= offset:
            scope = scope.parent
        return scope

    def _bind(self, match: Match) -> None:
        if bound := match.get("binds"):
            # A function's name belongs to the scope around the function.
            scope = self._scope_at(match["to"][0].start_byte)
            if scope.parent and scope.start == match["to"][0].start_byte:
                scope = scope.parent
            name = self._words(bound)
            if "module" in match:
                name = _MAJOR_VERSION.sub(b"", name).rpartition(b"/")[2]
            if name != b"_":
                scope.bindings.append(Binding(name, squeeze(self._words(match["to"]))))
                self._declare(scope, bound[0], name)
        for pattern in match.get("declares", ()):
            for variable in self._variables_in(pattern):
                self._declare(self._scope_at(variable.start_byte), variable, self._text(variable))

    def _take(self, match: Match) -> None:
        scope = owner = self._scope_at(match["takes"][0].start_byte)
        while owner.is_inherited and owner.parent:
            owner = owner.parent
        binding = Binding(self._words(match["takes"]), squeeze(self._words(match.get("to", ()))))
        (scope if owner.is_inherited else owner).bindings.append(binding)

    def _declare(self, scope: _Scope, node: tree_sitter.Node, name: bytes) -> None:
        scope.first_bound[name] = min(node.start_byte, scope.first_bound.get(name, scope.end))
        self.marked["label"].add(node.id)

    def _variables_in(self, pattern: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
        is_used = pattern.id in self.marked["label"] or pattern.id in self.marked["constant"]
        if pattern.type in self._variables and not is_used:
            yield pattern
        for child in pattern.named_children:
            yield from self._variables_in(child)

    def _fact(self, start: int, verb: Verb, match: Match) -> Fact | None:
        node, scope = match[verb][0], self._scope_at(start)
        name = self._source[start : node.end_byte].strip(_QUOTES)
        if start > node.start_byte:  # It is a field of a format string.
            name = WORD.findall(name)[0]
        if verb in _NAMING:
            if verb is _USES and node.id not in self.marked["label"]:
                detail = _resolve(name, start, scope)
                return Fact(start, verb, name, detail, self._line(start), scope.function)
            return Fact(start, Verb.MENTIONS, name, b"", self._line(start), scope.function)
        if verb in _DETAILED:
            owner = match["of"][0]
            detail = b"" if owner == node and verb is Verb.HOLDS else self._words(match[verb])
            if verb in _VALUES:
                return Fact(start, verb, self._words([owner]), detail, b"", scope.function)
            return Fact(start, verb, self._words([owner]), squeeze(detail), b"", owner.start_byte)
        if verb in (Verb.ACTS, Verb.MUTATES) and self._is_quiet(match):
            return None
        detail = self._shape(match) if verb is Verb.CALLS else b""
        if verb is Verb.DEFINES and "to" in match:
            detail = squeeze(self._text(match["to"][0]))
        step = squeeze(self._text(match.get("step", [node])[0]))
        return Fact(start, verb, name, detail, step, scope.function)

    def _is_quiet(self, match: Match) -> bool:
        return any(node.id in self.marked["quiet"] for node in match.get("step", ()))

    def _shape(self, match: Match) -> bytes:
        arguments = [
            node
            for node in match["arguments"][0].children
            if node.is_named or node.type == "_"
            if not node.is_extra and node.id not in self.marked["named"]
        ]
        is_awaited = match["step"][0].id in self.marked["awaited"]
        return b"." * len(arguments) + (b"await" if is_awaited else b"")

    def _line(self, offset: int) -> bytes:
        """Return the line around an offset, or the part of it if it is very long."""
        if offset not in self._last_line[0]:
            source = self._source
            start = source.rfind(b"\n", 0, offset) + 1
            start += (offset - start) // _CONTEXT_BYTES * _CONTEXT_BYTES
            line = source[start : start + _CONTEXT_BYTES].partition(b"\n")[0]
            self._last_line = range(start, start + len(line)), squeeze(line).rstrip(b",")
        return self._last_line[1]

    def _text(self, node: tree_sitter.Node) -> bytes:
        return self._source[node.start_byte : node.end_byte]

    def _words(self, nodes: Sequence[tree_sitter.Node]) -> bytes:
        """Join the nodes' text without quotes, so that `a`, `'a'` and `"a"` are the same key."""
        if len(nodes) == 1:
            return self._text(nodes[0]).strip(_QUOTES) or b'""'
        return b" ".join(self._words([node]) for node in nodes)


def place_in_file(
    facts: Iterable[Fact], offset: int, first_bound: dict[bytes, int]
) -> Iterator[Fact]:
    """Move a chunk's facts to its offset, and resolve their uses of the file's top-level names."""
    for start, verb, name, detail, context, function in facts:
        if verb is _USES and not detail and name in first_bound:
            is_early = function < 0 and first_bound[name] > offset + start
            detail = FILE + _LATER if is_early else FILE
        yield Fact(offset + start, verb, name, detail, context, function + offset * (function >= 0))


def _resolve(name: bytes, offset: int, scope: _Scope) -> bytes:
    """Describe the local definition that a use refers to, in words that hold across versions."""
    outer = scope
    while outer.parent:
        if name in outer.first_bound and (outer.is_inherited or outer is scope):
            is_early = outer.first_bound[name] > offset and outer.function == scope.function
            return outer.kind.encode() + (_LATER if is_early else b"")
        outer = outer.parent
    return b""
