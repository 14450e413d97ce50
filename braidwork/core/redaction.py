"""Finding what looks like a secret, and keeping it out of what is shown of a run."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")

HIDDEN = "[hidden]"
KINDS = {
    "a private key": r"BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<value>(?s:.*?))(?=-----END|\Z)",
    "an AWS access key": r"(?P<value>A[KS]IA[0-9A-Z]{16})\b",
    "a GitHub token": r"(?P<value>g(?:h[pousr]_[A-Za-z0-9]{36,}|ithub_pat_\w{40,}))",
    "a GitLab token": r"(?P<value>glpat-[\w-]{20,})",
    "a Slack token": r"(?P<value>xox[abeprs]-[0-9][A-Za-z0-9-]{15,})",
    "a Google API key": r"(?P<value>AIza[\w-]{35})",
    "an API key": r"(?P<value>sk(?<![\w-]sk)(?:-(?=[\w-]*\d)[\w-]{24,}|_live_\w{16,}))",
    "a package registry's token": r"(?P<value>npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,})",
    "a signed token": r"(?P<value>eyJ(?<![\w-]eyJ)[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})",
    "a password in a URL": r"://[^\s/:@]{1,64}:(?P<value>(?=[^\s@]{0,128}\d)[^\s/@${<]{8,128})@",
    "a password or key": (
        r"(?i:secret|passw(?:or)?d|token|api[_-]?key|access[_-]?key)(?i:_?key)?[\"']?"
        r"[ \t]*(?::[ \t]*\w+[ \t]*=|:=|=>|[:=])[ \t]*"
        r"(?P<value>(?<=[ =:>])[\w+/=-]{16,200}(?=\s|$)"
        r"|(?P<quote>[\"'])[^\s\"'{}<>]{8,200}(?P=quote))"
    ),
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in KINDS.items()}
_KEY_MATERIAL = re.compile(r"(?<![\w+/])[A-Za-z0-9/][A-Za-z0-9+/=]{15,}|(?<=\+)[\w+/=]{16,}")
_NAMES = {"id", "task", "needs", "against", "ref"}
"""Fields by which one record finds another, and which must stay as they are."""
_SECRET_NAME = re.compile(r"(?i)(?:KEY|TOKEN|SECRET|PASSW(?:OR)?D|CREDENTIALS?)$")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export )?(\w+) *= *(?:"(.*?)"|'(.*?)'|(\S+))""")
_SAMPLES = (".example", ".sample", ".template", ".dist")
"""Endings of .env files that hold placeholders, which may well be words in the code."""
SHORTEST_SECRET = 8


def of_user(root: Path) -> set[str]:
    """The values of variables named like secrets, in the environment and in .env files."""
    variables = list(os.environ.items())
    for path in root.glob(".env*"):
        with suppress(OSError):
            # A password manager may serve one as a pipe, and reading that would wait.
            if path.is_file() and path.suffix not in _SAMPLES:
                found = _ASSIGNMENT.findall(path.read_text(errors="replace"))
                variables += [(name, "".join(value)) for name, *value in found]
    named = (value for name, value in variables if _SECRET_NAME.search(name))
    return {value for value in named if len(value) >= SHORTEST_SECRET}


def find(text: str) -> Iterator[tuple[str, int, str]]:
    """Each likely secret's kind, offset and value. A key of many lines is a value for each."""
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            value = match["value"].strip("\"'")
            if kind == "a private key":
                parts = _KEY_MATERIAL.findall(value)
                if any(len(part) >= 60 for part in parts):  # or it is code that reads keys
                    yield from ((kind, match.start(), part) for part in parts)
            elif kind != "a password or key" or _looks_random(value):
                yield kind, match.start(), value


def _looks_random(value: str) -> bool:
    """Unlike a name, a word or a placeholder."""
    mixed = re.search(r"\d.*[A-Za-z]|[A-Za-z].*\d.*\d", value)
    return bool(mixed) and len(set(value)) > 6 and not re.search("(?i)example|dummy|^test", value)


class Redactor:
    """Hides what looks like a secret, and the values that are known to be, wherever they are."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = set(known)

    def text(self, text: str) -> str:
        values = self.known.union(value for _, _, value in find(text))
        for value in sorted((value for value in values if value in text), key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return text

    def __call__(self, record: T) -> T:
        """A copy of a text, or of tuples and dataclasses of them to any depth."""
        value: Any = record
        if isinstance(value, str):
            value = self.text(value)
        elif isinstance(value, tuple):
            value = tuple(map(self, value))
        elif is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in fields(value) if field.name not in _NAMES)
            value = replace(value, **{name: self(getattr(value, name)) for name in names})
        return cast(T, value)
