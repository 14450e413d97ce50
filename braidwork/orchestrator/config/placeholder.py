"""Replaces {files} in a shell command with file names, quoted so that none is run as code."""

import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial

from braidwork.agents.shell.programs import commands_run_by, scripts_run_by, without_prefixes
from braidwork.agents.shell.syntax import Quoting, Script, SimpleCommand, parse, text_of

FILES = "{files}"
Names = Sequence[str]
Filler = Callable[[Names], str]

_MAX_PLACEHOLDERS, _MAX_DEPTH = 100, 8
"""Each placeholder costs a parse, and each level of quotes can multiply a name's length."""
_MARK = "BraidworkFilesGoHere"
_ESCAPES: dict[Quoting, Callable[[str], str]] = {
    "none": shlex.quote,
    "single": lambda text: text.replace("'", "'\\''"),
    "double": partial(re.sub, r'[\\`$"]', r"\\\g<0>"),
    "heredoc": partial(re.sub, r"[\\`$]", r"\\\g<0>"),
    "literal": str,
    "backticks": partial(re.sub, r"[\\`$]", r"\\\g<0>"),
    "parens": str,
}
"""For each kind of quoting, a function that escapes text so that the shell reads it literally."""
_SPECIAL = re.compile(r"""['"`$\\{};&|<>\x00-\x1f]""")
_NEEDS_QUOTING = re.compile(r"[^\w@%+=:,./-]")
_LINE_BREAK = re.compile("\n")
_PATH = re.compile(r"(?:[\w@%+=:,./*~-]|\$\w|\$\{\w+\})*")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\\.""", re.DOTALL)
_ARGUMENTS = re.compile(r"\$\{?[@*1-9]|\{\}")
_VARIABLES = re.compile(r"\$(?!\()|\{\}")
_RECIPE_RUNNERS = ("make", "gmake", "just")
_TEXT_FORWARDERS = ("echo", "printf", "cat", "ls", "find", "for", "set", "export")


def command_filler(command: str) -> Filler:
    """Return a function that fills in names, and that raises ValueError for an unsafe name."""
    parts = command.split(FILES)
    if len(parts) > _MAX_PLACEHOLDERS:
        return lambda names: _unquoted(names).join(parts)
    fillers = [
        _filler("x".join(parts[:at]) + _MARK + "x".join(parts[at:])) for at in range(1, len(parts))
    ]

    def fill(names: Names) -> str:
        filled = (filler(names) + part for filler, part in zip(fillers, parts[1:], strict=True))
        return parts[0] + "".join(filled)

    return fill


def _filler(text: str, depth: int = 0) -> Filler:
    """Return a function that quotes names correctly for the position of `_MARK` in a script."""
    script = parse(text)
    if any(_MARK in comment for comment in script.comments):
        return lambda names: FILES
    places = [
        (command, text_of(word), piece)
        for command in script.commands
        for word in command.every_word
        for piece in word
        if _MARK in piece.text
    ]
    in_expansion = re.search(rf"[\\$]{_MARK}|\$\{{[^}}]*{_MARK}", text)
    if in_expansion or depth > _MAX_DEPTH or not (script.understood and places):
        return _unquoted
    command, word, piece = places[0]
    if piece.quoting == "ansi":
        return _rejecting_unsafe(" ".join)

    prefixes = command.argv[: len(command.argv) - len(without_prefixes(command.argv))]
    if piece.script:
        inner = _filler(piece.script, depth + 1)
    elif nested := [one for one in scripts_run_by(command) if one and _MARK in one]:
        inner = _filler(nested[0], depth + 1)
    elif piece.quoting != "none":
        is_argument = piece.quoting in ("single", "double")
        inner = _in_quotes(word, is_argument=is_argument and not _is_split_again(command, script))
    elif word in prefixes and not re.match(r"\w+\+?=\(", word):
        inner = " ".join  # after NAME=, a second word would be run as a command
    else:
        inner = None

    fill = (lambda names: _ESCAPES[piece.quoting](inner(names))) if inner else shlex.join
    if _may_be_evaluated(command, word, script.commands):
        return _rejecting_unsafe(fill)
    if any(op == "<<" and _MARK in text_of(body) for op, body in command.redirections):
        return _rejecting_unsafe(fill, _LINE_BREAK)  # the next line could end the here-document
    return fill


def _in_quotes(text: str, *, is_argument: bool) -> Filler:
    """Quote names inside a string that no known shell runs. A program like `ssh` still might."""
    # The quotes may be another language's, where an earlier apostrophe does not open a string.
    quoted = (one for part in (text, *text.splitlines()) for one in _QUOTED.findall(part))
    if any(_MARK in one for one in quoted):
        return _rejecting_unsafe(" ".join)
    if is_argument and _PATH.fullmatch(text):
        return " ".join
    return lambda names: " ".join(shlex.quote(n) if _NEEDS_QUOTING.search(n) else n for n in names)


def _program(command: SimpleCommand) -> str:
    return next((argv[0] for argv in reversed(commands_run_by(command.argv))), "")


def _is_split_again(command: SimpleCommand, script: Script) -> bool:
    """Check whether a recipe's shell or xargs will later parse quotes inside its argument."""
    has_xargs = any(other.argv[:1] == ("xargs",) for other in script.commands)
    return _program(command) in _RECIPE_RUNNERS or (_program(command) == "echo" and has_xargs)


def _may_be_evaluated(command: SimpleCommand, word: str, peers: Sequence[SimpleCommand]) -> bool:
    """Check whether names could reach a shell as code, via a variable, pipe or substitution."""
    argv = without_prefixes(command.argv)
    scripts = [one for other in peers for one in scripts_run_by(other)]
    if any(_MARK in one for one in command.substitutions) and scripts_run_by(command):
        return True
    if _program(command) in _RECIPE_RUNNERS and "=" in word:
        return True
    # In `sh -c 'wc "$1"'` the variable is expanded after the script is parsed, which is safe.
    pieces = (piece for other in peers for one in other.every_word for piece in one)
    inert = {piece.text for piece in pieces if piece.quoting == "single" and "{}" not in piece.text}
    expanded = [one for one in scripts if one not in inert]
    if word in argv and argv[0] not in _TEXT_FORWARDERS:
        return any(one and _ARGUMENTS.search(one) for one in expanded)
    return any(one is None or _VARIABLES.search(one) for one in expanded)


def _unquoted(names: Names) -> str:
    """Join names where the quoting is unknown. Only names that need no quotes are accepted."""
    return _rejecting_unsafe(" ".join, _NEEDS_QUOTING)(names)


def _rejecting_unsafe(fill: Filler, unsafe: re.Pattern[str] = _SPECIAL) -> Filler:
    def checked(names: Names) -> str:
        for name in names:
            if found := unsafe.search(name):
                raise ValueError(
                    f"the {found[0]!r} in the file name {name!r} could be read as code"
                )
        return fill(names)

    return checked
