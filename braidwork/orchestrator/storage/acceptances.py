"""What `accept` has brought into the target.

Each acceptance is recorded before the target moves, and git says which one is in effect. So neither
a crash nor a later `git reset` can make the record untrue.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import pydantic

from braidwork.core.files import write_atomically
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.runs import StoredRun, runs_folder
from braidwork.workspaces.fast_forward import FastForward
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging.trees import merge, sides
from braidwork.workspaces.repository import Repository

FILE = "accepted.json"


@dataclass(frozen=True)
class Acceptance:
    head: str
    """Where the run's branch was."""
    commit: str
    """The commit of the target that has the work."""
    left_out: tuple[str, ...] = ()
    """By this acceptance and the ones before it."""
    old: str | None = None
    """Where the target was before, if that is known."""


def recorded(run: StoredRun) -> list[Acceptance]:
    """Oldest first, whether or not they are in effect."""
    path, header = run.folder / FILE, run.journal.header
    try:
        return pydantic.TypeAdapter(list[Acceptance]).validate_python(json.loads(path.read_bytes()))
    except FileNotFoundError:  # earlier releases kept the last one in the journal
        if header.accepted and header.accepted_head:
            return [Acceptance(header.accepted_head, header.accepted, header.left_out)]
        return []
    except ValueError:
        hint = "Delete it. The run then counts as not accepted."
        raise JournalError(f"{path} is damaged.", hint=hint) from None


def record(run: StoredRun, acceptance: Acceptance, *, after: Acceptance | None) -> None:
    """Add an acceptance after the one in effect, and forget those that were undone."""
    history = recorded(run)
    while history and not (after and history[-1].head == after.head):
        history.pop()
    rows = [asdict(one) for one in (*history, acceptance)]
    write_atomically(run.folder / FILE, json.dumps(rows).encode())


async def in_effect(run: StoredRun) -> Acceptance | None:
    """The latest acceptance that is in the target's history. It may have been reverted since."""
    repo, history = run.repo, recorded(run)
    if not (history and (tip := await _tip(run))):
        return None
    for acceptance in reversed(history):
        if await repo.contains(tip, acceptance.commit):
            if await repo.contains(acceptance.commit, acceptance.head):
                return acceptance
            return await merged_by_hand(run, acceptance.head) or acceptance
        # After an amend or a rebase the commit is gone, but its work is there.
        with suppress(GitError):  # git may have pruned it
            commit = acceptance.commit
            if await _changes_nothing(repo, tip, commit) or await _was_rebased(repo, commit, tip):
                return replace(acceptance, commit=tip)
    return None


async def is_reverted(run: StoredRun, acceptance: Acceptance) -> bool:
    """Whether later commits undid all of it, so that reverting it would change nothing."""
    repo, old, new = run.repo, acceptance.old or run.journal.header.base, acceptance.commit
    if not (tip := await _tip(run)) or tip == new:
        return False
    with suppress(GitError):  # a read-only repository cannot hold the trial merge
        if await repo.tree_of(old) != await repo.tree_of(new):
            return await _changes_nothing(repo, *await sides(repo, new, old, onto=tip))
    return False


async def _changes_nothing(repo: Repository, ours: str, theirs: str) -> bool:
    merged = await merge(repo, ours, theirs)
    return merged.clean and merged.tree == await repo.tree_of(ours)


async def _was_rebased(repo: Repository, commit: str, tip: str) -> bool:
    """Whether each commit that `tip` lacks has one there with the same patch."""
    listing = ("rev-list", "--no-merges", "--cherry-mark", "--left-only", f"{commit}...{tip}")
    return {line[0] for line in (await repo.git(*listing)).split()} == {"="}


async def merged_by_hand(run: StoredRun, head: str) -> Acceptance | None:
    header = run.journal.header
    has_work = header.target and head != header.base
    if has_work and await run.repo.contains(f"refs/heads/{header.target}", head):
        return Acceptance(head, head)
    return None


async def _tip(run: StoredRun) -> str | None:
    target = run.journal.header.target
    return await run.repo.resolve(f"refs/heads/{target}" if target else "HEAD")


def fast_forward_of(repo: Repository, run: str) -> FastForward:
    return FastForward(repo, runs_folder(repo) / run / "accepting", f"braidwork accept {run}")
