"""Decides whether the two sides' changes to one list of siblings can all be made.

Each check raises `CannotMerge`, or yields the reasons why the merge is only plausible.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, product, starmap

from braidwork.workspaces.syntax.additions import JOINED, KEPT_ONCE, is_alphabetical
from braidwork.workspaces.syntax.align import any_alike, touching_edits
from braidwork.workspaces.syntax.changes import Change
from braidwork.workspaces.syntax.statements import check_distant, check_effects, check_neighbours
from braidwork.workspaces.syntax.tree import Body, CannotMerge, Child, Doubt, Role
from braidwork.workspaces.syntax.values import check_numbers, check_values
from braidwork.workspaces.syntax.vocabulary import are_opposites

_UNNAMED = {Role.POSITIONAL, Role.ITEM}
# Fewer items than this are too often in alphabetical order by chance.
_SORTED_ON_PURPOSE = 5
_DISTINCT_COMMENT_BYTES = 20
_ORDERED_PATTERN = re.compile(rb"""-?"?!|r?["']?[\^/]*\.?\*\$?"?$""")
_CONTENT = re.compile(rb'"[^"]*"|[^"()\[\]{},]+')
_PLAIN_ITEM = re.compile(rb"""(- )?["']?[\w@][\w@./-]*["']?""")


def check_siblings(
    bodies: Sequence[Body], ours: list[Change], theirs: list[Change]
) -> Iterator[Doubt]:
    """Check the changes that only one side made. `bodies` are the base's, ours and theirs."""
    base = bodies[0]
    _check_twins(ours, theirs)
    _check_comments(ours, theirs)
    _check_something_is_left(base, ours, theirs)
    yield from _check_positions(ours, theirs)
    _check_shapes(bodies, ours, theirs)
    yield from _check_swept(base, ours, theirs)
    _check_lines(base, ours, theirs)
    check_values(base, ours, theirs)
    check_distant(ours, theirs)
    for our, their in touching_edits(ours, theirs):
        if our.is_inside and their.is_inside and our.start == their.start:
            continue  # That child is merged in its turn.
        if our.overlaps(their):
            _check_overlap(our, their)
        if _strands_comment(our, their) or _strands_comment(their, our):
            raise CannotMerge("one side commented on what the other moved or deleted")
        if not (our.roles or their.roles) and our.is_insertion and their.is_insertion:
            raise CannotMerge("both sides added a comment on the same code")
        if not (our.roles and their.roles):
            continue
        if Role.ITEM in our.roles & their.roles:
            _check_items(our, their)
        if our.is_insertion and their.is_insertion:
            yield from _check_order(bodies, our, their)
            yield from check_effects(our, their)
        elif our.is_inside and their.is_inside and our.roles | their.roles <= {Role.KEY, Role.SLOT}:
            check_numbers(our, their)
            yield Doubt.NEIGHBOURS
        if our.roles | their.roles != {Role.CASE}:  # Only one of the branches runs.
            yield from check_neighbours(our, their)


def _check_twins(ours: list[Change], theirs: list[Change]) -> None:
    """Check what both sides added, which can be kept once only if it has a name and one body."""
    our_added, their_added = _added(ours), _added(theirs)
    twins = {child.key for child in our_added} & {child.key for child in their_added}
    our_twins, their_twins = (
        sorted((c for c in added if c.key in twins and c.role not in JOINED), key=lambda c: c.key)
        for added in (our_added, their_added)
    )
    if any(child.role not in KEPT_ONCE for child in (*our_twins, *their_twins)):
        # With two `"-o"` arguments or two `count += 1`, once or twice could be meant.
        raise CannotMerge("both sides added the same thing next to different siblings")
    if len(our_twins) != len(their_twins) or not all(
        a.node.reads_as(b.node) for a, b in zip(our_twins, their_twins, strict=True)
    ):
        raise CannotMerge("both sides added the same name with different bodies")
    our_unnamed, their_unnamed = (
        [c.node for c in added if c.role in (Role.STATEMENT, Role.ENTRY) and c.key not in twins]
        for added in (our_added, their_added)
    )
    if any_alike(our_unnamed, their_unnamed):
        raise CannotMerge("both sides added nearly the same thing")


def _check_comments(ours: list[Change], theirs: list[Change]) -> None:
    """Refuse to repeat a comment that both sides added, unless each is about new code."""
    for one, other in (ours, theirs), (theirs, ours):
        alone = {child.key for change in one if not change.roles for child in change.added}
        added = {child.key for change in other for child in change.added}
        if any(len(comment) >= _DISTINCT_COMMENT_BYTES for comment in alone & added):
            raise CannotMerge("both sides added the same comment, in different places")


def _strands_comment(one: Change, other: Change) -> bool:
    ends_in_comment = any(child.role is Role.COMMENT for child in one.added[-1:])
    deletes_code = bool(other.roles) and not other.added
    return ends_in_comment and deletes_code and other.start <= one.end < other.end


def _check_something_is_left(base: Body, ours: list[Change], theirs: list[Change]) -> None:
    everything = {child for child in base.code if child.role is not Role.DOCSTRING}
    our_left, their_left = everything - set(_removed(ours)), everything - set(_removed(theirs))
    if our_left and their_left and not our_left & their_left:
        raise CannotMerge("each side deleted what the other kept, and nothing is left")


def _check_positions(ours: list[Change], theirs: list[Change]) -> Iterator[Doubt]:
    """Check the children that both sides' insertions and deletions renumber, however far apart."""
    our_roles, their_roles = (
        {role for change in side if not change.is_inside for role in change.roles}
        for side in (ours, theirs)
    )
    for one, other in (our_roles, their_roles), (their_roles, our_roles):
        if Role.POSITIONAL in one and other & {Role.POSITIONAL, Role.CASE}:
            raise CannotMerge("both sides changed the positional children")
    if Role.ITEM in our_roles & their_roles:
        yield Doubt.ITEMS
    if Role.SLOT in our_roles & their_roles:
        yield Doubt.SLOTS


def _check_shapes(bodies: Sequence[Body], ours: list[Change], theirs: list[Change]) -> None:
    """Refuse a new member in a shape, such as a tuple's length, that the other side gave up."""
    for side, one, other in (bodies[1], ours, theirs), (bodies[2], theirs, ours):
        changed = _shapes(child for c in one if c.added for child in c.removed)
        stale = {shape for shape in _shapes(_added(other)) if changed[shape] > 1}
        if stale and stale - _shapes(side.code).keys():
            raise CannotMerge("one side rewrote all code of one form, and the other added more")


def _shapes(children: Iterable[Child]) -> Counter[bytes]:
    values = (child.node for child in children if child.role in (Role.KEY, Role.MEMBER, Role.ITEM))
    return Counter(_CONTENT.sub(b"", node.squeezed) for node in values)


def _check_swept(base: Body, ours: list[Change], theirs: list[Change]) -> Iterator[Doubt]:
    """Doubt a new child if the other side changed most of its like, as it may have the old form."""
    for one, other in (ours, theirs), (theirs, ours):
        changed = Counter(child.role for c in one if c.added for child in c.removed)
        for role in {child.role for child in _added(other)} - {Role.IMPORT}:
            if changed[role] > max(1, sum(child.role is role for child in base.code) / 2):
                yield Doubt.SWEPT


def _check_overlap(our: Change, their: Change) -> None:
    added = {child.role for child in (*our.added, *their.added)}
    if our.is_inside or their.is_inside:
        raise CannotMerge("one side deleted what the other changed")
    if not added:
        return
    replaces = any(change.added and change.removed for change in (our, their))
    # A new name can outlive its deleted neighbours; a new statement depends on them.
    if max(added) > Role.DEFINITION or (replaces and not _are_independent(our, their)):
        raise CannotMerge("both sides rewrote the same code")


def _are_independent(our: Change, their: Change) -> bool:
    """Check that no child was replaced twice, or replaced by one side and deleted by the other."""
    if our.is_insertion or their.is_insertion:
        return True
    # Whether an import is still needed is seen from the names that are used.
    shared = set(our.removed) & set(their.removed)
    return our.roles | their.roles == {Role.IMPORT} and all(c.role is Role.IMPORT for c in shared)


def _check_items(our: Change, their: Change) -> None:
    """Refuse to delete or replace an item next to a change that may count on it, as on a flag."""
    for one, other in (our, their), (their, our):
        if one.removed and not one.is_inside and not other.is_inside:
            raise CannotMerge("both sides changed one place in a list whose order may have meaning")


def _check_order(bodies: Sequence[Body], our: Change, their: Change) -> Iterator[Doubt]:
    """Check two insertions at one place, for whose order neither side has vouched."""
    roles = our.roles | their.roles
    if Role.POSITIONAL in roles:
        raise CannotMerge("neither side's addition can come first")
    if Role.ITEM in our.roles & their.roles:
        items = [child for body in bodies for child in body.code]
        if not (
            len(bodies[0].code) >= _SORTED_ON_PURPOSE
            and all(map(is_alphabetical, bodies))
            and all(_PLAIN_ITEM.fullmatch(child.node.text) for child in items)
        ):
            raise CannotMerge("both sides added to a list whose order may have meaning")
        yield Doubt.SORTED
    elif Role.ITEM in roles:
        yield Doubt.ITEMS
    patterns = (c.key for c in _added([our, their]) if c.role in (Role.KEY, Role.MEMBER))
    if any(map(_ORDERED_PATTERN.match, patterns)):
        raise CannotMerge("a negated or catch-all pattern depends on its place")
    keys = ([c.key for c in change.added if c.role is Role.KEY] for change in (our, their))
    if any(starmap(are_opposites, product(*keys))):
        yield Doubt.OPPOSITES
    if Role.CASE in roles:
        cases = _added([our, their])
        subjects = {case.key.rpartition(b" ")[0] for case in cases}
        before = [c for c in bodies[0].children[: our.start] if c.role is not Role.COMMENT][-1:]
        may_fall_in = any(
            c.node.kind == cases[0].node.kind and c.role is not Role.CASE for c in before
        )
        if roles != {Role.CASE} or len(subjects) > 1 or may_fall_in:
            raise CannotMerge("one side's new branch may shadow the other's")
        yield Doubt.STATEMENTS


def _check_lines(base: Body, ours: list[Change], theirs: list[Change]) -> None:
    """Refuse to merge `c + b` and `a + d` (from `a + b`) into `c + d`, which nobody wrote.

    Two changes to unnamed parts conflict on one line. Two rewrites also conflict on neighbouring
    lines, or as plain values of one sequence, since wrapping a line changes nothing.
    """
    ours, theirs = ([c for c in side if _changes_unnamed(c)] for side in (ours, theirs))
    if not (ours and theirs):
        return
    starts = [0, *accumulate(bytes(child).count(b"\n") for child in base.children)]
    lines = {id(change): _lines(change, starts) for change in (*ours, *theirs)}
    for our, their in product(ours, theirs):
        if our.start == their.start and our.end == their.end:
            continue
        (our_first, our_last), (their_first, their_last) = lines[id(our)], lines[id(their)]
        distance = max(our_first - their_last, their_first - our_last)
        are_rewrites = _is_rewrite(our) and _is_rewrite(their)
        are_values = are_rewrites and base.delimiter and all(map(_is_plain_value, (our, their)))
        if distance <= 0 or (are_rewrites and distance == 1) or are_values:
            raise CannotMerge("both sides rewrote the same expression")


def _changes_unnamed(change: Change) -> bool:
    if change.is_insertion:
        return Role.POSITIONAL in change.roles
    return bool(change.roles & _UNNAMED) and any(change.pieces)


def _is_rewrite(change: Change) -> bool:
    return any(node.role >= Role.ITEM for node in change.pieces[0])


def _is_plain_value(change: Change) -> bool:
    return bool(change.added) and b"\n" not in change.removed[0].node.text


def _lines(change: Change, starts: Sequence[int]) -> tuple[int, int]:
    """Return the first and last line of the base that a change affects."""
    if change.is_insertion:
        line = starts[change.start] + (b"\n" in change.added[0].gap)
        return line, line
    first = starts[change.start] + change.removed[0].gap.count(b"\n")
    if not change.is_inside:
        return first, starts[change.end]
    old, new = (children[0].node.text.split(b"\n") for children in (change.removed, change.added))
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    head = min(head, len(old) - 1)  # Lines that are added at the end count as a change to the last.
    return first + head, first + max(head, len(old) - 1 - tail)


def _common_start(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (a, b) in pairs if a.strip() != b.strip()), min(len(old), len(new)))


def _added(changes: list[Change]) -> list[Child]:
    added = (child for change in changes if not change.is_inside for child in change.added)
    return [child for child in added if child.role is not Role.COMMENT]


def _removed(changes: list[Change]) -> list[Child]:
    return [child for change in changes if not change.is_inside for child in change.removed]
