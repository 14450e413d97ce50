"""Finds the change that caused a conflict or a failing check."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence

from braidwork.workspaces.merging.trees import merge
from braidwork.workspaces.repository import Repository

SQUASH_SEARCH_DEPTH = 200
_TOKEN = re.compile(rb"\w+|\S")


async def first_failure(count: int, passes: Callable[[int], Awaitable[bool]]) -> int:
    """Bisect for an index that fails while the previous one passes. The last is known to fail."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        if await passes(middle):
            low = middle + 1
        else:
            high = middle
    return low


async def fails_with(
    repo: Repository,
    landed: Mapping[str, str],
    commit: str,
    passes_on: Callable[[str], Awaitable[bool]],
) -> str | None:
    """Find the landed task that makes a commit fail the check. None if it also fails alone."""
    since = await _landed_since(repo, landed, commit)
    if not since or not await passes_on(f"{landed[since[0]]}^"):
        return None
    return since[await first_failure(len(since), lambda index: passes_on(landed[since[index]]))]


async def conflicts_with(
    repo: Repository,
    landed: Mapping[str, str],
    commit: str,
    paths: Sequence[str],
    conflicts_on: Callable[[str], Awaitable[Collection[str]]],
) -> tuple[str, ...]:
    """Find the landed tasks that make a commit conflict in any of these files."""
    found, remaining = [], set(paths)
    for task in await _landed_since(repo, landed, commit, paths):
        if new := remaining.intersection(await conflicts_on(landed[task])):
            found.append(task)
            if not (remaining := remaining - new):
                break
    return tuple(found)


async def was_squashed(repo: Repository, commit: str, head: str) -> bool:
    """Check whether all of a commit's changes were already merged at some point before `head`."""
    start = await repo.git("merge-base", head, commit)
    paths = await repo.git.records("diff-tree", "-r", "-z", "--name-only", start, commit)
    for earlier in (await _touching(repo, head, commit, paths[:1]))[:SQUASH_SEARCH_DEPTH]:
        merged = await merge(repo, earlier, commit)
        if merged.clean and merged.tree == await repo.tree_of(earlier):
            return True
    return False


async def files_undone(repo: Repository, work: str, head: str, repair: str) -> tuple[str, ...]:
    """List the files in which `repair` reverts lines that `head` changed after `work` forked."""
    start = await repo.git("merge-base", head, work)
    undone = []
    for path in sorted(
        set(await repo.changed(start, head)) & set(await repo.changed(head, repair))
    ):
        original, on_head, repaired, in_work = [
            Counter(map(bytes.strip, (await repo.read_file(commit, path) or b"").splitlines()))
            for commit in (start, head, repair, work)
        ]
        removed = (on_head - original) & (on_head - repaired)
        new = repaired - on_head
        removed -= Counter({line: removed[line] for line in removed if _is_extended(line, new)})
        restored = (original - on_head) & (repaired - on_head - (in_work - original))
        if any(removed + restored):  # blank lines do not count
            undone.append(path)
    return tuple(undone)


def _is_extended(line: bytes, new_lines: Collection[bytes]) -> bool:
    """Check whether a new line starts as this one does, and has all of its tokens in order."""
    tokens = _TOKEN.findall(line)
    for longer in map(_TOKEN.findall, new_lines):
        rest = iter(longer)
        if longer[:1] == tokens[:1] and all(token in rest for token in tokens):
            return True
    return False


async def _landed_since(
    repo: Repository, landed: Mapping[str, str], commit: str, paths: Sequence[str] = ()
) -> list[str]:
    if not landed:
        return []
    unknown = set(await _touching(repo, list(landed.values())[-1], commit, paths))
    return [task for task, task_commit in landed.items() if task_commit in unknown]


async def _touching(repo: Repository, head: str, commit: str, paths: Sequence[str]) -> list[str]:
    """List the first-parent commits in `commit..head` that change any of the paths."""
    line = await repo.git(
        "rev-list", "--first-parent", "--parents", "--reverse", head, f"^{commit}"
    )
    # Avoid rev-list's own path filter, which skips merges once a first parent is excluded.
    pairs = "".join(" ".join(row.split()[:2]) + "\n" for row in line.split("\n") if row)
    specs = [f":(literal){path}" for path in paths[:100]]
    listed = await repo.git("diff-tree", "--stdin", "-r", "-s", "--", *specs, stdin=pairs.encode())
    return listed.split()
