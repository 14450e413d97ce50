"""Detects conflicts between names, which can be far apart in the text."""

import re
from collections import Counter

from braidwork.workspaces.syntax.tree import Binding, CannotMerge, Node

_WORD = re.compile(rb"[\w$]+")


def check_scope(base: Node, ours: Node, theirs: Node) -> None:
    """Raise `CannotMerge` if the two sides disagree about a name in this scope."""
    if base.bindings is None:
        return
    our_new, their_new = _new_meanings(base, ours), _new_meanings(base, theirs)
    if any(our_new[name] != their_new[name] for name in our_new.keys() & their_new.keys()):
        raise CannotMerge("both sides defined the same name, differently")
    for remover, user in (ours, theirs), (theirs, ours):
        if removed := _names(base).keys() - _names(remover).keys():
            before, left, after = (Counter(_WORD.findall(n.text)) for n in (base, remover, user))
            if any(not left[name] and after[name] > before[name] for name in removed):
                raise CannotMerge("one side removed a name that the other began to use")


def check_duplicates(base: Node, ours: Node, theirs: Node, merged: Node) -> None:
    """Raise `CannotMerge` if a top-level name that both sides added is defined twice."""
    in_ours, in_theirs, in_merged = _names(ours), _names(theirs), _names(merged)
    both = _new_meanings(base, ours).keys() & _new_meanings(base, theirs).keys()
    if any(in_merged[name] > max(in_ours[name], in_theirs[name]) for name in both):
        raise CannotMerge("both sides added the same thing, in different places")


def _new_meanings(base: Node, side: Node) -> dict[bytes, set[bytes]]:
    """Map each name that a side defines more often than the base to its new definitions."""
    gained = _names(side) - _names(base)
    old: set[Binding] = set(base.bindings or ())
    meanings: dict[bytes, set[bytes]] = {name: set() for name in gained}
    for binding in side.bindings or ():
        if binding.name in gained and binding not in old:
            meanings[binding.name].add(binding.meaning)
    return meanings


def _names(scope: Node) -> Counter[bytes]:
    return Counter(binding.name for binding in scope.bindings or ())
