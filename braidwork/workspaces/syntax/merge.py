"""The three-way merge of a node, which recurses into the children that both sides changed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from braidwork.workspaces.syntax.additions import check_releases, interleave
from braidwork.workspaces.syntax.align import Edit, Pairs, pair_children, touching_edits
from braidwork.workspaces.syntax.calls import check_body
from braidwork.workspaces.syntax.changes import Change, changes
from braidwork.workspaces.syntax.layout import Versions, lay_out
from braidwork.workspaces.syntax.moves import Carrier, find, has_statements
from braidwork.workspaces.syntax.prose import merge_text
from braidwork.workspaces.syntax.scopes import check_scope
from braidwork.workspaces.syntax.siblings import check_siblings
from braidwork.workspaces.syntax.tree import (
    NAMED,
    WORD,
    Body,
    CannotMerge,
    Child,
    Doubt,
    Node,
    Role,
    pick,
)

_RECOGNISABLE_WORDS = 5


class Merger:
    """One attempt to merge a file. Raises `CannotMerge`, or `Carried` to ask for another."""

    def __init__(
        self, parse: Callable[[bytes], Node], base: Node, ours: Node, theirs: Node
    ) -> None:
        self.doubts: list[Doubt] = []
        self._files = base, ours, theirs
        self._carriers = (
            Carrier(parse, base, ours, theirs, editor_is_ours=True),
            Carrier(parse, base, theirs, ours, editor_is_ours=False),
        )

    def merge(self, base: Node, ours: Node, theirs: Node) -> Node:
        if theirs.text in (base.text, ours.text):
            return ours
        if ours.text == base.text:
            return theirs
        try:
            self._follow_wrapping(base, ours, theirs)
            return self._merge_parts(base, ours, theirs)
        except CannotMerge:
            # A change of layout gives way to any other, unless it would mix two indents.
            for formatted, changed in (theirs, ours), (ours, theirs):
                if formatted.reads_as(base) or formatted.reads_as(changed):
                    return changed
            raise

    def _merge_parts(self, base: Node, ours: Node, theirs: Node) -> Node:
        if not base.kind == ours.kind == theirs.kind:
            raise CannotMerge("both sides rewrote the same code")
        if not (base.body and ours.body and theirs.body):
            return replace(ours, text=merge_text(base, ours, theirs))
        check_scope(base, ours, theirs)
        check_body(base, ours, theirs)
        rows = self._match_up((base, ours, theirs), (base.body, ours.body, theirs.body))
        merged = [(self._merge_child(row), row) for row in rows]
        return ours.with_body(lay_out(merged, base.body, ours.body, theirs.body))

    def _follow_wrapping(self, base: Node, ours: Node, theirs: Node) -> None:
        """If one side put the node inside a new one, take the other side's edit there."""
        if base.rebuilt or base is self._files[0] or has_statements(base):
            return
        is_code = bool(WORD.search(base.text))
        for carrier, edited, wrapper in zip(
            self._carriers, (ours, theirs), (theirs, ours), strict=True
        ):
            if is_code and base.squeezed in wrapper.squeezed and any(find(wrapper, [base])):
                carrier.carry([base], [edited], (base, wrapper))
                raise CannotMerge("one side wrapped what the other rewrote")

    def _match_up(self, nodes: Sequence[Node], bodies: Sequence[Body]) -> list[Versions]:
        """List the merged node's children in order, each with the versions that it comes from."""
        old, our, their = (body.children for body in bodies)
        our_pairs, their_pairs = pair_children(old, our), pair_children(old, their)
        our_changes, their_changes = changes(old, our, our_pairs), changes(old, their, their_pairs)
        our_own, their_own, shared = self._share_out(our_changes, their_changes)
        if not nodes[0].rebuilt:
            self._follow_moves(0, nodes[0], nodes[2], our_own, their_pairs)
            self._follow_moves(1, nodes[0], nodes[1], their_own, our_pairs)
        kept = {}
        for index, child in enumerate(old):
            our_child = our[our_pairs[index]] if index in our_pairs else None
            their_child = their[their_pairs[index]] if index in their_pairs else None
            if our_child and their_child:
                kept[index] = Versions(child, our_child, their_child)
            elif not (survivor := our_child or their_child):
                self._check_gone(child, [*our_own, *their_own])
            elif survivor.comment.split() != child.comment.split():
                raise CannotMerge("one side deleted what the other changed")
        if our_own and their_own:
            self.doubts += check_siblings(bodies, our_own, their_own)
            if _are_parts(our_own, their_own):
                self.doubts.append(Doubt.PARTS)
        our_edits, their_edits = _edits([*our_own, *shared]), _edits(their_own)
        rows = interleave(kept, our_edits, their_edits, bodies[1], bodies[2])
        _check_unique(rows, our, their)
        self.doubts += check_releases(bodies[0], rows)
        return rows

    def _share_out(
        self, ours: list[Change], theirs: list[Change]
    ) -> tuple[list[Change], list[Change], list[Change]]:
        """Return the changes that only we made, that only they made, and that both made."""
        shared, covered = [], set[int]()
        for our, their in touching_edits(ours, theirs):
            within = [a for a, b in ((our, their), (their, our)) if _includes(b, a)]
            covered.update(map(id, within))
            if len(within) == 2:
                shared.append(our)
            elif within and within[0].added:
                self.doubts.append(Doubt.INCLUDED)
        our_own, their_own = ([c for c in side if id(c) not in covered] for side in (ours, theirs))
        return our_own, their_own, shared

    def _follow_moves(
        self, editor: int, base: Node, mover: Node, edits: list[Change], mover_pairs: Pairs
    ) -> None:
        """Carry over any edit to children that the mover no longer has at their place."""
        assert base.body and mover.body
        carrier, old = self._carriers[editor], base.body.children
        for change in edits:
            margin = 0 if change.is_inside else 1
            if any(i in mover_pairs for i in range(change.start - margin, change.end + margin)):
                continue
            if change.is_inside and (name := (before := change.removed[0].node).name):
                namesakes = [c.node for c in mover.body.children if c.node.name == name]
                if len(namesakes) == 1 == sum(child.node.name == name for child in old):
                    after = change.added[0].node
                    merged = self.merge(before, *[after, namesakes[0]][:: -1 if editor else 1])
                    carrier.replace([before], [after], namesakes, merged.text)
            carrier.carry_change(change, old, (base, mover))

    def _check_gone(self, child: Child, own_changes: list[Change]) -> None:
        """Check that a child that neither side has in its place was not moved by only one."""
        added = (new for change in own_changes if not change.is_inside for new in change.added)
        if child.role is not Role.COMMENT and any(new.key == child.key for new in added):
            raise CannotMerge("one side moved what the other moved or deleted")
        if child.role > Role.IMPORT and len(WORD.findall(child.node.text)) >= _RECOGNISABLE_WORDS:
            old, our, their = (file.squeezed.count(child.node.squeezed) for file in self._files)
            if min(our, their) < old <= max(our, their):
                raise CannotMerge("one side moved what the other moved or deleted")

    def _merge_child(self, row: Versions) -> Child:
        base, ours, theirs = row
        if not (ours and theirs):
            return row.either
        origin = base.node if base else _common_part(ours.node, theirs.node)
        node = self.merge(origin, ours.node, theirs.node)
        comment = _merge_comment(base.comment if base else b"", ours.comment, theirs.comment)
        separator = ours.separator or theirs.separator
        return replace(ours, node=node, comment=comment, separator=separator)


def _merge_comment(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    if ours != base and ours.split() in (base.split(), theirs.split()):
        return ours if theirs == base else theirs  # A formatter realigned it.
    return ours if theirs != base and theirs.split() == base.split() else pick(base, ours, theirs)


def _are_parts(ours: list[Change], theirs: list[Change]) -> bool:
    """Check whether the sides changed different parts of one definition or expression."""
    parts = {Role.PART, Role.POSITIONAL}
    if any(Role.PART in change.roles for change in (*ours, *theirs)):
        parts.add(Role.IMPORT)  # Beside a body it is a derive, which asks something of each field.
    our, their = (
        {c.start for c in side if c.roles & parts and any(c.pieces)} for side in (ours, theirs)
    )
    return bool(our and their) and len(our | their) > 1


def _common_part(ours: Node, theirs: Node) -> Node:
    """Build a base for an import or section that both sides added, from what they share."""
    if ours.reads_as(theirs):
        return theirs
    if not (ours.body and theirs.body):
        raise CannotMerge("both sides added different things at one place")
    our, their = ours.body.children, theirs.body.children
    children = [
        replace(our[i], node=_common_part(our[i].node, their[j].node), comment=b"")
        for i, j in sorted(pair_children(our, their).items())
    ]
    # Where brackets differ, the side that has them must count as the one that changed.
    plainer = min(ours.body, theirs.body, key=lambda body: len(body.opening + body.closing))
    return replace(ours.with_body(replace(plainer, children=children)), read_facts=tuple)


def _includes(larger: Change, change: Change) -> bool:
    """Check whether one side did all that the other did at this place, and perhaps more."""
    before, after = change.start - larger.start, larger.end - change.end
    size, extra = len(change.added), len(larger.added) - len(change.added)
    if min(before, after, extra) < 0 or larger.is_inside != change.is_inside:
        return False
    if (before or after or extra) and Role.POSITIONAL in larger.roles:
        return False
    if not change.added:
        return not larger.added
    # An item that one side added must keep the index that it has there.
    places = [0] * (not before) + [extra] * (not after and Role.ITEM not in larger.roles)
    return any(
        all(
            a.node.reads_as(b.node) and a.comment.split() == b.comment.split()
            for a, b in zip(larger.added[first : first + size], change.added, strict=True)
        )
        for first in places
    )


def _check_unique(rows: list[Versions], ours: Sequence[Child], theirs: Sequence[Child]) -> None:
    merged, our, their = (
        Counter(child.key for child in children if child.role in NAMED)
        for children in ([row.either for row in rows], ours, theirs)
    )
    if merged - (our | their):
        raise CannotMerge("both sides added the same thing, in different places")


def _edits(changes: list[Change]) -> list[Edit[Child]]:
    return [change for change in changes if not change.is_inside]
