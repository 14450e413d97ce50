"""What goes into the merge queue, and what comes out."""

from dataclasses import dataclass
from typing import Literal

from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.refs import RUN_TRAILER, TASK_TRAILER
from braidwork.workspaces.repository import Repository

Outcome = Literal["merged", "empty", "conflict", "check_failed", "failed", "stopped"]
"""The last two are for work that never reached the queue, or was withdrawn from it."""


@dataclass(frozen=True)
class Candidate:
    id: str
    commit: str
    message: str
    check: str | None = None
    """Its own, on top of the queue's."""
    own_history: bool = False
    """Its commits are kept, under a merge commit. Otherwise it lands as one commit."""
    lock_files: tuple[str, ...] = ()
    """Those that were in conflict before a repair, and must still be made again."""
    base: str | None = None
    """Where its own work starts. Nothing before that lands with it, even if the branch lacks it."""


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
    """The tasks that had landed, and that it does not go with."""
    conflicts: tuple[Conflict, ...] = ()
    repairable: bool = True


async def landed_on(repo: Repository, run: str, base: str, head: str) -> dict[str, str]:
    """The tasks on a run's branch and their commits, oldest first, as git itself has them."""
    fields = (f"%(trailers:key={key},valueonly,separator=)" for key in (RUN_TRAILER, TASK_TRAILER))
    line = "%x00".join(["%H", *fields])
    log = await repo.git(
        "rev-list", "--first-parent", "--reverse", "--no-commit-header", f"--format={line}",
        head, f"^{base}",
    )  # fmt: skip
    rows = (row.split("\0") for row in log.split("\n") if row)
    return {task: commit for commit, of_run, task in rows if task and of_run == run}
