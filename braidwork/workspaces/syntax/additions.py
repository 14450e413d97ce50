"""Puts both sides' additions to a list of siblings in order, and joins those that are the same."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from braidwork.workspaces.syntax.align import Edit
from braidwork.workspaces.syntax.layout import Versions
from braidwork.workspaces.syntax.tree import NAMED, Body, CannotMerge, Child, Doubt, Role

Run = Sequence[Child]
"""The consecutive children that one side added at one place."""

JOINED = {Role.IMPORT, Role.SECTION}
KEPT_ONCE = {Role.DOCSTRING, Role.DIVIDER, Role.MEMBER, Role.ENTRY, Role.CASE, *NAMED}
_SOURCE = re.compile(rb"""['"](.*)['"]""")


def interleave(
    kept: dict[int, Versions],
    our_edits: list[Edit[Child]],
    their_edits: list[Edit[Child]],
    ours: Body,
    theirs: Body,
) -> list[Versions]:
    """Insert both sides' additions among the children that both kept."""
    our_runs = {(edit.start, edit.end): edit.added for edit in our_edits}
    their_runs = {(edit.start, edit.end): edit.added for edit in their_edits}
    # A long list that is sorted by hand has a few slips.
    is_sorted = all(is_alphabetical(body, slips=len(body.code) // 10) for body in (ours, theirs))
    from_ours = set(ours.children)
    places = {(index, index + 1): [row] for index, row in kept.items()}
    for place in our_runs.keys() | their_runs.keys():
        run = _order(our_runs.get(place, ()), their_runs.get(place, ()), is_sorted)
        places[place] = [
            Versions(None, child, None) if child in from_ours else Versions(None, None, child)
            for child in run
        ]
    return _join_duplicates(row for place in sorted(places) for row in places[place])


def check_releases(base: Body, rows: Sequence[Versions]) -> Iterator[Doubt]:
    """Check that if each side added a release of its own, the newest still comes first."""
    releases = [row for row in rows if row.either.node.release]
    if all(row.ours for row in releases) or all(row.theirs for row in releases):
        return
    before, after = (
        sum(a < b for a, b in pairwise(filter(None, (child.node.release for child in children))))
        for children in (base.children, [row.either for row in releases])
    )
    if after > before:
        raise CannotMerge("both sides added a release, and their order is not clear")
    yield Doubt.RELEASES


def _order(ours: Run, theirs: Run, is_sorted: bool) -> Run:
    """Order both sides' additions at one place. Ours go first unless a rule says otherwise."""
    if not (ours and theirs):
        return ours or theirs
    if _roles([*ours, *theirs]) <= {Role.KEY, Role.MEMBER, Role.ITEM, Role.ENTRY} and is_sorted:
        return list(heapq.merge(ours, theirs, key=_alphabetical))
    if all(child.node.release for child in (*ours, *theirs)):
        return list(heapq.merge(ours, theirs, key=lambda child: child.node.release, reverse=True))
    (our_header, our_imports, our_rest) = _split(ours)
    (their_header, their_imports, their_rest) = _split(theirs)
    our_contents = {child.content for child in our_header}
    their_header = [c for c in their_header if c.content not in our_contents]
    imports = heapq.merge(our_imports, their_imports, key=_import_order)
    first, second = sorted([our_rest, their_rest], key=_rank)
    return [*our_header, *their_header, *imports, *first, *second]


def _split(run: Run) -> tuple[Run, Run, Run]:
    """Split a run into its opening comments and docstring, its imports, and the rest."""
    size = len(list(takewhile(lambda child: child.role <= Role.DOCSTRING, run)))
    # A comment right above a definition is about that definition, and stays with it.
    while size and run[size - 1].role is Role.COMMENT:
        if size < len(run) and (run[size].role is Role.IMPORT or _opens_paragraph(run[size])):
            break
        size -= 1
    imports = list(takewhile(lambda child: child.role is Role.IMPORT, run[size:]))
    return run[:size], imports, run[size + len(imports) :]


def _rank(run: Run) -> tuple[bool, Role, bool]:
    """Return a run's sort key. A run that ends in a comment must stay next to what follows.

    Keys under a new comment or blank line go last, or the other side's would seem to be of them.
    """
    if not run:
        return False, Role.COMMENT, False
    last = max(_roles(run))
    opens_group = last <= Role.ENTRY and (run[0].role is Role.COMMENT or _opens_paragraph(run[0]))
    return run[-1].role is Role.COMMENT, last, opens_group


def _import_order(child: Child) -> tuple[bool, bool, bool, bool, bool, bytes]:
    """Return a sort key that follows isort and similar tools, so that a lint check still passes."""
    text = child.node.text
    source = _SOURCE.search(text)
    name = source[1] if source else child.key.removeprefix(b"import ")
    return (
        name != b"__future__",
        _opens_paragraph(child),
        text.startswith(b"from "),
        not text.isupper(),
        not text[:1].isupper(),
        name.lower().replace(b".", b"~", name.startswith(b".")),
    )


def _join_duplicates(rows: Iterable[Versions]) -> list[Versions]:
    """Join a child that both sides added into one row, at the earlier of its two places."""
    joined: list[Versions] = []
    waiting: dict[tuple[bytes, bool], list[int]] = {}
    last_statement = -1
    for row in rows:
        child, is_ours = row.either, bool(row.ours)
        if child.role is Role.STATEMENT:
            last_statement = len(joined)
        if row.base or child.role not in JOINED | KEPT_ONCE:
            joined.append(row)
        elif places := waiting.get((child.key, not is_ours)):
            place = places.pop(0)
            if place < last_statement:
                # For example, an import that one side put after a change to `sys.path`.
                raise CannotMerge("both sides added the same thing, before and after a statement")
            earlier = joined[place]
            joined[place] = Versions(None, earlier.ours or row.ours, earlier.theirs or row.theirs)
            # Also drop the comments above the duplicate, if the earlier copy has the same.
            while (place := place - 1) >= 0 and _is_same_comment(joined[place], joined[-1]):
                joined.pop()
        else:
            waiting.setdefault((child.key, is_ours), []).append(len(joined))
            joined.append(row)
    return joined


def _is_same_comment(first: Versions, second: Versions) -> bool:
    is_new_comment = not second.base and second.either.role is Role.COMMENT
    return is_new_comment and first.either.content == second.either.content


def is_alphabetical(body: Body, slips: int = 0) -> bool:
    keys = [_alphabetical(child) for child in body.code]
    return len(keys) > 2 and sum(a > b for a, b in pairwise(keys)) <= slips


def _alphabetical(child: Child) -> bytes:
    return child.key.lower()


def _opens_paragraph(child: Child) -> bool:
    return child.gap.count(b"\n") > 1


def _roles(children: Run) -> set[Role]:
    return {child.role for child in children}
