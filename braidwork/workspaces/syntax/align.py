"""Finding what one side did to a sequence: what it kept, changed, removed and added."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product
from typing import Generic, TypeVar

from braidwork.workspaces.syntax.tree import CannotMerge, Child, Node, Role

T = TypeVar("T")

Pairs = dict[int, int]
"""For each place in the base that lives on, its place in the side. Both rise together."""

_WORD = re.compile(rb"\w+")
_MAX_COMPARISONS = 1_000_000
_MAX_CANDIDATES = 10_000

# The share of their words that two nodes need in common, to be one node before and after.
_GROWN = 0.25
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
    return {
        **{i: i for i in range(head)},
        **{head + i: head + j for i, j in _pair_middle(old, new)},
        **{len(base) - n: len(side) - n for n in range(1, tail + 1)},
    }


def _pair_middle(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterable[tuple[int, int]]:
    in_old, in_new = Counter(old), Counter(new)
    left = [i for i, key in enumerate(old) if key in in_new]
    right = [j for j, key in enumerate(new) if key in in_old]
    if [old[i] for i in left] == [new[j] for j in right]:
        return zip(left, right, strict=True)  # Nothing moved.
    if sum(in_new[key] for key in old) > _MAX_COMPARISONS:
        raise CannotMerge("too much repetition to tell what changed")
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(i + n, j + n) for i, j, size in blocks for n in range(size)]


def pair_children(base: Sequence[Child], side: Sequence[Child]) -> Pairs:
    """Pair by name, else by text, and what is left by likeness."""
    old_keys, new_keys = Counter(c.key for c in base), Counter(c.key for c in side)

    def identity(child: Child) -> bytes:
        is_unique = old_keys[child.key] <= 1 and new_keys[child.key] <= 1
        return child.key if is_unique else child.node.text

    def is_mix_up(old: Child, new: Child) -> bool:
        """Whether two that look alike are different ones, of which one has moved."""
        return old.key != new.key and (
            new_keys[old.key] >= old_keys[old.key] or old_keys[new.key] >= new_keys[new.key]
        )

    pairs = pair_equal([identity(c) for c in base], [identity(c) for c in side])
    for old, new in list(_unpaired(pairs, len(base), len(side))):
        if 0 < len(old) * len(new) <= _MAX_CANDIDATES:
            alike = _pair_alike({i: base[i].node for i in old}, {j: side[j].node for j in new})
            pairs |= {i: j for i, j in alike.items() if not is_mix_up(base[i], side[j])}
    return pairs


def _pair_alike(old: dict[int, Node], new: dict[int, Node]) -> Pairs:
    """Pair the most alike first, and never across an earlier pair."""
    words = {node: Counter(_WORD.findall(node.text)) for node in (*old.values(), *new.values())}
    candidates = []
    for (i, before), (j, after) in product(old.items(), new.items()):
        needed = _likeness_needed(before, after)
        if needed is not None and (score := _likeness(words[before], words[after])) >= needed:
            candidates.append((-score, i, j))
    pairs: Pairs = {}
    for _, i, j in sorted(candidates):
        if all((i - k) * (j - m) > 0 for k, m in pairs.items()):
            pairs[i] = j
    return pairs


def _likeness_needed(old: Node, new: Node) -> float | None:
    """How alike two nodes must be for one to be the other, edited. None if it cannot be."""
    if old.kind != new.kind or old.role != new.role:
        return None
    if old.role is Role.POSITIONAL or (old.name and old.name == new.name):
        return 0
    if old.role in (Role.STATEMENT, Role.COMMENT) and b"\n" in old.text:
        return _GROWN if old.text.splitlines()[0] == new.text.splitlines()[0] else _EDITED
    if not (old.name or new.name):
        return _EDITED
    # Short definitions all look alike.
    is_long = old.role is Role.DEFINITION and old.text.count(b"\n") >= _RENAMED_LINES
    return _RENAMED if is_long else None


def _likeness(old: Counter[bytes], new: Counter[bytes]) -> float:
    return 2 * (old & new).total() / (old.total() + new.total() or 1)


def _unpaired(pairs: Pairs, base_size: int, side_size: int) -> Iterator[tuple[range, range]]:
    old = new = 0
    for i, j in [*sorted(pairs.items()), (base_size, side_size)]:
        if old < i or new < j:
            yield range(old, i), range(new, j)
        old, new = i + 1, j + 1
