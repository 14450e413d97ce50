"""The language-independent tree that is merged. It holds every byte of the file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class CannotMerge(Exception):
    """The two sides cannot be merged safely."""


def pick(base: T, ours: T, theirs: T) -> T:
    """Return the version that changed. Raises `CannotMerge` if both changed, differently."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    raise CannotMerge("both sides changed the same thing")


class Role(IntEnum):
    """A node's role among its siblings. Additions at the same place are sorted in this order."""

    COMMENT = auto()
    DOCSTRING = auto()
    IMPORT = auto()
    """An import, or one name in it. Two with the same name are joined."""
    KEY = auto()
    ITEM = auto()
    """A member of a collection, identified only by its text."""
    ENTRY = auto()
    """One change in a changelog."""
    DEFINITION = auto()
    """Anything else that is used by name: a function, an attribute, a keyword argument."""
    SECTION = auto()
    """A heading and its content. Two with the same name are joined."""
    DIVIDER = auto()
    """The `*` in a signature, which changes the meaning of what follows."""
    STATEMENT = auto()
    EXIT = auto()
    """A statement after which nothing runs."""
    POSITIONAL = auto()
    """A node whose meaning depends on its position. This is the default, and the strictest."""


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
        return self.node.name or self.node.text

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
    commas: bool = False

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
    """Builds the body lazily, as only nodes that both sides changed need it. None for a leaf."""
    rebuilt: bool = False

    @cached_property
    def body(self) -> Body | None:
        return self.read_body() if self.read_body else None

    def with_body(self, body: Body) -> Node:
        return replace(self, text=bytes(body), read_body=lambda: body, rebuilt=True)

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
