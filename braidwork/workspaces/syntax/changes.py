"""Describes what one side changed in a list of siblings: where, and with what effects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from braidwork.workspaces.syntax.align import Edit, Pairs, edits, pair_children
from braidwork.workspaces.syntax.facts import Fact, new_facts
from braidwork.workspaces.syntax.tree import Child, Node, Role

Pieces = tuple[list[Node], list[Node]]
"""The nodes that a change removed, and those that it added."""

_INERT = (Role.COMMENT, Role.DOCSTRING, Role.DEFINITION, Role.IMPORT)


@dataclass(frozen=True)
class Change(Edit[Child]):
    """An edit to the list, or a change inside the one child `base[start]`."""

    removed: Sequence[Child]
    is_inside: bool = False

    @property
    def is_insertion(self) -> bool:
        return self.start == self.end

    @cached_property
    def roles(self) -> set[Role]:
        return {child.role for child in (*self.removed, *self.added)} - {Role.COMMENT}

    @cached_property
    def pieces(self) -> Pieces:
        if self.is_inside:
            return pieces(self.removed[0].node, self.added[0].node)
        return _code(self.removed), _code(self.added)

    @cached_property
    def gained(self) -> list[Fact]:
        """What the new code does when it runs, and the old code did not."""
        return new_facts(*self._effects)

    @cached_property
    def lost(self) -> list[Fact]:
        return new_facts(*self._effects[::-1])

    @cached_property
    def _effects(self) -> tuple[list[Fact], list[Fact]]:
        if self.is_inside and self.roles.issubset(_INERT):
            return [], []
        old, new = self.pieces
        return list(_effects(old, self.removed)), list(_effects(new, self.added))


def changes(old: Sequence[Child], new: Sequence[Child], pairs: Pairs) -> list[Change]:
    """List a side's changes in order. A change of layout alone is none."""
    found = [Change(e.start, e.end, e.added, old[e.start : e.end]) for e in edits(pairs, old, new)]
    found += (
        Change(i, i + 1, [new[j]], [old[i]], is_inside=True)
        for i, j in pairs.items()
        if not old[i].node.reads_as(new[j].node)
    )
    return sorted(found, key=lambda change: (change.start, change.end))


def pieces(old: Node, new: Node) -> Pieces:
    """Narrow a change down to the smallest statements and named parts that contain it."""
    if old.role in (Role.COMMENT, Role.DOCSTRING) or old.reads_as(new):
        return [], []
    if old.kind != new.kind or not (old.body and new.body):
        return [old], [new]
    removed, added = [], []
    before, after = old.body.children, new.body.children
    for change in changes(before, after, pair_children(before, after)):
        removed += change.pieces[0]
        added += change.pieces[1]
    if any(node.role is Role.POSITIONAL for node in (*removed, *added)):
        return [old], [new]
    return removed, added


def _code(children: Iterable[Child]) -> list[Node]:
    return [child.node for child in children if child.role is not Role.COMMENT]


def _effects(nodes: Iterable[Node], children: Sequence[Child]) -> Iterator[Fact]:
    """Yield the nodes' facts, but not those of a function that the children merely define."""
    for node in nodes:
        if node.role not in _INERT:
            yield from (fact for fact in node.facts if fact.function < children[0].node.start)
