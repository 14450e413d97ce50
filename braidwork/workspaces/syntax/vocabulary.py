"""What names conventionally say about the values that they hold, in any language."""

import re
from collections.abc import Collection, Sequence

_WORDS = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_UNORDERED = frozenset(
    b"""
    all slots requires requirements dependencies deps keywords classifiers authors maintainers
    tests cases testcases scenarios allowlist denylist
    """.split()
)
"""The last word in the name of a list whose order has no meaning."""
_GROUPS = re.compile(rb"dependencies|dependency-groups|extras|^features$|^matrix$")
"""Names a table, all of whose lists are unordered."""

_RELATED = (
    frozenset({b"major", b"minor", b"patch", b"micro", b"build", b"revision"}),
    frozenset({b"min", b"max", b"minimum", b"maximum", b"low", b"high", b"lower", b"upper"}),
    frozenset({b"start", b"stop", b"begin", b"end", b"first", b"last", b"offset", b"length"}),
    frozenset({b"width", b"height", b"depth", b"x", b"y", b"z", b"rows", b"columns"}),
    frozenset({b"year", b"month", b"day", b"hour", b"minute", b"second"}),
)
"""Words for the parts of one quantity."""

_IDENTIFIERS = frozenset(
    b"id code name key port path route slug number index tag version revision".split()
)
_HARMLESS_DECORATORS = frozenset(
    b"mark skip if unless object deprecated option argument cfg doc should allow expect use".split()
)
"""Words in the names of decorators and attributes that register nothing."""
_STANDARD_DECORATORS = re.compile(
    rb"([\w.]*mock\.)?patch(\.\w+)?|(\w+\.)?((cached_)?property|setter|overload|override"
    rb"|(static|class|abstract)method|final|dataclass|fixture|(lru_)?cache|(async)?contextmanager)"
)
"""The whole names of others. `patch` is the one from `mock`, but `app.patch` adds a route."""
_HOOKS = frozenset(b"before after teardown middleware".split())
"""Words in the names of decorators whose subjects run in the order of their definitions."""

_SEQUENCE = re.compile(
    rb"(?i)\b(order(?! to\b)|steps|procedure|checklist|precedence|priority|sequence)\b"
)
_POLARITY = frozenset(b"no not ignore exclude include enable disable allow deny skip only".split())
"""Words that turn a setting into its opposite."""

_QUERIES = frozenset(
    b"""
    is has get len isinstance issubclass getattr hasattr callable str int float bool bytes repr
    type dict tuple set min max abs round lower upper strip split join startswith endswith format
    keys values items copy clone contains includes new make string to as validate verify check
    """.split()
)
"""The first word in the name of a function that changes nothing."""


def _words(name: bytes) -> list[bytes]:
    return [word.lower() for word in _WORDS.findall(name)]


def is_unordered(owners: Sequence[bytes], more_words: Collection[bytes]) -> bool:
    """Check whether a list under these nested names is a set, as `project.dependencies` is."""
    if not owners:
        return False
    last_word = _words(owners[-1])[-1:]
    return not {*_UNORDERED, *more_words}.isdisjoint(last_word) or any(
        map(_GROUPS.search, owners[-2:-1])
    )


def are_related(first: bytes, second: bytes) -> bool:
    """Check whether two numbers are likely to make sense only together."""
    one, other = set(_words(first)), set(_words(second))
    return bool(one & other) or any(one & family and other & family for family in _RELATED)


def are_opposites(first: bytes, second: bytes) -> bool:
    """Check whether two keys set one thing in two ways, as `paths` and `paths-ignore` do."""
    difference = set(_words(first)) ^ set(_words(second))
    return bool(difference) and difference <= _POLARITY


def announces_steps(introduction: bytes) -> bool:
    """Check whether a heading or a paragraph says that the list after it has an order."""
    return bool(_SEQUENCE.search(introduction))


def is_identifier(key: bytes) -> bool:
    """Check whether a key's value tells its record from the other records."""
    return not _IDENTIFIERS.isdisjoint(_words(key)[-1:])


def may_change_arguments(function: bytes) -> bool:
    return _QUERIES.isdisjoint(_words(function)[:1]) and not function.endswith(b"Error")


def may_register(decorator: bytes) -> bool:
    is_standard = _STANDARD_DECORATORS.fullmatch(decorator)
    return not is_standard and _HARMLESS_DECORATORS.isdisjoint(_words(decorator))


def is_hook(decorator: bytes) -> bool:
    return not _HOOKS.isdisjoint(_words(decorator))
