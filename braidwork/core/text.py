"""Measuring and cutting text without a tokenizer."""

import re
from collections.abc import Sequence
from itertools import islice

# Up to three letters count as one token, and so does every other byte. That errs on the high side
# for prose and code, and in other scripts it is the most that a byte-level tokenizer can make.
_TOKEN = re.compile(rb" ?[A-Za-z][a-z]{0,2}|.", re.DOTALL)
_LONGEST_TOKEN = 4


def utf8(text: str) -> bytes:
    """Encode any string, even one that holds the stray bytes of a file name."""
    return text.encode(errors="replace")


def count_tokens(text: str) -> int:
    return len(_TOKEN.findall(utf8(text)))


def head(text: str, tokens: int) -> str:
    """The longest start of a text that fits in so many tokens."""
    tokens = max(tokens, 0)
    data = utf8(text[: tokens * _LONGEST_TOKEN])
    if len(data) > tokens:
        data = b"".join(match[0] for match in islice(_TOKEN.finditer(data), tokens))
    return data.decode(errors="ignore")


def clip(text: str, tokens: int, mark: str = " [cut]") -> str:
    """Fit a text in so many tokens, the mark that shows the cut included."""
    start = head(text, tokens)
    if len(start) == len(text):
        return start
    return head(head(start, tokens - count_tokens(mark)) + mark, tokens)


def tail(text: str, characters: int) -> str:
    """The end of a command's output, which is where it says what went wrong."""
    text = text.strip()
    return text if len(text) <= characters else "[cut] " + text[-characters:]


def one_line(text: str, width: int) -> str:
    """The first line of a text, with no control characters, shortened to a width."""
    first = text.strip().partition("\n")[0]
    line = " ".join("".join(c if c.isprintable() else " " for c in first).split())
    return line if len(line) <= width else line[: width - 3].rstrip() + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def few(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
