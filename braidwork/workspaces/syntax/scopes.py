"""Detects conflicts between names, which can be far apart in the text."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from braidwork.workspaces.syntax.facts import FILE, Verb, names, new_facts, only
from braidwork.workspaces.syntax.tree import Binding, CannotMerge, Doubt, Node


def check_scope(base: Node, ours: Node, theirs: Node) -> None:
    """Raise `CannotMerge` if both sides define one name in this scope, differently."""
    our_new, their_new = _new_meanings(base, ours), _new_meanings(base, theirs)
    if any(our_new[name] != their_new[name] for name in our_new.keys() & their_new.keys()):
        raise CannotMerge("both sides defined the same name, differently")


def check_names(base: Node, ours: Node, theirs: Node, merged: Node) -> None:
    """Raise `CannotMerge` unless each name in the merged file means what its author meant."""
    _check_duplicates(ours, theirs, merged)
    _check_resolution(base, ours, theirs, merged)
    our_used, their_used, used = (names(file.facts, Verb.USES) for file in (ours, theirs, merged))
    if our_used & their_used - used:
        raise CannotMerge("each side removed a use of one name, and none is left")


def check_redefined(base: Node, ours: Node, theirs: Node) -> Iterator[Doubt]:
    """Check each side's new uses of a top-level name whose definition only the other changed."""
    old, our, their = (_meanings(file) for file in (base, ours, theirs))
    for changed, kept, user in (our, their, theirs), (their, our, ours):
        redefined = {name for name in old if kept.get(name) == old[name] != changed.get(name)}
        if not redefined:
            continue
        uses = only(new_facts(base.facts, user.facts), Verb.USES)
        for name in redefined & changed.keys() & {use.name for use in uses if use.detail == FILE}:
            # A module that is imported whole is bound to its own name.
            if (name in old[name]) != (name in changed[name]) or (
                name in old[name] and len(changed[name]) > len(old[name])
            ):
                raise CannotMerge("one side rebound a module's name, which the other began to use")
            yield Doubt.REDEFINED


def check_iterated(base: Node, ours: Node, theirs: Node) -> Iterator[Doubt]:
    """Doubt two changes to a collection that a loop goes through, as that gives it an order."""
    old, our, their = ({*(file.bindings or ()), *_members(file)} for file in (base, ours, theirs))
    changed = {name for name, _ in our - old - their} & {name for name, _ in their - old - our}
    if changed & names([*ours.facts, *theirs.facts], Verb.ITERATES):
        yield Doubt.ITEMS


def check_indirect(base: Node, ours: Node, theirs: Node) -> Iterator[Doubt]:
    """Check each side's new code against what the other changed, where scopes cannot link them."""
    for changed, user in (ours, theirs), (theirs, ours):
        # What both sides wrote was written with the change in view.
        own = new_facts(changed.facts, new_facts(base.facts, user.facts))
        new = only(own, Verb.USES, Verb.MENTIONS)
        # With no types, any `.name` may be the member of that name.
        redefined = {name for name, _ in (_members(base) & _members(user)) - _members(changed)}
        if redefined & names(new, Verb.MENTIONS):
            yield Doubt.REDEFINED
        removed = names(base.facts, Verb.ENABLES) & names(user.facts, Verb.ENABLES)
        removed -= names(changed.facts, Verb.ENABLES)
        if any(b"." in name and name + b"." in use.context for name in removed for use in new):
            raise CannotMerge("one side removed the import of a module that the other began to use")
        if any(name.endswith(b" as _") for name in removed) and only(own, Verb.CALLS):
            # An import with no name is there only for the methods that it brings.
            raise CannotMerge("one side removed an import that the other's new call may need")
        rules = new_facts(only(user.facts, Verb.RESTRICTS), only(changed.facts, Verb.RESTRICTS))
        if (removed and new) or (rules and only(own, Verb.DEFINES)):
            yield Doubt.IMPLICIT


def _members(file: Node) -> set[tuple[bytes, bytes]]:
    return {(fact.name, fact.detail) for fact in only(file.facts, Verb.DEFINES) if fact.detail}


def _meanings(file: Node) -> dict[bytes, list[bytes]]:
    meanings: dict[bytes, list[bytes]] = {}
    for name, meaning in file.bindings or ():
        meanings.setdefault(name, []).append(meaning)
    return meanings


def _check_duplicates(ours: Node, theirs: Node, merged: Node) -> None:
    in_ours, in_theirs, in_merged = _bound(ours), _bound(theirs), _bound(merged)
    if in_merged - (in_ours | in_theirs):
        raise CannotMerge("both sides added the same thing, in different places")


def _check_resolution(base: Node, ours: Node, theirs: Node, merged: Node) -> None:
    """Check that each use is resolved in the same kind of scope as on a side that has it."""
    old, our, their, new = (
        Counter(map(attrgetter("name", "context", "detail"), only(file.facts, Verb.USES)))
        for file in (base, ours, theirs, merged)
    )
    if not (unvouched := new.items() - our.items() - their.items()):
        return
    written = {(name, line) for name, line, _ in (*our, *their)}
    known = {(name, scope) for name, _, scope in (*our, *their)}
    for use, count in unvouched:
        name, line, scope = use
        if (name, line) in written:
            is_as_meant = count <= max(our[use], their[use], our[use] + their[use] - old[use])
        else:  # The line has changes from both sides.
            is_as_meant = (name, scope) in known
        if not is_as_meant:
            raise CannotMerge("one side removed, renamed or hid a name that the other began to use")


def _new_meanings(base: Node, side: Node) -> dict[bytes, set[bytes]]:
    """Map each name that a side defines more often than the base to its new definitions."""
    gained = _bound(side) - _bound(base)
    old: set[Binding] = set(base.bindings or ())
    meanings: dict[bytes, set[bytes]] = {name: set() for name in gained}
    for binding in side.bindings or ():
        if binding.name in gained and binding not in old:
            meanings[binding.name].add(binding.meaning)
    return meanings


def _bound(scope: Node) -> Counter[bytes]:
    return Counter(binding.name for binding in scope.bindings or ())
