"""Finding what one side did to a sequence: what it kept, changed, removed and added."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Generic, TypeVar

from braidwork.workspaces.syntax.tree import Child, Conflict, Node, Role

T = TypeVar("T")

Pairs = dict[int, int]
"""For each place in the base that lives on, its place in the side. Both rise together."""

_WORD = re.compile(rb"\w+")
_MAX_COMPARISONS = 1_000_000
_MAX_CANDIDATES = 10_000
_EDITED = 0.5
_RENAMED = 0.75
_RENAMED_LINES = 5


@dataclass(frozen=True)
class Edit(Generic[T]):
    """One side put `added` in the place of `base[start:end]`."""

    start: int
    end: int
    added: Sequence[T]

    def overlaps(self, other: "Edit[T]") -> bool:
        return self.start < other.end and other.start < self.end


def edits(pairs: Pairs, base: Sequence[T], side: Sequence[T]) -> list[Edit[T]]:
    return [
        Edit(old.start, old.stop, side[new.start : new.stop])
        for old, new in _unpaired(pairs, len(base), len(side))
    ]


def meetings(ours: list[Edit[T]], theirs: list[Edit[T]]) -> Iterator[tuple[Edit[T], Edit[T]]]:
    """The pairs of edits that overlap or touch."""
    first = 0
    for our in ours:
        while first < len(theirs) and theirs[first].end < our.start:
            first += 1
        for index in range(first, len(theirs)):
            if theirs[index].start > our.end:
                break
            yield our, theirs[index]


def pair_equal(base: Sequence[Hashable], side: Sequence[Hashable]) -> Pairs:
    """Pair what is equal, in order."""
    # The common ends come off first: they are nearly everything, and difflib is not linear.
    shortest = min(len(base), len(side))
    head = next((i for i in range(shortest) if base[i] != side[i]), shortest)
    tail = next((i for i in range(shortest - head) if base[~i] != side[~i]), shortest - head)
    old, new = base[head : len(base) - tail], side[head : len(side) - tail]
    counts = Counter(new)
    if sum(counts[key] for key in old) > _MAX_COMPARISONS:
        raise Conflict("too much repetition to tell what changed")
    middle = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    blocks = [
        (0, 0, head),
        *((head + i, head + j, size) for i, j, size in middle),
        (len(base) - tail, len(side) - tail, tail),
    ]
    return {i + n: j + n for i, j, size in blocks for n in range(size)}


def pair_children(base: Sequence[Child], side: Sequence[Child]) -> Pairs:
    """Pair by name, else by text, and what is left by likeness."""
    old_keys, new_keys = Counter(c.key for c in base), Counter(c.key for c in side)

    def identity(child: Child) -> bytes:
        is_unique = old_keys[child.key] <= 1 and new_keys[child.key] <= 1
        return child.key if is_unique else child.node.text

    pairs = pair_equal([identity(c) for c in base], [identity(c) for c in side])
    for old, new in list(_unpaired(pairs, len(base), len(side))):
        if not 0 < len(old) * len(new) <= _MAX_CANDIDATES:
            continue
        old_words = {i: Counter(_WORD.findall(base[i].node.text)) for i in old}
        new_words = {j: Counter(_WORD.findall(side[j].node.text)) for j in new}
        candidates = []
        for i in old:
            for j in new:
                name_is_gone = base[i].key not in new_keys and side[j].key not in old_keys
                needed = _likeness_needed(base[i].node, side[j].node, name_is_gone)
                if (
                    needed is not None
                    and (score := _likeness(old_words[i], new_words[j])) >= needed
                ):
                    candidates.append((-score, i, j))
        found: Pairs = {}
        for _, i, j in sorted(candidates):
            if all((i - k) * (j - m) > 0 for k, m in found.items()):
                found[i] = j
        pairs |= found
    return pairs


def _likeness_needed(old: Node, new: Node, name_is_gone: bool) -> float | None:
    """How alike two nodes must be for one to be the other, edited. None if it cannot be."""
    if old.kind != new.kind or old.role != new.role:
        return None
    if old.name == new.name:
        return 0 if old.name or old.role is Role.POSITIONAL else _EDITED
    if old.role is Role.STATEMENT and old.text.count(b"\n"):
        return _EDITED  # A clause whose condition was edited.
    # Short definitions all look alike.
    is_long = old.role is Role.DEFINITION and old.text.count(b"\n") >= _RENAMED_LINES
    return _RENAMED if is_long and name_is_gone else None


def _likeness(old: Counter[bytes], new: Counter[bytes]) -> float:
    return 2 * (old & new).total() / (old.total() + new.total() or 1)


def _unpaired(pairs: Pairs, base_size: int, side_size: int) -> Iterator[tuple[range, range]]:
    old = new = 0
    for i, j in [*sorted(pairs.items()), (base_size, side_size)]:
        if old < i or new < j:
            yield range(old, i), range(new, j)
        old, new = i + 1, j + 1
