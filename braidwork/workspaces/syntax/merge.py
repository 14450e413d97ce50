"""The three-way merge of a node, which recurses into the children that both sides changed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from braidwork.workspaces.syntax.additions import check_edits, check_moves, interleave
from braidwork.workspaces.syntax.align import Edit, edits, pair_children
from braidwork.workspaces.syntax.layout import Versions, lay_out
from braidwork.workspaces.syntax.prose import merge_text
from braidwork.workspaces.syntax.scopes import check_scope
from braidwork.workspaces.syntax.tree import Body, CannotMerge, Child, Node, Role, pick


def merge_nodes(base: Node, ours: Node, theirs: Node, *, statements: bool) -> Node:
    if theirs.text in (base.text, ours.text):
        return ours
    if ours.text == base.text:
        return theirs
    if not base.kind == ours.kind == theirs.kind:
        raise CannotMerge("both sides rewrote the same code")
    if not (base.body and ours.body and theirs.body):
        return replace(ours, text=merge_text(base, ours, theirs))
    check_scope(base, ours, theirs)
    rows = _match_up(base.body, ours.body, theirs.body, statements)
    merged = [(_merge_child(row, statements), row) for row in rows]
    return ours.with_body(lay_out(merged, base.body, ours.body, theirs.body))


def _match_up(base: Body, ours: Body, theirs: Body, statements: bool) -> list[Versions]:
    """List the merged node's children in order, each with the versions that it comes from."""
    old = base.children
    our_pairs, their_pairs = pair_children(old, ours.children), pair_children(old, theirs.children)
    our_edits = edits(our_pairs, old, ours.children)
    their_edits = edits(their_pairs, old, theirs.children)
    kept = {}
    for index, child in enumerate(old):
        our = ours.children[our_pairs[index]] if index in our_pairs else None
        their = theirs.children[their_pairs[index]] if index in their_pairs else None
        if our and their:
            kept[index] = Versions(child, our, their)
        elif (survivor := our or their) and survivor.content != child.content:
            raise CannotMerge("one side deleted what the other changed")
    our_own, their_own = _unshared(our_edits, their_edits), _unshared(their_edits, our_edits)
    check_edits(old, our_own, their_own, statements=statements)
    gone = {child.key for i, child in enumerate(old) if i not in our_pairs and i not in their_pairs}
    check_moves(gone, [*our_own, *their_own])
    _check_lines(old, kept, our_own, their_own)
    return interleave(kept, our_edits, their_own, ours, theirs)


def _merge_child(row: Versions, statements: bool) -> Child:
    base, ours, theirs = row
    if not (ours and theirs):
        return row.either
    origin = base.node if base else _common_part(ours.node, theirs.node)
    node = merge_nodes(origin, ours.node, theirs.node, statements=statements)
    comment = pick(base.comment if base else b"", ours.comment, theirs.comment)
    return replace(ours, node=node, comment=comment, separator=ours.separator or theirs.separator)


def _common_part(ours: Node, theirs: Node) -> Node:
    """Build a base for an import or section that both sides added, from what they share."""
    if ours.text == theirs.text:
        return ours
    if not (ours.body and theirs.body):
        raise CannotMerge("both sides added different things at one place")
    our, their = ours.body.children, theirs.body.children
    children = [
        replace(our[i], node=_common_part(our[i].node, their[j].node), comment=b"")
        for i, j in sorted(pair_children(our, their).items())
    ]
    # Where brackets differ, the side that has them must count as the one that changed.
    plainer = min(ours.body, theirs.body, key=lambda body: len(body.opening + body.closing))
    return ours.with_body(replace(plainer, children=children))


def _unshared(own: list[Edit[Child]], other: list[Edit[Child]]) -> list[Edit[Child]]:
    """Return the edits of one side that the other side did not also make."""

    def effect(edit: Edit[Child]) -> tuple[int, int, tuple[bytes, ...]]:
        return edit.start, edit.end, tuple(child.content for child in edit.added)

    shared = set(map(effect, other))
    return [edit for edit in own if effect(edit) not in shared]


def _check_lines(
    old: Sequence[Child],
    kept: dict[int, Versions],
    our_edits: list[Edit[Child]],
    their_edits: list[Edit[Child]],
) -> None:
    """Refuse to merge `c + b` and `a + d` (from `a + b`) into `c + d`, which nobody wrote.

    Changes to different parts of a line are combined only if the parts have names.
    """
    starts = [0, *accumulate(bytes(child).count(b"\n") for child in old)]
    lines = [start + c.gap.count(b"\n") for start, c in zip(starts, old, strict=False)]
    lines.append(starts[-1])

    def rewrites(side: int, own_edits: list[Edit[Child]]) -> dict[int, set[int]]:
        """Map each line to the children that a side changed there. A new child is `-side`."""
        parts: dict[int, set[int]] = {}
        for index, row in kept.items():
            texts = [child.node.text for child in row if child]
            is_own_change = texts[side] != texts[0] and texts[1] != texts[2]
            if is_own_change and old[index].role in (Role.POSITIONAL, Role.ITEM):
                line = lines[index] + _first_changed_line(texts[0], texts[side])
                parts.setdefault(line, set()).add(index)
        for edit in own_edits:
            if any(c.role is Role.POSITIONAL for c in (*old[edit.start : edit.end], *edit.added)):
                parts.setdefault(lines[edit.start], set()).add(-side)
        return parts

    ours, theirs = rewrites(1, our_edits), rewrites(2, their_edits)
    if any(len(ours[line] | theirs[line]) > 1 for line in ours.keys() & theirs.keys()):
        raise CannotMerge("both sides rewrote the same line")


def _first_changed_line(old: bytes, new: bytes) -> int:
    pairs = zip(old.split(b"\n"), new.split(b"\n"), strict=False)
    return next((line for line, (a, b) in enumerate(pairs) if a != b), old.count(b"\n") + 1)
