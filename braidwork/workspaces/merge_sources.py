"""Collects work from outside a run, on branches or in worktrees, for the merge queue."""

import difflib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from braidwork.core.errors import BraidworkError, UserError
from braidwork.workspaces.checkouts import Checkout, checkouts, work_in
from braidwork.workspaces.refs import clash_among, ref_name
from braidwork.workspaces.repository import Repository

LOGGED_COMMITS = 20
CONCURRENT_READS = 4


@dataclass(frozen=True)
class MergeSource:
    name: str
    commit: str
    """Its head, or a commit of its uncommitted work on top of that head."""
    start: str
    """Its merge base with the run's base."""
    files: tuple[str, ...]
    uncommitted: tuple[str, ...]
    log: str
    """The subjects of its commits."""
    place: Path | None = None
    """Its worktree, unless the work is all on the branch of that name."""


async def read_sources(
    repo: Repository, names: Mapping[str, Path], base: str, target: str | None
) -> tuple[MergeSource, ...]:
    """Read the named branches or worktrees. With no names, read all other worktrees with work.

    `names` maps each name to the folder that it would mean if it were a path.
    """
    worktrees = await checkouts(repo)
    if names:
        found = await _gather(partial(_by_name, repo, *n, worktrees, base) for n in names.items())
    else:
        others = (p for p in worktrees if (p.branch != target if target else p.path != repo.root))
        sources = await _gather(
            partial(_read, repo, p.branch or str(p.path), p, base) for p in others
        )
        found = [source for source in sources if source.files]
    if not found:
        hint = "Name the branches to merge."
        raise UserError("No other worktree has work of its own.", hint=hint)
    if clash := clash_among(ref_name(source.name) for source in found):
        raise UserError(f"Two names clash: {clash}.", hint="Write one of them another way.")
    return tuple(found)


async def read_source_again(
    repo: Repository, name: str, place: Path | None, base: str
) -> MergeSource | None:
    """Re-read a source. Returns None if its name may now refer to different or less work."""
    worktrees = await checkouts(repo)
    branch = await repo.branch_named(name)
    if place:
        checkout = next((one for one in worktrees if one.path == place), None)
        same = checkout is not None and branch in (None, checkout.branch)
    else:  # the name must still be a branch, not FETCH_HEAD or the like
        checkout = next((one for one in worktrees if one.branch == name), None)
        same = branch == name
    return await _read(repo, name, checkout, base) if same else None


async def _gather(readings: Iterable[Callable[[], Awaitable[MergeSource]]]) -> list[MergeSource]:
    """Read sources concurrently. Keeps their order, both for results and for the first error."""
    outcomes: dict[int, MergeSource | BraidworkError] = {}
    waiting = enumerate(readings)

    async def read() -> None:
        for index, reading in waiting:
            try:
                outcomes[index] = await reading()
            except BraidworkError as error:
                outcomes[index] = error

    async with anyio.create_task_group() as readers:
        for _ in range(CONCURRENT_READS):
            readers.start_soon(read)
    sources = []
    for _, outcome in sorted(outcomes.items()):
        if isinstance(outcome, BraidworkError):
            raise outcome
        sources.append(outcome)
    return sources


async def _by_name(
    repo: Repository, name: str, path: Path, worktrees: Sequence[Checkout], base: str
) -> MergeSource:
    place = next((place for place in worktrees if place.path == path.resolve()), None)
    branch = name if any(p.branch == name for p in worktrees) else await repo.branch_named(name)
    if branch:
        place = next((place for place in worktrees if place.branch == branch), None)
    if not (place or await repo.resolve(name)):
        branches = [ref.removeprefix("refs/heads/") for ref in await repo.refs("refs/heads")]
        close = difflib.get_close_matches(name, branches, n=1)
        raise UserError(
            f"{name!r} is neither a branch nor a worktree of this repository.",
            hint=f"Did you mean {close[0]!r}?" if close else "See `git worktree list`.",
        )
    return await _read(repo, name, place, base)


async def _read(repo: Repository, name: str, place: Checkout | None, base: str) -> MergeSource:
    commit, uncommitted = (
        await work_in(repo, place) if place else (await repo.require_commit(name), ())
    )
    if not (start := await repo.git.maybe("merge-base", base, commit)):
        hint = "If this clone is shallow, run `git fetch --unshallow`."
        raise UserError(f"{name} has no history in common with the base.", hint=hint)
    listing = ("--reverse", f"--max-count={LOGGED_COMMITS}", "--no-commit-header", "--format=%s")
    log = await repo.git.read("rev-list", *listing, commit, f"^{base}")
    files = await repo.changed(start, commit)
    subjects = log.decode(errors="replace").strip()
    path = place.path if place and (uncommitted or name != place.branch) else None
    return MergeSource(name, commit, start, files, uncommitted, subjects, path)
