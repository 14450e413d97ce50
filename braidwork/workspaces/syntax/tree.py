"""The language-independent tree that is merged. It holds every byte of the file."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple, TypeVar

from braidwork.workspaces.syntax.facts import Fact

T = TypeVar("T")

WORD = re.compile(rb"[\w\x80-\xff]+")
_ONE_QUOTE = bytes.maketrans(b"'", b'"')


class CannotMerge(Exception):
    """The two sides cannot be merged safely."""


class Doubt(StrEnum):
    """Why a merge is only plausible, so that it needs a check."""

    STATEMENTS = "both sides changed neighbouring statements"
    NEIGHBOURS = "both sides changed neighbouring values"
    OPPOSITES = "the two sides added keys that may contradict each other"
    RELEASES = "each side added a release of its own"
    SLOTS = "both sides added parameters or fields, which other code may use by position"
    ITEMS = "both sides changed a list whose order may have meaning"
    SORTED = "both sides added to a sorted list, whose order is taken to have no other meaning"
    PARTS = "both sides changed parts of one definition or expression"
    REDEFINED = "one side changed a definition of which the other made new use"
    IMPLICIT = "one side removed an import or added a rule that the other's new code may depend on"
    SWEPT = "one side changed most members of a group, and the other added one"
    EFFECTS = "one side's addition may have an effect that the other's depends on"
    INCLUDED = "one side's addition is taken to include the other's"
    MOVED = "one side changed code that the other wrapped or moved"


def pick(base: T, ours: T, theirs: T) -> T:
    """Return the version that changed. Raises `CannotMerge` if both changed, differently."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    raise CannotMerge("both sides changed the same thing")


def squeeze(text: bytes) -> bytes:
    """Drop what a formatter changes, to find the same code again. It does not prove equality."""
    text = text.translate(_ONE_QUOTE, b" \t\n\r\f\v")
    return text.replace(b",)", b")").replace(b",]", b"]").replace(b",}", b"}")


class Role(IntEnum):
    """A node's role among its siblings. Additions at the same place are sorted in this order."""

    COMMENT = auto()
    DOCSTRING = auto()
    IMPORT = auto()
    """An import, or one name in it. Two with the same name are joined."""
    KEY = auto()
    """A name with a value: a key, a constant, an attribute, a keyword argument."""
    MEMBER = auto()
    """A member of a collection whose order has no meaning."""
    ENTRY = auto()
    """A bullet or a table's row."""
    SLOT = auto()
    """A name that has a position too: an optional parameter, a field, a counted enum member."""
    DEFINITION = auto()
    """Anything else that is used by name: a function, a class, a test."""
    SECTION = auto()
    """A heading and its content. Two with the same name are joined."""
    DIVIDER = auto()
    """The `*` in a signature, which changes the meaning of what follows."""
    CASE = auto()
    """A branch whose label is a constant, so that no other such branch can shadow it."""
    PART = auto()
    """A part of a definition that stands by itself: its parameters, return type or body."""
    ITEM = auto()
    """A member of a list whose order may have meaning."""
    STATEMENT = auto()
    POSITIONAL = auto()
    """A node whose meaning depends on its position. This is the default, and the strictest."""


NAMED = {Role.KEY, Role.SLOT, Role.DEFINITION}


class Binding(NamedTuple):
    """A name that a scope defines, and the text of its definition."""

    name: bytes
    meaning: bytes


@dataclass(frozen=True, eq=False)
class Child:
    """A node with the white space, separator and comment that move with it."""

    gap: bytes
    node: Node
    separator: bytes = b""
    comment: bytes = b""
    """The comment at the end of its line."""

    @property
    def role(self) -> Role:
        return self.node.role

    @property
    def key(self) -> bytes:
        return self.node.name or self.node.squeezed

    @property
    def content(self) -> bytes:
        return self.node.text + self.comment

    def __bytes__(self) -> bytes:
        return self.gap + self.node.text + self.separator + self.comment


@dataclass(frozen=True)
class Body:
    """The inside of a node: its children, between brackets if it has any."""

    opening: bytes
    children: Sequence[Child]
    closing: bytes
    delimiter: bytes = b""
    """What must stand between two children, such as a comma."""
    indent: bytes = b""
    """The indent for a child on a new line, where the gaps do not show it."""

    @property
    def code(self) -> list[Child]:
        return [child for child in self.children if child.role is not Role.COMMENT]

    def __bytes__(self) -> bytes:
        return self.opening + b"".join(map(bytes, self.children)) + self.closing


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    text: bytes
    role: Role = Role.POSITIONAL
    name: bytes | None = None
    bindings: Sequence[Binding] | None = None
    """The names that the node defines, if it is a scope."""
    read_body: Callable[[], Body] | None = None
    """Builds the body lazily, as only nodes that a side changed need it. None for a leaf."""
    start: int = 0
    """Its offset in the version that it was parsed from."""
    read_facts: Callable[[], Sequence[Fact]] = tuple
    rebuilt: bool = False
    release: tuple[float, ...] = ()
    """The version that a changelog's section is about. Newer ones compare as greater."""

    @cached_property
    def body(self) -> Body | None:
        return self.read_body() if self.read_body else None

    @cached_property
    def facts(self) -> Sequence[Fact]:
        return self.read_facts()

    @cached_property
    def squeezed(self) -> bytes:
        return squeeze(self.text)

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def with_body(self, body: Body) -> Node:
        return replace(self, text=bytes(body), read_body=lambda: body, rebuilt=True)

    def reads_as(self, other: Node) -> bool:
        """Check that two nodes differ at most in indents, wrapping, quotes and trailing commas."""
        if self.kind != other.kind or self.squeezed != other.squeezed:
            return False
        if self.text == other.text:
            return True
        if self.body and other.body:
            own, others = self.body.children, other.body.children
            return len(own) == len(others) and all(
                a.node.reads_as(b.node) for a, b in zip(own, others, strict=True)
            )
        if self.role in (Role.COMMENT, Role.DOCSTRING):
            return self.text.split() == other.text.split()
        return self.text.strip(b"'\"") == other.text.strip(b"'\"")

    def matches(self, parsed: Node) -> bool:
        """Check that parsing this node's text gave the structure that the node was built with."""
        if (self.kind, self.text) != (parsed.kind, parsed.text):
            return False
        if not (self.rebuilt and self.body and parsed.body):
            return True
        intended, found = self.body.code, parsed.body.code
        return len(intended) == len(found) and all(
            a.node.matches(b.node) for a, b in zip(intended, found, strict=True)
        )
