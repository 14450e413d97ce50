"""A syntax-aware merge for files that git cannot merge by line. When in doubt, it gives up.

`parse` (with a query from `languages`) or `changelog` turns each version of a file into a `tree`.
`merge` walks the three trees: `align` finds each side's edits to a list of siblings, `additions`
decides whether and in what order both sides' new nodes can stay, `scopes` detects name conflicts,
`prose` merges docstrings, and `layout` restores the commas and the white space.
"""

from collections.abc import Callable
from pathlib import PurePosixPath

from braidwork.workspaces.syntax.changelog import is_changelog, parse_changelog
from braidwork.workspaces.syntax.languages import LANGUAGES
from braidwork.workspaces.syntax.merge import merge_nodes
from braidwork.workspaces.syntax.scopes import check_duplicates
from braidwork.workspaces.syntax.tree import CannotMerge, Node

__all__ = ["merge_file"]

MAX_BYTES = 2_000_000


def merge_file(
    path: str, base: bytes, ours: bytes, theirs: bytes, *, statements: bool
) -> bytes | None:
    """Merge two versions of a file, or return None if they stay in conflict.

    `base` is empty if both sides added the file. `statements` lets both sides add statements at the
    same place, which is safe only if a check will show whether they work together.
    """
    file = PurePosixPath(path)
    if not _is_plain_text(base, ours, theirs):
        return None
    try:
        if language := LANGUAGES.get(file.suffix.lower()):
            from braidwork.workspaces.syntax.parse import parser  # Loads tree-sitter.

            merged = _merge(parser(language), base or language.empty, ours, theirs, statements)
            return merged if language.accepts(merged) else None
        if is_changelog(file):
            return _merge(parse_changelog, base, ours, theirs, statements)
    except (CannotMerge, RecursionError):
        pass
    return None


def _is_plain_text(*versions: bytes) -> bool:
    """Check that all versions are text of a sane size, with the same line endings."""
    if any(len(text) > MAX_BYTES or b"\0" in text for text in versions):
        return False
    return len({b"\r\n" in text for text in versions if b"\n" in text}) <= 1


def _merge(
    parse: Callable[[bytes], Node], base: bytes, ours: bytes, theirs: bytes, statements: bool
) -> bytes:
    trees = parse(base), parse(ours), parse(theirs)
    merged = merge_nodes(*trees, statements=statements)
    parsed = parse(merged.text)
    # Text can parse and still not be what was meant: a comment swallows the rest of its line, an
    # indent moves a statement into another block, a missing semicolon joins two.
    if not merged.matches(parsed):
        raise CannotMerge("the merged text reads differently from the merged tree")
    check_duplicates(*trees, parsed)
    return merged.text
