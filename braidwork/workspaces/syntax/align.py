"""Finds what one side kept, changed, removed and added in a sequence."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product
from typing import Any, Generic, TypeVar

from braidwork.workspaces.syntax.tree import WORD, CannotMerge, Child, Node, Role

T = TypeVar("T")
E = TypeVar("E", bound="Edit[Any]")

Pairs = dict[int, int]
"""Maps each surviving index in the base to its index in the side. Order is preserved."""

_MAX_COMPARISONS = 1_000_000
_MAX_CANDIDATES = 10_000

# The fraction of words that two nodes must share to count as versions of the same node.
_GROWN = 0.25
_EDITED = 0.5
_RENAMED = 0.75
_RENAMED_LINES = 5
_DRAFT_WORDS = 10


@dataclass(frozen=True)
class Edit(Generic[T]):
    """One side replaced `base[start:end]` with `added`."""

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


def touching_edits(ours: list[E], theirs: list[E]) -> Iterator[tuple[E, E]]:
    """Yield the pairs of edits that overlap or touch."""
    first = 0
    for our in ours:
        while first < len(theirs) and theirs[first].end < our.start:
            first += 1
        for index in range(first, len(theirs)):
            if theirs[index].start > our.end:
                break
            yield our, theirs[index]


def pair_equal(base: Sequence[Hashable], side: Sequence[Hashable]) -> Pairs:
    """Pair equal items, preserving their order."""
    # Strip the common prefix and suffix first: they are most of the input, and difflib is slow.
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
    """Pair children by name or else by text, and then pair the rest by similarity."""
    old_keys, new_keys = Counter(c.key for c in base), Counter(c.key for c in side)

    def identity(child: Child) -> bytes:
        is_unique = old_keys[child.key] <= 1 and new_keys[child.key] <= 1
        return child.key if is_unique else child.node.squeezed

    def is_false_match(old: Child, new: Child) -> bool:
        """Check whether two similar children are really different ones, of which one moved."""
        return old.key != new.key and (
            new_keys[old.key] >= old_keys[old.key] or old_keys[new.key] >= new_keys[new.key]
        )

    pairs = pair_equal([identity(c) for c in base], [identity(c) for c in side])
    for old, new in list(_unpaired(pairs, len(base), len(side))):
        if 0 < len(old) * len(new) <= _MAX_CANDIDATES:
            similar = _pair_similar({i: base[i].node for i in old}, {j: side[j].node for j in new})
            pairs |= {i: j for i, j in similar.items() if not is_false_match(base[i], side[j])}
    return pairs


def _pair_similar(old: dict[int, Node], new: dict[int, Node]) -> Pairs:
    """Pair the most similar nodes first, and never cross an earlier pair."""
    words = {node: Counter(WORD.findall(node.text)) for node in (*old.values(), *new.values())}
    candidates = []
    for (i, before), (j, after) in product(old.items(), new.items()):
        needed = _similarity_needed(before, after)
        if needed is not None and (score := _similarity(words[before], words[after])) >= needed:
            candidates.append((-score, i, j))
    pairs: Pairs = {}
    for _, i, j in sorted(candidates):
        if all((i - k) * (j - m) > 0 for k, m in pairs.items()):
            pairs[i] = j
    return pairs


def _similarity_needed(old: Node, new: Node) -> float | None:
    """Return the similarity needed for `new` to be an edit of `old`, or None if it cannot be."""
    if old.kind != new.kind or old.role != new.role:
        return None
    if old.role in (Role.POSITIONAL, Role.PART) or (old.name and old.name == new.name):
        return 0
    if old.role is not Role.DEFINITION and (old.name or new.name):
        return None
    if old.role in (Role.STATEMENT, Role.COMMENT) and b"\n" in old.text:
        return _GROWN if old.text.splitlines()[0] == new.text.splitlines()[0] else _EDITED
    if not (old.name or new.name):
        return _EDITED
    # Short definitions all look alike.
    is_long = old.role is Role.DEFINITION and old.text.count(b"\n") >= _RENAMED_LINES
    return _RENAMED if is_long else None


def any_alike(ours: Sequence[Node], theirs: Sequence[Node]) -> bool:
    """Check whether some two nodes, one of each side, are likely to be drafts of one thing."""
    if len(ours) * len(theirs) > _MAX_COMPARISONS:
        raise CannotMerge("too many additions to compare")
    words = ([Counter(WORD.findall(node.text)) for node in side] for side in (ours, theirs))
    long = ([counts for counts in side if counts.total() >= _DRAFT_WORDS] for side in words)
    return any(_similarity(our, their) >= _RENAMED for our, their in product(*long))


def _similarity(old: Counter[bytes], new: Counter[bytes]) -> float:
    return 2 * (old & new).total() / (old.total() + new.total() or 1)


def _unpaired(pairs: Pairs, base_size: int, side_size: int) -> Iterator[tuple[range, range]]:
    old = new = 0
    for i, j in [*sorted(pairs.items()), (base_size, side_size)]:
        if old < i or new < j:
            yield range(old, i), range(new, j)
        old, new = i + 1, j + 1
