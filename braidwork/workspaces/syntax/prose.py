"""Merges text that has no tree, by whole lines: docstrings, long strings and comments."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from braidwork.workspaces.syntax.align import Edit, edits, pair_equal, touching_edits
from braidwork.workspaces.syntax.tree import CannotMerge, Node, Role, pick

Lines = Sequence[bytes]
"""Each line starts with its line break, so that the last line needs no special case."""

_LINE = re.compile(rb"(?:\r?\n|\A)(?:[^\r\n]|\r(?!\n))*")
_CLOSERS = (b'"""', b"'''", b"*/")
_PROMPT = re.compile(rb"\s*>>> ")
# Matches the label of a documented item: `:param x:`, `@param {T} x`, `x (int):` or `Args:`.
_LABEL = re.compile(rb"[\s*]*(:\w[^:]*:(?!`)|@param (?:\{.*\} )?\S+|\w+(?= ?(?:\(.*\))?:(?:\s|$)))")


def merge_text(base: Node, ours: Node, theirs: Node) -> bytes:
    """Merge a leaf. Only in prose may both sides add lines at the same place."""
    is_documentation = base.role is Role.DOCSTRING or base.text.startswith(b"/**")
    (old, old_end), (our, our_end), (their, their_end) = (
        _split(node.text) for node in (base, ours, theirs)
    )
    our_edits = edits(pair_equal(old, our), old, our)
    their_edits = edits(pair_equal(old, their), old, their)
    for a, b in touching_edits(our_edits, their_edits):
        are_code = all(any(map(_PROMPT.match, edit.added)) for edit in (a, b))
        if a != b and (a.overlaps(b) or are_code or not is_documentation):
            raise CannotMerge("both sides rewrote the same text")
    merged = _apply(old, our_edits, their_edits)
    if _labels(merged) - (_labels(our) | _labels(their)) and is_documentation:
        raise CannotMerge("both sides documented the same thing")
    return b"".join(merged) + pick(old_end, our_end, their_end)


def _split(text: bytes) -> tuple[Lines, bytes]:
    """Split a text into its lines and its closing quotes, which move when the text grows."""
    closer = next((closer for closer in _CLOSERS if text.endswith(closer)), b"")
    content = text.removesuffix(closer).rstrip()
    return _LINE.findall(content), text[len(content) :]


def _apply(old: Lines, ours: list[Edit[bytes]], theirs: list[Edit[bytes]]) -> Lines:
    our_lines = {(edit.start, edit.end): edit.added for edit in ours}
    their_lines = {(edit.start, edit.end): edit.added for edit in theirs}
    merged: list[bytes] = []
    position = 0
    for start, end in sorted(our_lines.keys() | their_lines.keys()):
        merged += old[position:start]
        merged += _combine(our_lines.get((start, end), ()), their_lines.get((start, end), ()))
        position = end
    return [*merged, *old[position:]]


def _combine(ours: Lines, theirs: Lines) -> Lines:
    """Order two additions at one place: lines that continue the paragraph, then new paragraphs."""
    (our_rest, our_new), (their_rest, their_new) = _paragraphs(ours), _paragraphs(theirs)
    return [*_join_without_repeat(our_rest, their_rest), *_join_without_repeat(our_new, their_new)]


def _paragraphs(lines: Lines) -> tuple[Lines, Lines]:
    if lines and _is_blank(lines[-1]) and not _is_blank(lines[0]):
        return (), lines  # Whole paragraphs, put before an old one.
    rest = list(takewhile(lambda line: not _is_blank(line), lines))
    return rest, lines[len(rest) :]


def _join_without_repeat(ours: Lines, theirs: Lines) -> Lines:
    """Concatenate both sides' lines, keeping a shared start, such as a heading, only once."""
    shared = [a for a, _ in takewhile(lambda p: p[0] == p[1], zip(ours, theirs, strict=False))]
    if len(shared) < min(len(ours), len(theirs)):
        while shared and _is_blank(shared[-1]):
            shared.pop()
    return [*ours, *theirs[len(shared) :]]


def _is_blank(line: bytes) -> bool:
    return not line.strip().strip(b"*")


def _labels(lines: Lines) -> Counter[bytes]:
    return Counter(match[1] for line in lines if (match := _LABEL.match(line)))
