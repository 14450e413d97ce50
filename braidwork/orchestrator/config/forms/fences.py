"""Pairs code fences as their writer meant, where one block quotes another."""

import re
from collections.abc import Sequence

FENCE = re.compile(r"\s*(?P<ticks>`{3,})(?P<info>[^`]*)")


def nest_fences(lines: Sequence[str]) -> list[str]:
    """Change a fence to tildes if it holds a block with a language and as many backticks.

    Markdown would end it with the inner block, and then take prose for code and code for prose.
    """
    result = list(lines)
    start, ticks, depth, quotes = 0, "", 0, False
    for n, line in enumerate(lines):
        if not (fence := FENCE.fullmatch(line)) or (depth and fence["ticks"] != ticks):
            continue
        if not depth:
            start, ticks, depth, quotes = n, fence["ticks"], 1, False
        elif fence["info"].strip():
            depth, quotes = depth + 1, True
        elif not (depth := depth - 1) and quotes:
            result[start], result[n] = lines[start].replace("`", "~"), line.replace("`", "~")
    return result
