"""Redoes a recorded merge, to show what each side wrote and how the conflict was resolved."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.objects import look_up
from braidwork.workspaces.repository import Repository

CONTEXT_LINES = 2
_MARKED = re.compile(
    r"^<{7} [0-9a-f]{40}.*\n((?s:.*?))^\|{7} (?s:.*?)^={7}\r?\n((?s:.*?))^>{7} [0-9a-f]{40}.*\n",
    re.MULTILINE,
)
# A placeholder for a conflict while the lines around it are matched. No text file contains it.
_GAP = "\0"


@dataclass(frozen=True)
class ConflictHunk:
    """One place in a file that both sides changed."""

    before: str
    ours: str
    theirs: str
    resolution: str | None
    after: str


async def conflict_hunks(
    repo: Repository, resolved_in: Mapping[Conflict, str | None]
) -> dict[Conflict, tuple[ConflictHunk, ...]]:
    """Return each conflict's hunks. `resolved_in` gives the commit that resolved it, if any.

    A conflict that is not about lines, such as a file that one side deleted, has no hunks.
    """
    trees = await _redo_merges(repo, [(c.ours, c.theirs) for c in resolved_in])
    marked = {c: f"{tree}:{c.path}" for c in resolved_in if (tree := trees.get((c.ours, c.theirs)))}
    final = {c: f"{commit}:{c.path}" for c, commit in resolved_in.items() if commit}
    files = await look_up(repo, [*marked.values(), *final.values()], content=True)
    texts = {name: file.content.decode(errors="replace") for name, file in files.items()}
    return {
        c: tuple(_hunks(texts.get(marked.get(c, ""), ""), texts.get(final.get(c, ""))))
        for c in resolved_in
    }


async def _redo_merges(
    repo: Repository, pairs: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """Merge each pair whose commits still exist, and return the trees with conflict markers."""
    known = await look_up(repo, (commit for pair in pairs for commit in pair))
    pairs = [pair for pair in dict.fromkeys(pairs) if all(commit in known for commit in pair)]
    if not pairs:
        return {}
    git = repo.git.with_config("merge.conflictStyle=zdiff3")
    requests = "".join(f"{ours} {theirs}\n" for ours, theirs in pairs).encode()
    output = await git.read("merge-tree", "--stdin", "--name-only", "--no-messages", stdin=requests)
    answers = os.fsdecode(output).split("\0\0")[:-1]  # each is a status, a tree, and paths
    return {pair: answer.split("\0")[1] for pair, answer in zip(pairs, answers, strict=True)}


def _hunks(marked: str, resolved: str | None) -> Iterator[ConflictHunk]:
    parts = _MARKED.split(marked)
    clean = [_lines(text) for text in parts[::3]]
    if len(clean) == 1:
        return
    resolutions = iter(_resolutions(clean, _lines(resolved)) if resolved is not None else ())
    for number, (ours, theirs) in enumerate(zip(parts[1::3], parts[2::3], strict=True)):
        before, after = clean[number][-CONTEXT_LINES:], clean[number + 1][:CONTEXT_LINES]
        yield ConflictHunk("".join(before), ours, theirs, next(resolutions, None), "".join(after))


def _resolutions(clean: Sequence[list[str]], resolved: list[str]) -> Iterator[str]:
    """Yield the resolved file's text for each gap between the parts that were not in conflict."""
    outline = [line for part in clean for line in (_GAP, *part)][1:]
    for _, start, end, first, last in SequenceMatcher(None, outline, resolved).get_opcodes():
        yield from ["".join(resolved[first:last])] * outline[start:end].count(_GAP)


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)
