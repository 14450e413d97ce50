"""A run's base, where that is no commit of the user's: uncommitted work, or an empty repository.

Such a base is a commit of ours. This makes it, and says what stands for it when the work goes out.
"""

from dataclasses import dataclass

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.storage.header import Header
from braidwork.workspaces.checkouts import files_of, holder_of
from braidwork.workspaces.git import readable
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import ensure_room_for_branches
from braidwork.workspaces.staged import Change, changes_between

UNCOMMITTED = "Commit the work in progress that a braidwork run started from"


async def choose(repo: Repository, base: str | None, *, uncommitted: bool) -> dict[str, object]:
    """Return the fields of a new run's header that say where it starts."""
    await ensure_room_for_branches(repo)
    if base and uncommitted:
        cause = "--include-uncommitted starts from your checkout, and --base from somewhere else."
        raise UserError(cause, hint="Give one of the two.")
    target = await repo.branch_named(base or "HEAD") or await repo.branch_named("HEAD")
    start: dict[str, object] = {"target": target}
    if base or await repo.resolve("HEAD"):
        commit = await repo.require_commit(base or "HEAD")
        start["on_target"] = await repo.contains(
            f"refs/heads/{target}" if target else "HEAD", commit
        )
    else:
        commit = await repo.commit(await repo.git("mktree", stdin=b""), [], "Initial commit")
        start["empty_root"] = commit
    if uncommitted:
        if await repo.git.records("ls-files", "--unmerged", "-z"):
            raise UserError(f"{repo.root} has unresolved conflicts.", hint="Resolve them first.")
        if (tree := await files_of(repo, commit)) != await repo.tree_of(commit):
            start["committed"], commit = commit, await repo.commit(tree, [commit], UNCOMMITTED)
    return start | {"base": commit}


async def note_on_uncommitted(repo: Repository, header: Header) -> str | None:
    """Say what becomes of the user's uncommitted work, if they have any."""
    if header.committed:
        files = few(await repo.changed(header.committed, header.base))
        pushed = " They are pushed to the run's remote." if header.cluster else ""
        return f"Workers get your uncommitted changes to {files}. `accept` commits them.{pushed}"
    if paths := [readable(path) for path in await repo.uncommitted()]:
        return (
            f"Workers will not see your uncommitted changes to {few(paths)}. "
            "`run --include-uncommitted` starts from them."
        )
    return None


@dataclass(frozen=True)
class Footing:
    """What the run's commits are put on, in place of its base."""

    commit: str
    taken: tuple[str, ...] = ()
    """The uncommitted files that `commit` commits."""
    missing: tuple[str, ...] = ()
    """The files whose uncommitted changes the run had, and that `commit` lacks."""


async def for_accept(repo: Repository, header: Header, tip: str, target: str | None) -> Footing:
    """The target's tip, with a commit of the included work that is still uncommitted.

    What the user has committed since is there already, and what they have put away stays away.
    """
    if not (lacking := await _lacking(repo, header, tip)):
        return Footing(tip)
    holder = await holder_of(repo, target) if target else None
    local = await Repository.discover(holder.path) if holder else None if target else repo
    dirty = set(await local.uncommitted()) if local else set()
    taken = {one.path: Version(*one.new) for one in lacking if one.path in dirty}
    missing = tuple(readable(one.path) for one in lacking if one.path not in dirty)
    commit = header.base if tip == header.committed and not missing else tip
    if taken and commit == tip:
        commit = await repo.commit(await with_files(repo, tip, taken), [tip], UNCOMMITTED)
    return Footing(commit, tuple(map(readable, taken)), missing)


async def for_pull_request(repo: Repository, header: Header) -> Footing:
    """Only what the user has committed is published, so that may not be the base."""
    tip = await repo.resolve(f"refs/heads/{header.target}")
    if header.empty_root and not tip:
        cause = f"{header.target} has no commit yet, so a pull request would have no base."
        raise UserError(cause, hint="Run `braidwork accept`, and push that branch.")
    if not (header.committed or header.empty_root) or (
        tip and await repo.contains(tip, header.base)
    ):
        return Footing(header.base)
    commit = header.committed or header.base
    lacking = await _lacking(repo, header, commit)
    if tip and (header.empty_root or await _lacking(repo, header, tip) != lacking):
        commit, lacking = tip, await _lacking(repo, header, tip)
    return Footing(commit, missing=tuple(readable(one.path) for one in lacking))


async def _lacking(repo: Repository, header: Header, commit: str) -> list[Change]:
    """The included changes to files that `commit` still has as they were before."""
    if not header.committed:
        return []
    since = {one.path for one in await changes_between(repo.git, header.committed, commit)}
    included = await changes_between(repo.git, header.committed, header.base)
    return [one for one in included if one.path not in since]
