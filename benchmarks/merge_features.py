"""Merge each pair of features of a CooperBench task. It counts merges, and runs none of the code.

python benchmarks/merge_features.py CLONE BASE_COMMIT TASK_FOLDER
"""

import argparse
import os
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path

from syntax_merge import conflicts, git, merge


def commit_of(clone: Path, base: str, patch: Path) -> str:
    git(clone, "read-tree", base)
    git(clone, "apply", "--cached", "--ignore-whitespace", "--recount", patch.resolve())
    if not git(clone, "diff-index", "--cached", base):
        raise SystemExit(f"{patch} does not apply. Give the base commit in the task's setup.sh.")
    tree = git(clone, "write-tree").decode().strip()
    identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
    return git(clone, *identity, "commit-tree", tree, "-p", base, "-m", "Feature").decode().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("base")
    parser.add_argument("task", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GIT_INDEX_FILE"] = f"{scratch}/index"
        patches = sorted(options.task.glob("feature*/feature.patch"))
        commits = [commit_of(options.clone, options.base, patch) for patch in patches]
    counts: Counter[str] = Counter()
    for pair in combinations(commits, 2):
        results = [merge(path, versions) for path, versions in conflicts(options.clone, *pair)]
        if not all(results):
            counts["left in conflict"] += 1
        elif results:
            counts["plausible" if any(r and r.doubts for r in results) else "sure"] += 1
    for result, count in sorted(counts.items()):
        print(f"{result:24} {count:5}")


if __name__ == "__main__":
    main()
