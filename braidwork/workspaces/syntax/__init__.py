"""A syntax-aware merge for files that git cannot merge by line. When in doubt, it gives up.

1. Read. `parse` (with a table from `languages`), `documents`, `lines` or `go_mod` turns each
   version into a `tree`. `captures` finds the `facts` about it: what it defines, uses and does.
2. Compare. `merge` walks the three trees. `align` and `changes` find what each side did to a list
   of siblings, and `moves` follows code that one side wrapped or moved.
3. Judge. `siblings`, `statements` and `values` refuse changes that interfere, and name the doubts
   about the rest. `vocabulary` has what they assume of names.
4. Write. `additions` orders the new nodes, `prose` merges text, and `layout` restores white space.
5. Verify. The result is read again. `scopes` checks its names, `calls` its calls, `sweeps` that it
   has nothing that a side replaced everywhere, and `accounting` that it has every edit.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from braidwork.workspaces.syntax.accounting import (
    check_nothing_is_doubled,
    check_nothing_is_lost,
    check_same_but_for_order,
)
from braidwork.workspaces.syntax.calls import check_calls
from braidwork.workspaces.syntax.documents import document_parser
from braidwork.workspaces.syntax.facts import Verb, new_facts, only
from braidwork.workspaces.syntax.go_mod import parse_go_mod
from braidwork.workspaces.syntax.languages import LANGUAGES
from braidwork.workspaces.syntax.lines import line_parser
from braidwork.workspaces.syntax.merge import Merger
from braidwork.workspaces.syntax.moves import Carried
from braidwork.workspaces.syntax.scopes import (
    check_indirect,
    check_iterated,
    check_names,
    check_redefined,
)
from braidwork.workspaces.syntax.sweeps import check_sweeps
from braidwork.workspaces.syntax.tree import CannotMerge, Doubt, Node

__all__ = ["CannotMerge", "Merged", "merge_file"]

MAX_BYTES = 2_000_000
_MAX_MOVES = 20

Parser = Callable[[bytes], Node]
Files = tuple[Node, Node, Node]


@dataclass(frozen=True)
class Merged:
    text: bytes
    doubts: tuple[str, ...] = ()
    """Why the merge is only plausible, and needs a check. Empty if it is sure."""


def merge_file(path: str, base: bytes, ours: bytes, theirs: bytes) -> Merged:
    """Merge two versions of a file, or raise `CannotMerge` with the reason.

    `base` is empty if both sides added the file.
    """
    file = PurePosixPath(path)
    _check_plain_text(base, ours, theirs)
    try:
        if language := LANGUAGES.get(file.suffix.lower()):
            from braidwork.workspaces.syntax.parse import parser  # Loads tree-sitter.

            merged = _merge(parser(language), base or language.empty, ours, theirs)
            if not language.accepts(merged.text):
                raise CannotMerge("the merged text is not valid")
            return merged
        if file.name in ("go.mod", "go.work"):
            return _merge(parse_go_mod, base, ours, theirs)
        if parse := document_parser(file) or line_parser(file):
            return _merge(parse, base, ours, theirs)
    except RecursionError:
        raise CannotMerge("the text is nested too deeply") from None
    raise CannotMerge("there are no rules for this kind of file")


def _check_plain_text(*versions: bytes) -> None:
    if any(len(text) > MAX_BYTES or b"\0" in text for text in versions):
        raise CannotMerge("the file is binary or too large")
    if len({b"\r\n" in text for text in versions if b"\n" in text}) > 1:
        raise CannotMerge("the versions have different line endings")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes many objects that all stay in use, so collecting would only double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _merge(parse: Parser, base: bytes, ours: bytes, theirs: bytes) -> Merged:
    files = parse(base), parse(ours), parse(theirs)
    merged, doubts = _merge_trees(parse, files)
    # Which side landed first is chance, so the merge must hold, and keep the same, either way.
    swapped, swapped_doubts = _merge_trees(parse, (files[0], files[2], files[1]))
    check_same_but_for_order(merged.text, swapped.text)
    _verify(parse, files, merged, doubts)
    if swapped.text != merged.text:
        _verify(parse, files, swapped, swapped_doubts)
    doubts += swapped_doubts
    for check in (check_redefined, check_iterated, check_indirect):
        doubts += check(*files)
    return Merged(merged.text, tuple(doubt.value for doubt in Doubt if doubt in doubts))


def _verify(parse: Parser, files: Files, merged: Node, doubts: list[Doubt]) -> None:
    parsed = parse(merged.text)
    # Text can parse and still not be what was meant: a comment swallows the rest of its line, an
    # indent moves a statement into another block, a missing semicolon joins two.
    if not merged.matches(parsed):
        raise CannotMerge("the merged text reads differently from the merged tree")
    base, ours, theirs = files
    check_nothing_is_lost(base.text, ours.text, theirs.text, merged.text)
    if Doubt.MOVED in doubts:
        check_nothing_is_doubled(base.text, ours.text, theirs.text, merged.text)
    check_names(*files, parsed)
    check_sweeps(*files, parsed)
    check_calls(*files, parsed)
    _check_indexes(base, parsed, doubts)


def _merge_trees(parse: Parser, files: Files) -> tuple[Node, list[Doubt]]:
    for moves in range(_MAX_MOVES):
        merger = Merger(parse, *files)
        try:
            merged = merger.merge(*files)
        except Carried as carried:
            files = carried.files
        else:
            return merged, [*merger.doubts, Doubt.MOVED] if moves else merger.doubts
    raise CannotMerge("one side changed too much of what the other moved")


def _check_indexes(base: Node, merged: Node, doubts: list[Doubt]) -> None:
    """Refuse to renumber a list's items if something may count on their numbers."""
    if doubts.count(Doubt.SORTED) > 1:
        raise CannotMerge("both sides added to two lists, which may be parallel")
    if Doubt.ITEMS in doubts and only(new_facts(base.facts, merged.facts), Verb.INDEXES):
        raise CannotMerge("both sides changed a list, and new code may use it by position")
