"""Syntax highlighting of code, as lines of HTML."""

from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from itertools import groupby
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

from braidwork.cli.terminal.console import safe
from braidwork.workspaces.patches import Hunk, Line

LONGEST_LINE = 2_000
"""A lexer can take minutes over minified code, so text with a longer line is left plain."""
CLASSES = {
    Comment: "c",
    String: "s",
    Number: "n",
    Keyword: "k",
    Operator.Word: "k",
    Name.Tag: "k",
    Generic.Heading: "k",
    Generic.Subheading: "k",
    Name.Function: "f",
    Name.Class: "f",
    Name.Decorator: "f",
    Name.Builtin: "n",
}


def highlight(rows: Sequence[str], path: str) -> list[Markup]:
    """Return one line of HTML for each line of code."""
    rows = [safe(row.removesuffix("\r")) for row in rows]
    lexer = _lexer(PurePosixPath(path).name)
    if not lexer or any(len(row) > LONGEST_LINE for row in rows):
        return [Markup.escape(row) for row in rows]
    code = "\n".join(rows) + "\n"
    # A hunk that starts inside a docstring would otherwise have its prose and its code swapped.
    opening = '"""' if lexer.name == "Python" and _starts_in_docstring(code) else ""
    tokens = lexer.get_tokens_unprocessed(f"{opening}\n{code}" if opening else code)
    pieces = []
    for name, run in groupby(tokens, key=lambda token: _class_of(token[1])):
        text = escape("".join(token[2] for token in run), quote=False)
        start, end = (f"<i class={name}>", "</i>") if name else ("", "")
        pieces.append(start + text.replace("\n", f"{end}\n{start}") + end)
    marked = "".join(pieces).split("\n")[1 if opening else 0 : -1]
    return list(map(Markup, marked) if len(marked) == len(rows) else map(Markup.escape, rows))


def hunk_rows(hunk: Hunk, path: str) -> Iterator[tuple[Line, Markup]]:
    """Highlight a hunk's old and new text separately, as a mix of them is seldom valid code."""
    lines = list(hunk.lines())
    removes = any(line.sign == "-" for line in lines)
    old = iter(highlight([line.text for line in lines if line.old], path) if removes else ())
    new = iter(highlight([line.text for line in lines if line.new], path))
    for line in lines:
        was = next(old, None) if line.old else None
        code = next(new) if line.new else was
        yield line, Markup.escape(line.text) if code is None else code


def _starts_in_docstring(code: str) -> bool:
    """Guess whether the first triple quote closes a string, from the text on either side."""
    before, quote, after = code.partition('"""')
    opens = before.rstrip().rstrip("rfb").endswith((":", "=", "(", ","))
    return bool(quote and before.strip()) and after.startswith("\n") and not opens


@cache
def _lexer(name: str) -> Lexer | None:
    # The lookup tries every pattern of every language, so cache it per file extension.
    stem, dot, suffix = name.rpartition(".")
    if dot and stem != "any":
        return _lexer(f"any.{suffix}")
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None


@cache
def _class_of(token: _TokenType) -> str:
    return CLASSES.get(token) or (_class_of(token.parent) if token.parent else "")
