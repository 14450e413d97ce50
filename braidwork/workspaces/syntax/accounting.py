"""Checks that no edit disappeared, from the texts alone, so that no fault in a rule can hide it."""

import re
from collections import Counter

from braidwork.workspaces.syntax.tree import WORD, CannotMerge

# Quotes, brackets and separators come and go with the layout, and the grammar checks those.
_TOKEN = re.compile(rb"""[\w\x80-\xff]+|[^\s,;|+'"(){}\[\]\\]""")
_COUNT = re.compile(rb"(?<![\w.-])\d{1,9}(?![\w-]|\.\d)")


def check_nothing_is_lost(base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> None:
    """Raise `CannotMerge` unless each token was added and removed as often as the sides did it.

    What both sides added, or both removed, may count once.
    """
    old, our, their = map(_lines, (base, ours, theirs))
    if our - old - their and their - old - our:
        _check_counts((old - our) & (old - their), (our - old) & (their - old))
    added_twice = _tokens(our - old) & _tokens(their - old)
    removed_twice = _tokens(old - our) & _tokens(old - their)
    before, in_ours, in_theirs = _tokens(old), _tokens(our), _tokens(their)
    after = Counter(_TOKEN.findall(merged))
    for token in {*before, *in_ours, *in_theirs, *after}:
        expected = in_ours[token] + in_theirs[token] - before[token]
        if not expected - added_twice[token] <= after[token] <= expected + removed_twice[token]:
            raise CannotMerge("the merged text lacks an edit of one side")


def _check_counts(removed: Counter[bytes], added: Counter[bytes]) -> None:
    """Refuse a number that both sides raised by one, as each may have counted its own addition."""
    for line in removed:
        for number in _COUNT.finditer(line):
            raised = b"%d" % (int(number[0]) + 1)
            if line[: number.start()] + raised + line[number.end() :] in added:
                raise CannotMerge("both sides raised one number by one, for different changes")


def check_nothing_is_doubled(base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> None:
    """Raise `CannotMerge` if a line that both sides added, such as `with lock:`, is there twice."""
    old, our, their, new = map(_lines, (base, ours, theirs, merged))
    for line in (our - old) & (their - old):
        if WORD.search(line) and new[line] > max(our[line], their[line]):
            raise CannotMerge("both sides wrapped the same code in the same way")


def check_same_but_for_order(one: bytes, other: bytes) -> None:
    if Counter(_TOKEN.findall(one)) != Counter(_TOKEN.findall(other)):
        raise CannotMerge("the result depends on which side comes first")


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(map(bytes.strip, text.split(b"\n")))


def _tokens(lines: Counter[bytes]) -> Counter[bytes]:
    return Counter(_TOKEN.findall(b"\n".join(lines.elements())))
