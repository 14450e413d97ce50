"""Replay a clone's conflicted merges, and compare the results with its maintainers'.

python benchmarks/syntax_merge.py CLONE [--newest N] [--diff]
"""

import argparse
import difflib
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from braidwork.workspaces.merging.lock_files import is_lock_file
from braidwork.workspaces.syntax import CannotMerge, Merged, merge_file

# One long-lived branch can conflict in hundreds of files, which would crowd out the other merges.
FILES_PER_MERGE = 10


def git(clone: Path, *arguments: str | Path) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True).stdout


def conflicts(clone: Path, ours: str, theirs: str) -> Iterator[tuple[str, list[bytes]]]:
    """Yield the path and the three versions of each file that both have and git cannot merge."""
    output = git(clone, "merge-tree", "--write-tree", "--no-messages", "-z", ours, theirs)
    stages: dict[str, dict[str, bytes]] = {}
    for entry in filter(None, os.fsdecode(output).split("\0")[1:]):
        _, blob, stage, path = entry.split(maxsplit=3)
        stages.setdefault(path, {})[stage] = git(clone, "cat-file", "blob", blob)
    for path, blobs in stages.items():
        if "2" in blobs and "3" in blobs:
            yield path, [blobs.get(stage, b"") for stage in "123"]


def history(clone: Path) -> Iterator[tuple[str, str, list[bytes]]]:
    """Yield the commit, path and versions of the files in conflict, newest first."""
    log = git(clone, "rev-list", "--parents", "--min-parents=2", "--max-parents=2", "HEAD")
    for commit, *parents in map(str.split, log.decode().splitlines()):
        for path, versions in islice(conflicts(clone, *parents), FILES_PER_MERGE):
            yield commit, path, versions


def merge(path: str, versions: list[bytes]) -> Merged | None:
    try:
        return None if is_lock_file(path) else merge_file(path, *versions)
    except CannotMerge:
        return None


def same_but_for_order(one: bytes, other: bytes) -> bool:
    """Compare the words and signs in any order. Commas depend on order, so they do not count."""
    tokens = re.compile(rb"\w+|[^\s\w,]")
    return Counter(tokens.findall(one)) == Counter(tokens.findall(other))


def verdict(merged: Merged | None, resolved: bytes) -> str:
    if merged is None:
        return "left in conflict"
    result = "same" if same_but_for_order(merged.text, resolved) else "different"
    return f"{result}, {'plausible' if merged.doubts else 'sure'}"


def show_difference(label: str, resolved: bytes, merged: bytes) -> None:
    old, new = (text.decode(errors="replace").splitlines() for text in (resolved, merged))
    print(*difflib.unified_diff(old, new, label, "merged", n=2, lineterm=""), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--newest", type=int, metavar="N", help="stop after this many files")
    parser.add_argument("--diff", action="store_true", help="show the results that differ")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for commit, path, versions in islice(history(options.clone), options.newest):
        merged, resolved = merge(path, versions), git(options.clone, "show", f"{commit}:{path}")
        counts[result := verdict(merged, resolved)] += 1
        if options.diff and merged and result.startswith("different"):
            show_difference(f"{commit[:8]}:{path}", resolved, merged.text)
    for result, count in sorted(counts.items()):
        print(f"{result:24} {count:5}")


if __name__ == "__main__":
    main()
