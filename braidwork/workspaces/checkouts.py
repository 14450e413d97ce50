"""The user's own worktrees: finding them, and reading the work in them."""

from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.core.errors import UserError
from braidwork.workspaces.git import is_object_id
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import pool_folder
from braidwork.workspaces.slots.provision import included_files
from braidwork.workspaces.snapshot import snapshot

BRANCH_IN_USE_FILES = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
"""During a rebase or bisect HEAD is detached, but the branch named in these files is in use."""


@dataclass(frozen=True)
class Checkout:
    path: Path
    branch: str | None


async def checkouts(repo: Repository) -> list[Checkout]:
    listed = await repo.git("worktree", "list", "--porcelain", "-z")
    found = []
    for entry in filter(None, listed.split("\0\0")):
        fields = dict(line.partition(" ")[::2] for line in entry.split("\0"))
        path = Path(fields["worktree"]).resolve()
        if path == repo.common_dir:  # how git lists a main worktree whose git folder is elsewhere
            path = repo.root if repo.git.git_dir == repo.common_dir else path
        if (path / ".git").exists() and not path.is_relative_to(pool_folder(repo).parent):
            branch = fields.get("branch", "").removeprefix("refs/heads/") or None
            found.append(Checkout(path, branch))
    return found


async def holder_of(repo: Repository, branch: str) -> Checkout | None:
    return next((one for one in await checkouts(repo) if one.branch == branch), None)


async def work_in(repo: Repository, checkout: Checkout) -> tuple[str, tuple[str, ...]]:
    """Commit all of a worktree's files. Returns that commit and the uncommitted paths."""
    if clean := await _head_if_clean(repo, checkout):
        return clean, ()
    other = await Repository.discover(checkout.path)
    head = await other.require_commit("HEAD")
    tree = await files_of(other, head)
    if not (files := await repo.changed(head, tree)):
        return head, ()
    return await other.commit(tree, [head], f"Uncommitted work in {checkout.path.name}"), files


async def files_of(repo: Repository, head: str) -> str:
    """Write a tree of a checkout's files, without its included files and worktrees inside it."""
    nested = (one.path for one in await checkouts(repo) if repo.root in one.path.parents)
    private = {f"{path.relative_to(repo.root)}/" for path in nested}
    private.update(await included_files(repo))
    return await snapshot(repo.git, head, repo.git.git_dir / "index", private, is_users=True)


async def _head_if_clean(repo: Repository, checkout: Checkout) -> str | None:
    """Return HEAD if the worktree is clean. This takes one process; a snapshot takes a dozen."""
    git = replace(repo.git, git_dir=checkout.path / ".git", work_tree=checkout.path)
    options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall")
    first, *rest = await git.records("status", *options)
    head = first.removeprefix("# branch.oid ")
    return head if is_object_id(head) and all(line.startswith("# ") for line in rest) else None


def ensure_at_rest(repo: Repository, branch: str | None) -> None:
    """Raise UserError if a rebase or bisect is in progress on the branch or detached HEAD."""
    folders = (
        [repo.common_dir, *repo.common_dir.glob("worktrees/*")] if branch else [repo.git.git_dir]
    )
    for marker in (folder / name for folder in folders for name in BRANCH_IN_USE_FILES):
        if marker.is_file():
            in_use = marker.read_text(errors="surrogateescape").strip().removeprefix("refs/heads/")
            if branch in (in_use, None):
                cause = f"{branch or 'HEAD'} is in the middle of a rebase or a bisection."
                raise UserError(cause, hint="Finish or abort that first.")
