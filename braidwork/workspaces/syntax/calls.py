"""Detects new code that does not fit a function's signature as the other side changed it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from braidwork.workspaces.syntax.facts import Fact, Verb, identity, new_facts, only
from braidwork.workspaces.syntax.tree import CannotMerge, Node, Role


@dataclass
class _Signature:
    slots: list[bytes] = field(default_factory=list)
    required: list[bytes] = field(default_factory=list)
    promises: set[bytes] = field(default_factory=set)
    returns: bytes = b""

    @property
    def has_required_after_optional(self) -> bool:
        return any(a not in self.required and b in self.required for a, b in pairwise(self.slots))


def check_calls(base: Node, ours: Node, theirs: Node, merged: Node) -> None:
    """Raise `CannotMerge` unless each side's new calls fit the functions as they are merged."""
    ours_have, theirs_have, final = (_signatures(file.facts) for file in (ours, theirs, merged))
    old, kept = (
        only(base.facts, Verb.CALLS),
        set(map(identity, only(merged.facts, Verb.CALLS))),
    )
    for side, other, known in (ours, theirs, ours_have), (theirs, ours, theirs_have):
        others = only(other.facts, Verb.CALLS)
        given_up = _given_up(old, others)
        for call in new_facts(others, new_facts(old, only(side.facts, Verb.CALLS))):
            is_kept = identity(call) in kept
            if is_kept and (call.name, call.detail) in given_up:
                raise CannotMerge("one side changed how a function is called, but for a new call")
            for meant, found in _changed(known[call.name], final[call.name]):
                _check_call(call, meant, found, is_kept)
    for name, signatures in final.items():
        in_sides = [*ours_have[name], *theirs_have[name]]
        if _is_misordered(signatures) and not _is_misordered(in_sides):
            raise CannotMerge("a field with no default would follow one that has a default")


def check_body(base: Node, ours: Node, theirs: Node) -> None:
    """Refuse new code in a function that was written for its old return type, or to be blocking."""
    if base.role is not Role.DEFINITION or not base.name:
        return
    name = base.name.split()[-1]
    old, our, their = (
        (_signatures(node.facts)[name] or [_Signature()])[0] for node in (base, ours, theirs)
    )
    for changed, kept, user in (our, their, theirs), (their, our, ours):
        has_more_exits = len(only(user.facts, Verb.EXITS)) > len(only(base.facts, Verb.EXITS))
        if has_more_exits and old.returns and old.returns == kept.returns != changed.returns:
            raise CannotMerge("one side changed the return type, and the other added a return")
        if old.promises == kept.promises != changed.promises and only(
            new_facts(base.facts, user.facts), Verb.ACTS
        ):
            raise CannotMerge("one side changed how a function runs, and the other added a step")


def _changed(
    known: list[_Signature], final: list[_Signature]
) -> Iterator[tuple[_Signature, _Signature]]:
    """Pair each of a name's signatures that the merge changed with what it most likely became."""
    new = [signature for signature in final if signature not in known]
    # A function with no parameters and no promises leaves no facts.
    for old in known or [_Signature()]:
        if old not in final and final:
            yield old, max(new or final, key=lambda found: len({*found.slots} & {*old.slots}))


def _check_call(call: Fact, meant: _Signature, found: _Signature, is_kept: bool) -> None:
    by_position = call.detail.count(b".")
    if is_kept and (
        Counter(found.required) - Counter(meant.required)
        or any(slot + b"=" in call.context for slot in set(meant.slots) - set(found.slots))
        or meant.promises != found.promises
        or meant.returns not in (b"", found.returns)  # A first annotation changes nothing.
    ):
        raise CannotMerge("one side changed a signature that the other's new call relies on")
    taken = meant.slots[:by_position]
    if found.slots[: len(taken)] != taken and (is_kept or set(taken) <= set(found.slots)):
        raise CannotMerge("an argument that is passed by position would go to another parameter")


def _given_up(old: Sequence[Fact], new: Sequence[Fact]) -> set[tuple[bytes, bytes]]:
    """Return the ways to call a function that a side replaced, wherever they were used."""
    before, after = ({(call.name, call.detail) for call in calls} for calls in (old, new))
    changed = {name for name, _ in after - before}
    return {(name, shape) for name, shape in before - after if name in changed}


def _is_misordered(signatures: Iterable[_Signature]) -> bool:
    return any(signature.has_required_after_optional for signature in signatures)


def _signatures(facts: Sequence[Fact]) -> defaultdict[bytes, list[_Signature]]:
    """Map each name to the signatures that have it, in the order of the file."""
    found = defaultdict[tuple[int, bytes], _Signature](_Signature)
    for fact in only(facts, Verb.REQUIRED, Verb.OPTIONAL, Verb.PROMISES, Verb.RETURNS):
        signature = found[fact.function, fact.name]
        if fact.verb is Verb.PROMISES:
            signature.promises.add(fact.detail)
        elif fact.verb is Verb.RETURNS:
            signature.returns = fact.detail
        else:
            signature.slots.append(fact.detail)
        if fact.verb is Verb.REQUIRED:
            signature.required.append(fact.detail)
    signatures = defaultdict[bytes, list[_Signature]](list)
    for (_, name), signature in sorted(found.items(), key=lambda item: item[0]):
        signatures[name].append(signature)
    return signatures
