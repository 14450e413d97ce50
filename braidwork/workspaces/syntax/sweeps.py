"""Detects new code in a form that the other side replaced throughout the file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from braidwork.workspaces.syntax.facts import Fact, Verb, names, only
from braidwork.workspaces.syntax.tree import CannotMerge, Node, squeeze

_NAMING = (Verb.USES, Verb.MENTIONS)
# A side that removes a name from this many places has likely removed it from the project.
_SYSTEMATIC = 3
# A string can name a key as one of its parts, as a feature does with `dep:serde` or `serde?/std`.
_QUALIFIED = re.compile(rb"\w+:([\w-]+)|([\w-]+)\??/[\w-]+")


def check_sweeps(base: Node, ours: Node, theirs: Node, merged: Node) -> None:
    """Raise `CannotMerge` if the merged file has a name or phrase that one side did away with."""
    old, our, their, new = (only(file.facts, *_NAMING) for file in (base, ours, theirs, merged))
    old_phrases = Counter(_phrases(old))
    # A phrase that the base has once may have been changed for a reason of its own.
    phrases = {phrase for phrase in _phrases(new) if old_phrases[phrase] > 1}
    lines = _lines(old) & _lines(new)
    kept = names(old, *_NAMING) & names(new, *_NAMING)
    defined = names(base.facts, Verb.DEFINES) | {binding.name for binding in base.bindings or ()}
    _check_qualified(base, ours, theirs)
    mentions = Counter(fact.name for fact in old)
    for side in (our, their):
        for name in kept - names(side, *_NAMING):
            if name in defined or mentions[name] >= _SYSTEMATIC or _was_renamed(name, old, side):
                raise CannotMerge("one side removed or renamed what the other began to use")
        if _were_rewritten(phrases, lines, old, side):
            raise CannotMerge("one side rewrote all code of one form, and the other added more")
        if _reached_only_some(old, side, new):
            raise CannotMerge(
                "one side's edit would reach only some copies of the other's new line"
            )


def _check_qualified(base: Node, ours: Node, theirs: Node) -> None:
    old = only(base.facts, Verb.DEFINES)
    for side, other in (ours, theirs), (theirs, ours):
        added = names(other.facts, Verb.MENTIONS) - names(side.facts, Verb.MENTIONS)
        added -= names(base.facts, Verb.MENTIONS)
        keys = {match[1] or match[2] for match in map(_QUALIFIED.fullmatch, added) if match}
        removed = Counter(fact.name for fact in old)
        removed -= Counter(fact.name for fact in only(side.facts, Verb.DEFINES))
        if keys & removed.keys():
            raise CannotMerge("one side removed or renamed what the other began to use")


def _were_rewritten(
    phrases: set[tuple[bytes, bytes]], lines: set[bytes], old: list[Fact], side: list[Fact]
) -> bool:
    """Check whether a side has none of some phrase or line, but has something in its place."""
    has = set(_phrases(side))
    lacked = {first for first, _ in phrases - has}
    if lacked and any(first in lacked for first, _ in has.difference(_phrases(old))):
        return True
    if lines <= _lines(side):
        return False
    before, after = _by_line(old), _by_line(side)
    gone = [before[line] for line in lines - after.keys()]
    new = [after[line] for line in after.keys() - before.keys()]
    return any(a[0] == b[0] and len({*a} & {*b}) * 2 >= len({*a}) for a, b in product(gone, new))


def _reached_only_some(old: list[Fact], side: list[Fact], merged: list[Fact]) -> bool:
    lines = _lines(side) - _lines(old)
    added, kept = (
        Counter((fact.name, fact.context) for fact in facts if fact.context in lines)
        for facts in (side, merged)
    )
    return any(0 < kept[key] < count for key, count in added.items())


def _phrases(facts: Sequence[Fact]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the pairs of names that follow each other on a line, such as a field and its type."""
    return ((a.name, b.name) for a, b in pairwise(facts) if a.context == b.context)


def _lines(facts: Sequence[Fact]) -> set[bytes]:
    return {fact.context for fact in facts}


def _by_line(facts: Sequence[Fact]) -> dict[bytes, list[bytes]]:
    found: dict[bytes, list[bytes]] = {}
    for fact in facts:
        found.setdefault(fact.context, []).append(fact.name)
    return found


def _was_renamed(name: bytes, old: list[Fact], side: list[Fact]) -> bool:
    """Check whether a line that had the name now has a new name in its place."""
    known = names(old, *_NAMING)
    blanked = {line for fact in side if fact.name not in known for line in _blanked(fact)}
    return any(blanked.intersection(_blanked(fact)) for fact in old if fact.name == name)


def _blanked(fact: Fact) -> Iterator[bytes]:
    """Yield a fact's line without its name: everywhere, and then at each single place."""
    parts = fact.context.split(name := squeeze(fact.name) or b'""')
    yield b"\0".join(parts)
    for index in range(1, len(parts)):
        yield name.join(parts[:index]) + b"\0" + name.join(parts[index:])
