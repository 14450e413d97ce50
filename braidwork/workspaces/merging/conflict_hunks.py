"""A recorded conflict, merged again to show what each side wrote and what became of it."""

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
# It stands for a conflict while the lines around are matched. No text file has it.
_GAP = "\0"


@dataclass(frozen=True)
class ConflictHunk:
    """One place in a file that both sides changed."""

    before: str
    ours: str
    theirs: str
    resolution: str | None
    after: str


async def collisions(
    repo: Repository, resolved_in: Mapping[Conflict, str | None]
) -> dict[Conflict, tuple[ConflictHunk, ...]]:
    """Takes conflicts, each with the commit that holds its resolution if there is one.

    A conflict that is not between lines, as when one side deleted the file, has no collisions.
    """
    trees = await _merged_again(repo, [(c.ours, c.theirs) for c in resolved_in])
    marked = {c: f"{tree}:{c.path}" for c in resolved_in if (tree := trees.get((c.ours, c.theirs)))}
    final = {c: f"{commit}:{c.path}" for c, commit in resolved_in.items() if commit}
    files = await look_up(repo, [*marked.values(), *final.values()], content=True)
    texts = {name: file.content.decode(errors="replace") for name, file in files.items()}
    return {
        c: tuple(_places(texts.get(marked.get(c, ""), ""), texts.get(final.get(c, ""))))
        for c in resolved_in
    }


async def _merged_again(
    repo: Repository, pairs: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """The tree, with markers, that git makes of each pair whose commits it still has."""
    known = await look_up(repo, (commit for pair in pairs for commit in pair))
    pairs = [pair for pair in dict.fromkeys(pairs) if all(commit in known for commit in pair)]
    if not pairs:
        return {}
    git = repo.git.with_config("merge.conflictStyle=zdiff3")
    asked = "".join(f"{ours} {theirs}\n" for ours, theirs in pairs).encode()
    output = await git.read("merge-tree", "--stdin", "--name-only", "--no-messages", stdin=asked)
    answers = os.fsdecode(output).split("\0\0")[:-1]  # each is a status, a tree, and paths
    return {pair: answer.split("\0")[1] for pair, answer in zip(pairs, answers, strict=True)}


def _places(marked: str, resolved: str | None) -> Iterator[ConflictHunk]:
    parts = _MARKED.split(marked)
    calm = [_lines(text) for text in parts[::3]]
    if len(calm) == 1:
        return
    resolutions = iter(_between(calm, _lines(resolved)) if resolved is not None else ())
    for number, (ours, theirs) in enumerate(zip(parts[1::3], parts[2::3], strict=True)):
        before, after = calm[number][-CONTEXT_LINES:], calm[number + 1][:CONTEXT_LINES]
        yield ConflictHunk("".join(before), ours, theirs, next(resolutions, None), "".join(after))


def _between(calm: Sequence[list[str]], resolved: list[str]) -> Iterator[str]:
    """What the resolved file has in each gap between the stretches that were not in conflict."""
    outline = [line for stretch in calm for line in (_GAP, *stretch)][1:]
    for _, start, end, first, last in SequenceMatcher(None, outline, resolved).get_opcodes():
        yield from ["".join(resolved[first:last])] * outline[start:end].count(_GAP)


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)
