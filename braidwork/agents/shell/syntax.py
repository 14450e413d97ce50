"""Parses a shell script into simple commands and their words, with tree-sitter-bash.

The grammar says where each word, operator and here-document is. Its grouping of them is not used,
because it can join two lines into one command, and miss a substitution in a here-document.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

from braidwork.core.text import utf8

if TYPE_CHECKING:
    from tree_sitter import Node

Quoting = Literal["none", "single", "double", "ansi", "heredoc", "literal", "backticks", "parens"]
"""`ansi` is $'...', `literal` a here-document with a quoted delimiter, and `parens` $(...)."""
_WORD = re.compile(
    r"concatenation|variable_assignment|(\w+_)?(string|expansion|substitution)|brace_expression"
)
_SEPARATOR = re.compile(r"[;&|]+|[()]")
_REDIRECTION = re.compile(r"&?[<>]+[&|]?-?")
_EXPANDING = r"(?P<escape>\\.)|(?P<backticks>`(?:\\.|[^`\\])*`)|(?P<parens>\$\()|[^\\`$'\"<>]+|."
_TOKENS = {
    "none": r"(?P<single>'[^']*')|(?P<ansi>\$'(?:\\.|[^'\\])*')|(?P<quote>\$?\")"
    rf"|(?P<process>[<>]\()|{_EXPANDING}",
    "double": rf'(?P<quote>")|{_EXPANDING}',
    "heredoc": _EXPANDING,
}
_MAX_PARENTHESES = 300


class Piece(NamedTuple):
    """A part of a word that is quoted in one way."""

    quoting: Quoting
    text: str
    """Without its quotes. Variables and substitutions stay as they were written."""
    script: str = ""
    """What a substitution runs."""


Word = tuple[Piece, ...]


@dataclass
class SimpleCommand:
    words: list[Word] = field(default_factory=list)
    """With any keywords and assignments before the program."""
    redirections: list[tuple[str, Word]] = field(default_factory=list)
    """Each operator with its file, or with the text of its here-document."""

    @property
    def argv(self) -> tuple[str, ...]:
        return tuple(map(text_of, self.words))

    @property
    def every_word(self) -> list[Word]:
        return [*self.words, *(word for _, word in self.redirections)]

    @property
    def substitutions(self) -> list[str]:
        return [piece.script for word in self.every_word for piece in word if piece.script]


@dataclass
class Script:
    commands: list[SimpleCommand] = field(default_factory=lambda: [SimpleCommand()])
    """Without those inside substitutions."""
    comments: list[str] = field(default_factory=list)
    understood: bool = True
    """If not, `commands` are only what could be recovered."""


def text_of(word: Word) -> str:
    return "".join(piece.text for piece in word)


def parse(text: str) -> Script:
    source = utf8(text)
    root = _tree(source)
    script, operator = Script(understood=not root.has_error), ""
    for kind, token in _tokens(root, source):
        command = script.commands[-1]
        if kind == "separator":
            script.commands.append(SimpleCommand())
        elif kind == "comment":
            script.comments.append(token)
        elif kind == "error":
            script.understood = False
        elif kind == "redirection":
            operator = "" if token.endswith("&-") else token
        elif kind == "literal":
            command.redirections.append(("<<", (Piece("literal", token),)))
        elif kind == "heredoc":
            command.redirections.append(("<<", tuple(_pieces(token, "heredoc", script))))
        elif operator:
            command.redirections.append((operator, tuple(_pieces(token, "none", script))))
            operator = ""
        else:
            command.words.append(tuple(_pieces(token, "none", script)))
    script.commands = [command for command in script.commands if command.every_word]
    return script


def _tree(source: bytes) -> Node:
    import tree_sitter  # here, so that only a run with rules or {files} waits for it to load
    import tree_sitter_bash

    grammar = tree_sitter.Language(tree_sitter_bash.language())
    return tree_sitter.Parser(grammar).parse(source).root_node


def _tokens(root: Node, source: bytes) -> list[tuple[str, str]]:
    """The kind and text of each token, in order, with a here-document's text at its operator."""
    tokens: list[tuple[str, str]] = []
    end, waiting = 0, [(root, False)]
    while waiting:
        node, in_test = waiting.pop()
        if node.children and node.type != "heredoc_body" and not _WORD.fullmatch(node.type):
            in_test = in_test or node.type == "test_command"
            waiting += [(child, in_test) for child in reversed(node.children)]
            continue
        written = source[node.start_byte : node.end_byte]
        start = node.end_byte - len(written.lstrip())  # a word may have taken in a line's end
        gap, text = source[end:start].replace(b"\\\n", b""), written.lstrip().decode()
        end, kind = node.end_byte, "word"
        if b"\n" in gap:
            tokens.append(("separator", "\n"))
        if node.type == "heredoc_start":
            tokens.append(_heredoc(node, source))
            continue
        if not text or node.type in ("<<", "<<-", "heredoc_body", "heredoc_end"):
            continue
        if node.type == "comment":
            kind = "comment"
        elif not in_test and _SEPARATOR.fullmatch(node.type):
            kind = "separator"
        elif not in_test and (node.type == "file_descriptor" or _REDIRECTION.fullmatch(node.type)):
            kind = "redirection"
        if not gap and tokens and tokens[-1][0] == kind != "separator":
            text = tokens.pop()[1] + text
        tokens.append((kind, text))
    return tokens


def _heredoc(start: Node, source: bytes) -> tuple[str, str]:
    siblings = {node.type: node for node in (start.parent or start).children}
    body, end = siblings.get("heredoc_body"), siblings.get("heredoc_end")
    if not (body and end):
        return "error", ""
    # The grammar also ends it at a line that has more than the delimiter, and a shell does not.
    indent = source[: end.start_byte].rpartition(b"\n")[2]
    after = source[end.end_byte : end.end_byte + 1]
    if indent.lstrip(b"\t" if "<<-" in siblings else b"") or after not in b"\n)":
        return "error", ""
    quoted = re.search(rb"""['"\\]""", source[start.start_byte : start.end_byte])
    return "literal" if quoted else "heredoc", source[body.start_byte : end.start_byte].decode()


def _pieces(source: str, quoting: Quoting, script: Script) -> Iterator[Piece]:
    at = 0
    while token := re.compile(_TOKENS[quoting], re.DOTALL).match(source, at):
        text, kind, at = token[0], token.lastgroup, token.end()
        if kind == "quote":
            quoting = "double" if quoting == "none" else "none"
        elif kind == "single":
            yield Piece("single", text[1:-1])
        elif kind == "ansi":
            yield Piece("ansi", text[2:-1].replace("\\n", "\n").replace("\\t", "\t"))
        elif kind == "escape":
            special = '\\`$"' if quoting == "double" else "\\`$"
            escapable = quoting == "none" or text[1] in special
            yield Piece(quoting, "" if text == "\\\n" else text[1] if escapable else text)
        elif kind == "backticks":
            yield Piece("backticks", text, re.sub(r"\\([\\`$])", r"\1", text[1:-1]))
        elif kind in ("parens", "process") and (inner := _substitution(source[at:])) is not None:
            yield Piece("parens", f"{text}{inner})", inner)
            at += len(inner) + 1
        else:
            script.understood &= kind is None
            yield Piece(quoting, text)


def _substitution(rest: str) -> str | None:
    """The script in a substitution, given the text after its opening parenthesis."""
    for closing in islice(re.finditer(r"\)", rest), _MAX_PARENTHESES):
        if closing.start() == 0 or not _tree(utf8(f"echo $({rest[: closing.end()]}")).has_error:
            return rest[: closing.start()]
    return None
