"""Replay a clone's conflicted merges, and compare the results with its maintainers'.

python benchmarks/syntax_merge.py CLONE [--diff] [--no-statements]
"""

import argparse
import difflib
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from braidwork.workspaces.syntax import merge_file
from braidwork.workspaces.syntax.changelog import is_changelog
from braidwork.workspaces.syntax.languages import LANGUAGES


class Case(NamedTuple):
    commit: str
    path: str
    versions: list[bytes]
    resolved: bytes


def git(clone: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True).stdout


def conflicts(clone: Path) -> Iterator[Case]:
    """Every file that both parents of a merge have, and that git cannot merge."""
    merges = git(clone, "rev-list", "--parents", "--min-parents=2", "--max-parents=2", "HEAD")
    for line in merges.decode().splitlines():
        commit, *parents = line.split()
        output = git(clone, "merge-tree", "--write-tree", "--no-messages", "-z", *parents)
        stages: dict[str, dict[str, bytes]] = {}
        for entry in filter(None, output.decode(errors="surrogateescape").split("\0")[1:]):
            _, blob, stage, path = entry.split(maxsplit=3)
            stages.setdefault(path, {})[stage] = git(clone, "cat-file", "blob", blob)
        for path, blobs in stages.items():
            if "2" in blobs and "3" in blobs:
                versions = [blobs.get(stage, b"") for stage in "123"]
                yield Case(commit, path, versions, git(clone, "show", f"{commit}:{path}"))


def verdict(merged: bytes | None, resolved: bytes) -> str:
    if merged is None:
        return "left in conflict"
    if merged == resolved:
        return "identical"
    if sorted(merged.split()) == sorted(resolved.split()):
        return "same but for order or spacing"
    return "different"


def show_difference(case: Case, merged: bytes) -> None:
    old, new = (text.decode(errors="replace").splitlines() for text in (case.resolved, merged))
    label = f"{case.commit[:8]}:{case.path}"
    print(*difflib.unified_diff(old, new, label, "merged", n=2, lineterm=""), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--diff", action="store_true", help="show the results that differ")
    parser.add_argument("--no-statements", action="store_true", help="as in a run with no check")
    options = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    slowest = 0.0
    for case in conflicts(options.clone):
        file = PurePosixPath(case.path)
        kind = (
            "code" if file.suffix in LANGUAGES else "changelog" if is_changelog(file) else "other"
        )
        started = time.perf_counter()
        merged = merge_file(case.path, *case.versions, statements=not options.no_statements)
        slowest = max(slowest, time.perf_counter() - started)
        counts[kind, verdict(merged, case.resolved)] += 1
        if options.diff and merged not in (None, case.resolved):
            show_difference(case, merged)
    for (kind, result), count in sorted(counts.items()):
        print(f"{kind:10} {result:30} {count:4}")
    print(f"slowest file: {slowest:.2f} s")


if __name__ == "__main__":
    main()
