"""What a piece of code does, as far as its syntax shows. A language's query finds these facts."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum, auto
from operator import attrgetter
from typing import NamedTuple

FILE = b"file"
"""The kind of the outermost scope."""


class Verb(StrEnum):
    """The kinds of fact. Each is also the name of a capture."""

    USES = auto()
    """A name that is looked up by scope. The detail tells what kind of scope defines it."""
    MENTIONS = auto()
    """Any other name or string: an attribute, a key, a label."""
    DEFINES = auto()
    """A name by which a member can be mentioned. The detail is its definition, given by `@to`."""
    WRITES = auto()
    """The target of an assignment."""
    MUTATES = auto()
    """An object whose method is called for its effect."""
    ACTS = auto()
    """A step that is taken for its effect, which may be anything."""
    EXITS = auto()
    """A jump, such as `return`."""
    RAISES = auto()
    """A guard or an assertion, which can only fail."""
    CALLS = auto()
    """A function's name. The detail has a dot for each positional argument, and any `await`."""
    INDEXES = auto()
    """A use of a sequence by position."""
    ITERATES = auto()
    """The name of a collection that a loop goes through in order."""
    REQUIRED = auto()
    """A parameter or field with no default. The name is its owner's, and the detail is its own."""
    OPTIONAL = auto()
    """As above, with a default."""
    PROMISES = auto()
    """What changes how a function is called, besides its parameters, such as `async`."""
    RETURNS = auto()
    """A function's return type."""
    HOLDS = auto()
    """A member's name. The detail is its constant value, or empty if the language counts for it."""
    REGISTERS = auto()
    """A decorator or a tag. The detail is the key under which it registers its subject."""
    DECORATES = auto()
    """A decorator, which runs when its subject is defined."""
    CLAIMS = auto()
    """A member's name. The detail is a value that none of its siblings may have."""
    ENABLES = auto()
    """An import that code can need without naming it, such as a trait or a submodule."""
    RESTRICTS = auto()
    """A rule that code must follow without naming it, such as `__slots__`."""


class Fact(NamedTuple):
    start: int
    verb: Verb
    name: bytes
    detail: bytes = b""
    context: bytes = b""
    """The code around it, without white space, by which it is recognised in another version."""
    function: int = -1
    """The offset of the innermost function that it is in, or of the name whose signature it is."""


identity = attrgetter("verb", "name", "detail", "context")
"""Returns what a fact has in common with its counterpart in another version."""


def only(facts: Iterable[Fact], *verbs: Verb) -> list[Fact]:
    wanted = set(verbs)
    return [fact for fact in facts if fact.verb in wanted]


def names(facts: Iterable[Fact], *verbs: Verb) -> set[bytes]:
    return {fact.name for fact in only(facts, *verbs)}


def new_facts(old: Iterable[Fact], new: Iterable[Fact]) -> list[Fact]:
    """Return the facts of `new` that have no counterpart in `old`."""
    unmatched = Counter(map(identity, old))
    found = []
    for fact in new:
        key = identity(fact)
        left = unmatched[key] = unmatched.get(key, 0) - 1
        if left < 0:
            found.append(fact)
    return found
