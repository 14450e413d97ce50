"""The merge queue's input (`Candidate`) and output (`Landing`)."""

from dataclasses import dataclass
from typing import Literal

from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.refs import RUN_TRAILER, TASK_TRAILER
from braidwork.workspaces.repository import Repository

REVERTED = " (dropped)"
Outcome = Literal["merged", "empty", "conflict", "check_failed", "rejected", "failed", "stopped"]
"""The last two are for work that never reached the queue, or was withdrawn from it."""


@dataclass(frozen=True)
class Candidate:
    id: str
    commit: str
    message: str
    check: str | None = None
    """The task's own check, which runs in addition to the queue's."""
    own_history: bool = False
    """Whether to keep its commits under a merge commit, instead of squashing them into one."""
    stale: tuple[str, ...] = ()
    """Lock files and generated files that conflicted before a repair, and must be made again."""
    base: str | None = None
    """The commit that its work starts from. Earlier commits never land with it."""
    exempt: bool = False
    """Whether `protect` and `fix` leave it alone, as they do the target's commits and a revert."""


@dataclass(frozen=True)
class Flag:
    """A way in which a task that landed has weakened the tests."""

    text: str
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Landing:
    id: str
    status: Outcome
    commit: str | None = None
    """Its commit on the branch."""
    reason: str = ""
    """Why it did not land, in a sentence."""
    output: str = ""
    """What the failing check printed."""
    against: tuple[str, ...] = ()
    """The already landed tasks that it conflicts with, or fails the check with."""
    conflicts: tuple[Conflict, ...] = ()
    repairable: bool = True
    failing_tests: tuple[str, ...] = ()
    """The tests that it is held for."""
    failures: str = ""
    """The first of those, with their messages."""
    flags: tuple[Flag, ...] = ()
    accounted_for: tuple[str, ...] = ()
    """The titles of tests that it removed, and that are either flagged or only renamed."""
    warnings: tuple[str, ...] = ()


def revert_id(task: str) -> str:
    """The name under which a task's revert lands. No task's id has a space."""
    return task + REVERTED


def note_landing(landed: dict[str, str], id: str, commit: str) -> None:
    """A task and its revert cancel each other, so that either can land again."""
    landed.pop(id.removesuffix(REVERTED) if id.endswith(REVERTED) else revert_id(id), None)
    landed[id] = commit


async def landed_on(repo: Repository, run: str, base: str, head: str) -> dict[str, str]:
    """Read the landed tasks and their commits from the branch's trailers, oldest first."""
    landed: dict[str, str] = {}
    for id, commit in await landings_on(repo, run, base, head):
        note_landing(landed, id, commit)
    return landed


async def landings_on(repo: Repository, run: str, base: str, head: str) -> list[tuple[str, str]]:
    """As `landed_on`, but with the commits that have been reverted too."""
    fields = (f"%(trailers:key={key},valueonly,separator=)" for key in (RUN_TRAILER, TASK_TRAILER))
    line = "%x00".join(["%H", *fields])
    log = await repo.git(
        "rev-list", "--first-parent", "--reverse", "--no-commit-header", f"--format={line}",
        head, f"^{base}",
    )  # fmt: skip
    rows = (row.split("\0") for row in log.split("\n") if row)
    return [(task, commit) for commit, of_run, task in rows if task and of_run == run]
