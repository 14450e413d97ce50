"""Parsing TOML that may be of any shape."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

MAX_KEY_PARTS = 32
"""The time and memory that tomllib takes grow with the square of this."""
LONGEST_KEY = 1024
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?)"""
_TOKEN = re.compile(
    r'''#.*|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"*|\'\'\'(?:[^']++|'(?!''))*+'*'''
    rf"|(?P<part>{_PART})(?P<more>(?:[ \t]*+\.[ \t]*+{_PART}){{{MAX_KEY_PARTS}}})?"
    r"(?P<is_key>[ \t]*+[=.])?"
)


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Raises ValueError for what is not TOML, or has a key too large to parse quickly."""
    for token in _TOKEN.finditer(text):
        part = token["part"] or ""
        too_long = len(part) > LONGEST_KEY and (token["is_key"] or part[0] not in "\"'")
        if too_long or token["more"]:
            line = text.count("\n", 0, token.start()) + 1
            limits = f"{LONGEST_KEY:,} characters or {MAX_KEY_PARTS} parts"
            raise ValueError(f"line {line} has a key or a number of over {limits}")
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
