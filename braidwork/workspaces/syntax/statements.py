"""Detects two changes to one block that interfere, by the flow of control or of data."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from braidwork.workspaces.syntax.changes import Change
from braidwork.workspaces.syntax.facts import FILE, Fact, Verb, names, only
from braidwork.workspaces.syntax.tree import WORD, CannotMerge, Doubt, Node, Role
from braidwork.workspaces.syntax.vocabulary import is_hook, may_change_arguments, may_register

Path = tuple[bytes, ...]
"""A variable and the attributes or keys after it, such as `self.options["a"]`."""

_STEP = rb"""\??\.[\w$#]+|\["[^"]*"\]"""
_PATH = re.compile(rb"""(?<![\w$."])[\w$]+(?:%b)*""" % _STEP)
_DOES = (Verb.WRITES, Verb.ACTS, Verb.EXITS, Verb.RAISES, Verb.CALLS, Verb.USES)
_SETS = (Verb.WRITES, Verb.MUTATES)
_RECEIVERS = {b"self", b"this", b"cls"}
_SELVES = {(receiver,) for receiver in _RECEIVERS}
_SCRATCH = {(b"_",), (b"err",), (b"ok",)}


def check_distant(ours: list[Change], theirs: list[Change]) -> None:
    """Raise `CannotMerge` if changes interfere wherever in the block they are."""
    written = (
        [(c, _written(c.gained, Verb.WRITES)) for c in side if Role.STATEMENT in c.roles]
        for side in (ours, theirs)
    )
    for (our, our_paths), (their, their_paths) in product(*written):
        if our.overlaps(their):
            continue
        if our_paths & their_paths:
            raise CannotMerge("both sides changed how one variable is set")
        first, second = _in_order(our, their)
        if _adds(first, Verb.EXITS) and _adds(second, Verb.RAISES):
            raise CannotMerge("one side's new return bypasses the other's new guard")


def check_neighbours(our: Change, their: Change) -> Iterator[Doubt]:
    """Check two changes that touch, and yield a doubt if they are to code that runs in order."""
    runs_in_order = Role.STATEMENT in our.roles | their.roles
    if not runs_in_order and not all(only(c.gained, Verb.CALLS, Verb.WRITES) for c in (our, their)):
        return
    if our.is_insertion and their.is_insertion:
        _check_commute(our, their)
        _check_commute(their, our)
    elif runs_in_order:
        _check_sequence(*_in_order(our, their))
    if all(only([*change.gained, *change.lost], *_DOES) for change in (our, their)) and (
        runs_in_order or all(only(change.gained, Verb.CALLS) for change in (our, their))
    ):
        yield Doubt.STATEMENTS


def check_effects(our: Change, their: Change) -> Iterator[Doubt]:
    """Check two insertions at one place, whose order is sure only if neither affects the other."""
    if any(map(is_hook, _decorators(our) & _decorators(their))):
        raise CannotMerge("both sides added a hook, and hooks run in order")
    for one, other in (our, their), (their, our):
        runs = any(map(may_change_arguments, names(_evaluated(one), Verb.CALLS)))
        runs |= Role.STATEMENT in one.roles and _may_act(one)
        if (runs and Role.IMPORT in other.roles) or ((runs or _decorators(one)) and _looks(other)):
            yield Doubt.EFFECTS


def _at_once(node: Node) -> list[Fact]:
    """Return a node's facts, but not those of the functions in it, which run later."""
    return [fact for fact in node.facts if fact.function < node.start]


def _evaluated(change: Change) -> list[Fact]:
    """Return what new code does where it stands. That includes a definition that sets a value."""
    defined = (_at_once(new.node) for new in change.added if new.role is Role.DEFINITION)
    return [*change.gained, *(f for facts in defined if only(facts, Verb.WRITES) for f in facts)]


def _decorators(change: Change) -> set[bytes]:
    """Return the decorators that run with the new code, and may register it somewhere."""
    # In JavaScript's grammar, a method's decorators are inside the method.
    facts = (f for new in change.added for f in new.node.facts if f.function <= new.node.start)
    return set(filter(may_register, names(facts, Verb.DECORATES)))


def _looks(change: Change) -> bool:
    """Check whether new code can see another's effect: in a call, an attribute or a global."""
    facts = _evaluated(change)
    uses = only(facts, Verb.USES)
    shared = {use.name for use in uses if use.detail == FILE}
    read = _read(uses) - _written(facts, Verb.WRITES)
    is_shared = any(len(path) > 1 or path[0] in shared for path in read)
    return is_shared or bool(only(facts, Verb.CALLS, Verb.ACTS) or _decorators(change))


def _check_commute(one: Change, other: Change) -> None:
    """Raise `CannotMerge` if it may matter to `other` whether `one` runs before it."""
    if not only(other.gained, *_DOES):
        return
    if only(one.gained, Verb.EXITS):
        raise CannotMerge("one side's new return may skip the other's new code")
    if _may_act(one) and only(other.gained, Verb.ACTS, Verb.RAISES):
        raise CannotMerge("both sides added steps whose order may matter")
    changed = _written(one.gained, *_SETS)
    if Role.STATEMENT not in other.roles:
        changed -= _SELVES  # No method needs a new attribute.
    if _overlap(changed, _read(other.gained)):
        raise CannotMerge("one side's new code changes what the other's uses")
    if Role.STATEMENT in one.roles and _handed_over(one.gained) & names(other.gained, Verb.USES):
        raise CannotMerge("one side's new call may change what the other's code uses")


def _check_sequence(first: Change, second: Change) -> None:
    """Raise `CannotMerge` if a change upsets the one right after it."""
    for one, other in (first, second), (second, first):
        if other.is_insertion and Role.STATEMENT in other.roles and _wraps(one):
            raise CannotMerge("a new statement may belong inside or outside the other side's block")
    if _only_deletes(first) and _only_deletes(second):
        raise CannotMerge("each side deleted a step that may have made the other one needless")
    after = [*second.gained, *second.lost]
    if _adds(first, Verb.EXITS) and only(second.gained, Verb.ACTS, Verb.RAISES, Verb.EXITS):
        raise CannotMerge("one side's new return may skip the other's new code")
    if _drops(first, Verb.EXITS, Verb.RAISES) and only(after, *_DOES):
        raise CannotMerge("one side removed a guard on which the other's change may rely")
    changed = _written([*first.gained, *first.lost], *_SETS) - _SELVES
    if _overlap(_redefined(first) if second.is_insertion else changed, _read(after)):
        raise CannotMerge("one side changed a value that the other's change uses")


def _in_order(our: Change, their: Change) -> tuple[Change, Change]:
    return (our, their) if (our.start, our.end) <= (their.start, their.end) else (their, our)


def _adds(change: Change, *verbs: Verb) -> bool:
    return len(only(change.gained, *verbs)) > len(only(change.lost, *verbs))


def _drops(change: Change, *verbs: Verb) -> bool:
    return len(only(change.gained, *verbs)) < len(only(change.lost, *verbs))


def _only_deletes(change: Change) -> bool:
    return bool(only(change.lost, *_DOES)) and not change.pieces[1]


def _wraps(change: Change) -> bool:
    old, new = change.pieces
    return any(
        a.role is Role.STATEMENT and a.squeezed != b.squeezed and a.squeezed in b.squeezed
        for a, b in product(old, new)
    )


def _may_act(change: Change) -> bool:
    """Check for an effect that may outlast the block. A constructor's new attribute is not one."""
    if only(change.gained, Verb.ACTS):
        return True
    writes = only(change.gained, Verb.WRITES)
    if Role.KEY in change.roles:
        writes = [write for write in writes if b"." not in write.name]
    calls = [call for call in only(change.gained, Verb.CALLS) if may_change_arguments(call.name)]
    return any(len(path) > 1 for path in _written(writes, Verb.WRITES)) or any(
        call.context in write.context for call, write in product(calls, writes)
    )


def _redefined(change: Change) -> set[Path]:
    """Return the variables that may now hold another kind of value. New arguments keep the kind."""
    new, old = (
        {(write.name, write.context.partition(b"(")[0]) for write in only(facts, *_SETS)}
        for facts in (change.gained, change.lost)
    )
    kept = {name for name, _ in new & old} - {name for name, _ in new ^ old}
    writes = [fact for fact in (*change.gained, *change.lost) if fact.name not in kept]
    return _written(writes, *_SETS) - _SELVES


def _handed_over(facts: list[Fact]) -> set[bytes]:
    """Return the variables that a call may change. A string argument confines it to one key."""
    calls = [call for call in only(facts, Verb.CALLS) if may_change_arguments(call.name)]
    words = {word for c in calls if b'("' not in c.context for word in WORD.findall(c.context)}
    return words & names(facts, Verb.USES) - names(calls, Verb.CALLS) - _RECEIVERS


def _paths(text: bytes) -> set[Path]:
    return {tuple(WORD.findall(path)) for path in _PATH.findall(text)}


def _written(facts: Iterable[Fact], *verbs: Verb) -> set[Path]:
    paths: set[Path] = set()
    for target in names(facts, *verbs):
        # A pattern sets each of its names, but `a[i]` sets only `a`.
        paths |= _paths(re.sub(rb"""(?<=[\w\]])\[[^"].*""", b"", target.replace(b"'", b'"')))
    return paths - _SCRATCH


def _read(facts: Iterable[Fact]) -> set[Path]:
    return {
        (use.name, *WORD.findall(steps))
        for use in only(facts, Verb.USES)
        for steps in re.findall(rb"%b((?:%b)*)" % (re.escape(use.name), _STEP), use.context)
    } | _written(facts, Verb.WRITES)


def _overlap(written: set[Path], read: set[Path]) -> bool:
    return any(a[: len(b)] == b[: len(a)] for a, b in product(written, read))
