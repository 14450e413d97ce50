"""Parses `go.mod` and `go.work`: directives of one line, and blocks of lines in parentheses."""

import re
from collections.abc import Iterator
from dataclasses import replace

from braidwork.workspaces.syntax.tree import Binding, Body, CannotMerge, Child, Node, Role

_LINE = re.compile(
    rb"""(?P<gap>\s*) (?: (?P<remark>//[^\r\n]*)
       | (?P<block> (?P<opening> \w+ [ \t]* \( (?:[ \t]*//[^\r\n]*)? ) (?s:.*?) \n[ \t]*\) )
       | (?P<code> (?:(?!//)\S)+ (?:[ \t]+(?:(?!//)\S)+)* ) (?P<comment>[ \t]*//[^\r\n]*)? )""",
    re.VERBOSE,
)
_ONCE_PER_FILE = {b"module", b"go", b"toolchain"}


def parse_go_mod(text: bytes) -> Node:
    bindings: list[Binding] = []
    body = _body(text, 0, len(text), b"", bindings)
    return Node("go.mod", text, bindings=bindings, read_body=lambda: body)


def _body(text: bytes, start: int, end: int, opening: bytes, bindings: list[Binding]) -> Body:
    children = list(_children(text, start, end - bool(opening), opening, bindings))
    rest = start + sum(len(bytes(child)) for child in children)
    return Body(opening, children, text[rest:end])


def _children(
    text: bytes, position: int, end: int, opening: bytes, bindings: list[Binding]
) -> Iterator[Child]:
    while match := _LINE.match(text, position, end):
        start, position = match.end("gap"), match.end()
        if match["remark"]:
            node = Node("comment", match["remark"], Role.COMMENT, start=start)
        elif match["block"]:
            body = _body(text, match.end("opening"), position, match["opening"], bindings)
            # The go command keeps indirect requirements in a block of their own.
            is_indirect = all(b"indirect" in child.comment for child in body.code)
            name = _verb(match["opening"]) + (b" indirect" if is_indirect else b"")
            node = Node("block", match["block"], Role.SECTION, name, start=start)
            node = replace(node.with_body(body), rebuilt=False)
        else:
            if match["code"].endswith((b"(", b")")):
                raise CannotMerge("the text does not parse")
            words = [*filter(None, [_verb(opening)]), *match["code"].split()]
            node = Node("directive", match["code"], Role.KEY, _subject(words), start=start)
            bindings.append(Binding(_subject(words), b" ".join(words)))
        yield Child(match["gap"], node, comment=match["comment"] or b"")


def _verb(opening: bytes) -> bytes:
    return opening.partition(b"(")[0].strip()


def _subject(words: list[bytes]) -> bytes:
    """Return the part of a directive that a file may have only once."""
    if words[0] in _ONCE_PER_FILE:
        return words[0]
    if words[0] == b"require":
        return b" ".join(words[:2])
    return b" ".join(words).partition(b"=")[0].strip()  # `replace` and `godebug` have a value.
