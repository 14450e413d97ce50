"""Merge the examples of mergiraf that git cannot, and compare the results with those it expects.

python benchmarks/merge_examples.py MERGIRAF_CLONE/examples
"""

import argparse
import subprocess
from collections import Counter
from pathlib import Path

from syntax_merge import merge, same_but_for_order

LANGUAGES = ("python", "javascript", "typescript", "json", "go", "rust", "toml", "yaml", "markdown")


def outcome(example: Path) -> str | None:
    files = {file.stem: file for file in example.iterdir()}
    base, ours, theirs = files["Base"], files["Left"], files["Right"]
    by_line = subprocess.run(["git", "merge-file", "-p", ours, base, theirs], capture_output=True)
    if by_line.returncode == 0:
        return None
    expected = (files.get("ExpectedIdeally") or files["Expected"]).read_bytes()
    merged = merge(base.name, [file.read_bytes() for file in (base, ours, theirs)])
    if b"<<<<<<<" in expected:
        return "merged, but should conflict" if merged else "as expected"
    if not merged:
        return "left in conflict"
    return "as expected" if same_but_for_order(merged.text, expected) else "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    folder = parser.parse_args().examples
    outcomes = {e: outcome(e) for name in LANGUAGES for e in sorted(folder.glob(f"{name}/*/*"))}
    for example, result in outcomes.items():
        if result not in (None, "as expected"):
            print(f"{example.relative_to(folder)}: {result}")
    for result, count in Counter(filter(None, outcomes.values())).most_common():
        print(f"{result:28} {count:5}")


if __name__ == "__main__":
    main()
