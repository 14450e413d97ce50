"""Work that was made outside a run, on branches or in worktrees, gathered for the queue."""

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
READERS = 4


@dataclass(frozen=True)
class MergeSource:
    name: str
    commit: str
    """With any uncommitted work on top."""
    start: str
    """Where it left the base's history."""
    files: tuple[str, ...]
    uncommitted: tuple[str, ...]
    log: str
    """The subjects of its commits."""
    place: Path | None = None
    """Its worktree, unless the work is all on the branch of that name."""


async def read_sources(
    repo: Repository, names: Mapping[str, Path], base: str, target: str | None
) -> tuple[MergeSource, ...]:
    """The named work. With no names, that of every other worktree that has some of its own.

    Each name comes with the place that it means if it is a path.
    """
    places = await checkouts(repo)
    if names:
        found = await _each(partial(_named, repo, *named, places, base) for named in names.items())
    else:
        others = (p for p in places if (p.branch != target if target else p.path != repo.root))
        every = await _each(
            partial(_source, repo, p.branch or str(p.path), p, base) for p in others
        )
        found = [source for source in every if source.files]
    if not found:
        raise UserError(
            "No other worktree has work of its own.", hint="Name the branches to merge."
        )
    if clash := clash_among(ref_name(source.name) for source in found):
        raise UserError(f"Two names clash: {clash}.", hint="Write one of them another way.")
    return tuple(found)


async def read_source_again(
    repo: Repository, name: str, place: Path | None, base: str
) -> MergeSource | None:
    """The same work as it is now. None if its name may have come to mean other work, or less."""
    places = await checkouts(repo)
    branch = await repo.branch_named(name)
    if place:
        checkout = next((one for one in places if one.path == place), None)
        same = checkout is not None and branch in (None, checkout.branch)
    else:  # and not FETCH_HEAD or the like
        checkout = next((one for one in places if one.branch == name), None)
        same = branch == name
    return await _source(repo, name, checkout, base) if same else None


async def _each(readings: Iterable[Callable[[], Awaitable[MergeSource]]]) -> list[MergeSource]:
    """A few at a time. The sources, and the first mistake among them, come in the order given."""
    outcomes: dict[int, MergeSource | BraidworkError] = {}
    waiting = enumerate(readings)

    async def read() -> None:
        for index, reading in waiting:
            try:
                outcomes[index] = await reading()
            except BraidworkError as error:
                outcomes[index] = error

    async with anyio.create_task_group() as readers:
        for _ in range(READERS):
            readers.start_soon(read)
    sources = []
    for _, outcome in sorted(outcomes.items()):
        if isinstance(outcome, BraidworkError):
            raise outcome
        sources.append(outcome)
    return sources


async def _named(
    repo: Repository, name: str, path: Path, places: Sequence[Checkout], base: str
) -> MergeSource:
    place = next((place for place in places if place.path == path.resolve()), None)
    if branch := name if any(p.branch == name for p in places) else await repo.branch_named(name):
        place = next((place for place in places if place.branch == branch), None)
    if not (place or await repo.resolve(name)):
        branches = [ref.removeprefix("refs/heads/") for ref in await repo.refs("refs/heads")]
        close = difflib.get_close_matches(name, branches, n=1)
        raise UserError(
            f"{name!r} is neither a branch nor a worktree of this repository.",
            hint=f"Did you mean {close[0]!r}?" if close else "See `git worktree list`.",
        )
    return await _source(repo, name, place, base)


async def _source(repo: Repository, name: str, place: Checkout | None, base: str) -> MergeSource:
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
