"""Detects two changes that are each a valid value, and together are not."""

import ast
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from braidwork.workspaces.syntax.changes import Change
from braidwork.workspaces.syntax.facts import Verb, only
from braidwork.workspaces.syntax.tree import Body, CannotMerge, Child, Role, squeeze
from braidwork.workspaces.syntax.vocabulary import are_related, is_identifier, may_register

_COMMONPLACE = re.compile(rb'(?i)|""|true|false|yes|no|none|null|nil|\*|[\^~>=<v]*\d+\.[\w.*-]+')
"""Values that many members share: flags, empty values and versions."""
_CONSTRUCTED = re.compile(rb"[\w.:]*[(\[{]\W*[)\]}]")
_REQUIREMENT = re.compile(
    rb"""(?:- *)?["']?([\w.-]+)(?:\[.*\])? *(?:\(?[<>=!~]=|\(?[<>]|[@;]|["']?$)"""
)
_PORT = re.compile(rb"""(?:^|- |\[|, )["']?(?:[\d.]+:)?(\d+):\d+(/udp)?(?![\d:])""")
_INTEGER_TYPE = re.compile(rb"(?<=[\da-fA-F])(_?[iu](\d+|size)|n)\b")
_NUMBERED = re.compile(rb"(?:[a-z]+ )?\d[\d.]*(?=[:.)] )")
_WILDCARD = re.compile(rb"\{[^}]*\}|<[^>]*>|:\w+|\*+")
_NUMBER = re.compile(rb"""[=:]["']?-?\d[\w.]*["']?;?$""")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Mult: operator.mul,
    ast.BitOr: operator.or_,
    ast.LShift: lambda a, b: a << min(b, 256),
    ast.Pow: lambda a, b: a ** min(b, 256) if a < 256 else a,
}


class _Claim(NamedTuple):
    """Something that only one of the siblings may have."""

    kind: bytes
    value: bytes


_COUNTED = _Claim(b"numbering", b"counted")
_STATED = _Claim(b"numbering", b"stated")


def check_values(base: Body, ours: list[Change], theirs: list[Change]) -> None:
    """Raise `CannotMerge` if two different members came to have one value, key or route."""
    our_claims, their_claims = _new_claims(ours), _new_claims(theirs)
    if not (our_claims and their_claims):
        return
    for one, other in (our_claims, their_claims), (their_claims, our_claims):
        # A counted member goes on from the one before it, and in Go repeats its expression.
        has_number = any(claim.kind == b"value" and claim.value.isdigit() for claim in other)
        if _COUNTED in one and (_STATED in other or has_number):
            raise CannotMerge("one side's counted member may get its value from the other's")
    # A value that two of the siblings already share does not tell them apart.
    shared = our_claims.keys() & their_claims.keys() - {_COUNTED, _STATED}
    if clashes := [claim for claim in shared if our_claims[claim] != their_claims[claim]]:
        old = Counter(claim for child in base.code for claim in set(_claims(child)))
        if any(old[claim] < 2 for claim in clashes):
            raise CannotMerge("both sides added a member with the same value")
    routes = ([c for c in claims if c.kind == b"route"] for claims in (our_claims, their_claims))
    for our, their in product(*routes):
        if our != their and _overlap(our.value, their.value):
            raise CannotMerge("one side's new route may shadow the other's")


def check_numbers(our: Change, their: Change) -> None:
    """Raise `CannotMerge` if the sides changed two numbers that are parts of one quantity."""
    first, second = sorted((our, their), key=lambda change: change.start)
    one, other = first.added[0], second.added[0]
    if all(_NUMBER.search(child.node.squeezed) for child in (one, other)):
        is_one_line = b"\n" not in other.gap
        if is_one_line or are_related(one.key, other.key):
            raise CannotMerge("each side changed one of two numbers that belong together")


def package_of(requirement: bytes) -> bytes | None:
    """Return the normalised name of the package, if the text is a requirement."""
    match = _REQUIREMENT.match(requirement)
    return re.sub(rb"[-_.]+", b"-", match[1].lower()) if match else None


def _new_claims(changes: Sequence[Change]) -> dict[_Claim, set[bytes]]:
    """Map each claim that a side's changes make to the children that make it."""
    old = {claim for change in changes for child in change.removed for claim in _claims(child)}
    claims: dict[_Claim, set[bytes]] = {}
    for child in (child for change in changes for child in change.added):
        for claim in set(_claims(child)) - (old - {_COUNTED}):
            claims.setdefault(claim, set()).add(child.key)
    return claims


def _claims(child: Child) -> Iterator[_Claim]:
    node = child.node
    if node.role is Role.MEMBER and (package := package_of(node.text)):
        yield _Claim(b"package", package)
    if node.role is Role.MEMBER or b"ports:" in node.text:
        yield from (_Claim(b"port", port + udp) for port, udp in _PORT.findall(node.text))
    if node.role is Role.SECTION and (number := _NUMBERED.match(child.key)):
        yield _Claim(b"number", number[0])
    for fact in only(node.facts, Verb.CLAIMS):
        if fact.name == node.name:
            yield _Claim(b"value", _evaluate(fact.detail))
    if node.name and node.name.startswith((b"/", b"*")) and node.role is Role.KEY:
        yield _Claim(b"route", node.name)
    held = only(node.facts, Verb.HOLDS)
    for fact in held:
        value = _evaluate(fact.detail)
        if fact.name == node.name and fact is held[0]:
            if not fact.detail or fact.detail.endswith(b"auto()"):
                yield _COUNTED
                continue
            yield _STATED
            if not (_COMMONPLACE.fullmatch(value) or _CONSTRUCTED.fullmatch(value)):
                yield _Claim(b"value", value)
        elif is_identifier(fact.name) and fact.function < node.start and len(held) < 20:
            yield _Claim(b"key " + fact.name, value)
    for fact in only(node.facts, Verb.REGISTERS):
        if may_register(fact.name) and (node.role is not Role.STATEMENT):
            yield _Claim(b"registered " + fact.name, fact.detail)
            if fact.detail.startswith((b"/", b":")) or fact.name[:1].isupper():
                yield _Claim(b"route", fact.detail)


def _overlap(one: bytes, other: bytes) -> bool:
    """Check whether some path matches both routes, as with `/u/{id}/raw` and `/u/me/{x}`."""
    pairs = [(one, other)]
    if one.count(b"/") == other.count(b"/"):
        pairs = list(zip(one.split(b"/"), other.split(b"/"), strict=True))
    return all(a == b or _shadows(a, b) or _shadows(b, a) for a, b in pairs)


def _shadows(pattern: bytes, path: bytes) -> bool:
    literals = _WILDCARD.split(pattern)
    is_greedy = b"*" in pattern or b"path" in pattern
    wildcard = b".*" if is_greedy else b"[^/]*"
    return len(literals) > 1 and bool(re.fullmatch(wildcard.join(map(re.escape, literals)), path))


def _evaluate(value: bytes) -> bytes:
    """Write an integer in one way, so that `1 << 1`, `0x2` and `2u8` are equal."""

    def number(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(n)) if not isinstance(n, bool):
                return n
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](number(left), number(right))
        raise ValueError

    untyped = _INTEGER_TYPE.sub(b"", value)
    if not re.fullmatch(rb"\(?\d[\da-fA-FxXoO_ <|*+()]{0,60}", untyped):
        return squeeze(value)
    try:
        return b"%d" % number(ast.parse(untyped, mode="eval").body)
    except (SyntaxError, ValueError):
        return squeeze(value)
