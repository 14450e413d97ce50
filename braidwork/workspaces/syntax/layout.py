"""Restores white space and commas between merged children, in the style that the sides used."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from braidwork.workspaces.syntax.tree import Body, Child, Role, pick


class Versions(NamedTuple):
    """The base, our and their version of one child of a merged node."""

    base: Child | None
    ours: Child | None
    theirs: Child | None

    @property
    def either(self) -> Child:
        child = self.ours or self.theirs
        assert child
        return child


def lay_out(merged: Sequence[tuple[Child, Versions]], base: Body, ours: Body, theirs: Body) -> Body:
    spacing = _Spacing(base, ours, theirs)
    children: list[Child] = []
    for child, versions in merged:
        gap = spacing.between(children[-1], versions) if children else spacing.first
        children.append(replace(child, gap=gap))
    opening = pick(base.opening, ours.opening, theirs.opening)
    closing = _merge_white_space(base.closing, ours.closing, theirs.closing)
    if ours.delimiter:
        # A trailing comma depends on line wrapping, so follow the sides with this closing bracket.
        matching = [body for body in (ours, theirs) if body.closing == closing]
        old, our, their = (_has_trailing_comma(body) for body in (base, matching[0], matching[-1]))
        children = _with_delimiters(children, ours.delimiter, trailing=pick(old, our, their))
    return Body(opening, children, closing, ours.delimiter, ours.indent)


class _Spacing:
    def __init__(self, base: Body, ours: Body, theirs: Body) -> None:
        self.ours, self.theirs = ours, theirs
        self.first = _merge_white_space(_first_gap(base), _first_gap(ours), _first_gap(theirs))
        """The gap before the first child. It stays in place whichever child comes first."""
        neighbours = [pair for body in (base, ours, theirs) for pair in pairwise(body.children)]
        self.before = {second: first for first, second in neighbours}
        self.after = dict(neighbours)

    def between(self, previous: Child, versions: Versions) -> bytes:
        base, ours, theirs = (c.gap if c and c in self.before else None for c in versions)
        if versions.base and ours is not None and theirs is not None:
            return self._kept_gap(previous, versions, _merge_white_space(base, ours, theirs))
        child = versions.either
        gap = ours if ours is not None else theirs
        if versions.base:
            return child.gap if gap is None else gap
        side = self.ours if versions.ours else self.theirs
        if side.delimiter and (b"\n" in _first_gap(side)) != (b"\n" in self.first):
            # The other side wrapped or unwrapped the list.
            return previous.gap or b" "
        if gap is None:
            gap = self.after[child].gap if child in self.after else self._usual_gap(child)
        is_grouped = child.role in (Role.IMPORT, Role.ENTRY)
        return self._grouped_gap(previous, child, gap) if is_grouped else gap

    def _grouped_gap(self, previous: Child, child: Child, gap: bytes) -> bytes:
        """Choose the gap for an import or entry. Only the first of a group is set apart."""
        if previous.role is child.role:
            return gap if self._follows_same_role(child) else _without_blank_lines(gap)
        while self._follows_same_role(child):
            child = self.before[child]
        return child.gap if child in self.before else gap

    def _follows_same_role(self, child: Child) -> bool:
        return child in self.before and self.before[child].role is child.role

    def _kept_gap(self, previous: Child, versions: Versions, merged: bytes) -> bytes:
        """Return the merged gap, or one side's gap if only that side has these two adjacent."""
        gaps = [c.gap for c in versions[1:] if c and self.before[c].key == previous.key]
        has_same_wrapping = len(gaps) == 1 and (b"\n" in gaps[0]) == (b"\n" in merged)
        return gaps[0] if has_same_wrapping else merged

    def _usual_gap(self, only_child: Child) -> bytes:
        """Choose a gap for an only child, which has no neighbour to copy one from."""
        if b"\n" in only_child.gap:
            blank_lines = only_child.role is Role.SECTION
            return only_child.gap if blank_lines else _without_blank_lines(only_child.gap)
        if self.ours.delimiter or self.ours.opening:
            return b" "
        newline = b"\r\n" if b"\r\n" in bytes(self.ours) else b"\n"
        is_long = only_child.role is Role.DEFINITION and b"\n" in only_child.node.text
        return newline * (3 if is_long else 1) + self.ours.indent


def _first_gap(body: Body) -> bytes:
    return body.children[0].gap if body.children else b""


def _merge_white_space(base: bytes | None, ours: bytes, theirs: bytes) -> bytes:
    """Merge white space, which never conflicts: if both sides changed it, take the most lines."""
    if base in (ours, theirs):
        return theirs if ours == base else ours
    return max(ours, theirs, key=lambda gap: gap.count(b"\n"))


def _without_blank_lines(gap: bytes) -> bytes:
    return gap[max(gap.rfind(b"\r\n" if b"\r\n" in gap else b"\n"), 0) :]


def _has_trailing_comma(body: Body) -> bool:
    return any(child.separator for child in body.code[-1:])


def _with_delimiters(children: list[Child], delimiter: bytes, trailing: bool) -> list[Child]:
    code = [index for index, child in enumerate(children) if child.role is not Role.COMMENT]
    usual = next((child.separator for child in children if child.separator), delimiter)
    for index in code:
        separator = (children[index].separator or usual) if trailing or index < code[-1] else b""
        children[index] = replace(children[index], separator=separator)
    return children
