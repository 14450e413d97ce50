"""The table that describes a language. All that is specific to one language is in its table.

The table's tree-sitter query has these captures. The first pattern that gives a node a role wins.

    @import, @key, @statement, ...    the node's `Role`
    @name                             what identifies the node among its siblings
    @set                              a node whose children have no order
    @prefix                           a node that belongs to the next one, such as an attribute

    @scope, @function, @namespace     a scope. Nested scopes do not see a namespace's names
    @binds, @to                       a name defined in the enclosing scope, and its definition
    @takes                            a name that is taken in the enclosing class, or else scope,
                                      but is not looked up there: an attribute, a trait of a type
    @module                           a bound path, whose last part is the name
    @declares                         a parameter or a pattern, all of whose variables are bound
    @constant                         an identifier in a pattern that is not a variable
    @label                            an identifier that is not looked up by scope

    @uses, @writes, @exits, ...       a fact (see `Verb`)
    @interpolates                     a string in which `{name}` uses a name
    @of                               the function or member that the fact is about
    @step                             the statement or call that the fact comes from
    @quiet                            a step whose effect no other code sees, such as logging
    @arguments, @named, @awaited      a call's arguments, those given by name, an awaited call
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Tail(NamedTuple):
    """A list for which the grammar has no node: its parent's children after some token."""

    after: str
    kind: str


@dataclass(frozen=True, eq=False)
class Language:
    """Collections of strings name kinds of node in the grammar."""

    grammar: str
    """The function that returns the tree-sitter grammar, as `module:function`."""
    query: str
    leaves: Collection[str]
    """Nodes that are merged as text, by line."""
    delimiters: Mapping[str, str]
    """What stands between the children of a node."""
    lists: Collection[str] = ()
    """Sequences, which count as sets if their name says that their order has no meaning."""
    unordered: Collection[bytes] = ()
    """Words that say so in this language, besides those in `vocabulary`."""
    comments: Collection[str] = ("comment",)
    variables: Collection[str] = ("identifier",)
    """The nodes in a pattern that bind a name."""
    optional_separators: Collection[str] = ()
    """Nodes whose children may each end in a comma or a semicolon."""
    blank: Collection[str] = ()
    """Nodes that count as white space."""
    inlined: Collection[str] = ()
    """Nodes whose children count as their parent's."""
    chains: Collection[str] = ()
    """Binary operators whose nested uses count as one list."""
    wrappers: Collection[str] = ()
    """Nodes that put decorators before their last child, and count as that child."""
    indented: Collection[str] = ()
    """Blocks that are marked only by their indent."""
    aligned: Collection[str] = ()
    """Nodes whose children all start in the column of the first."""
    open_ended: Collection[str] = ()
    """Nodes to which the grammar gives the comments and blank lines that follow them."""
    standalone: Collection[str] = ()
    """Top-level nodes after which a file can be cut into parts that each parse alone."""
    tails: Mapping[str, Tail] = field(default_factory=dict)
    empty: bytes = b""
    """The text to use as the base of a file that both sides added."""
    accepts: Callable[[bytes], bool] = lambda text: True
    """Validates the merged text more strictly than the grammar does."""


def commas(kinds: str) -> dict[str, str]:
    return dict.fromkeys(kinds.split(), ",")
