"""The events of a run's plan. The journal stores them, and replaying them gives the state.

Each `kind` and each field's name is stored, so neither may change.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from braidwork.core.errors import Stop
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing

Repair = Literal["rerun", "coder"]
NextRepair = Repair | Literal["none"]


@dataclass(frozen=True)
class RunOpened:
    """A process has begun to execute the run: at its start, or to resume it."""

    jobs: int
    max_repairs: int
    has_model: bool
    """Whether a coder may repair work that was not a coder's."""
    retry_failed: bool = False
    attended: bool = False
    """Whether someone is there to answer questions."""
    overlap: bool = False
    """Whether the backend can check a batch while the one before it is still being checked."""
    kind: Literal["opened"] = "opened"


@dataclass(frozen=True)
class AttemptStarted:
    """Where an attempt started, so that it can be resumed after a crash."""

    id: str
    base: str
    start: str | None
    ref_was: str | None
    """If the task's ref has moved from this, it holds this attempt's files."""
    conflicts: tuple[Conflict, ...] = ()
    """The conflicts that a repair starts with."""
    lock_files: tuple[str, ...] = ()
    kind: Literal["begun"] = "begun"


@dataclass(frozen=True)
class AttemptEnded:
    id: str
    stop: Stop
    base: str
    commit: str | None = None
    """Its work, if it changed anything."""
    summary: str = ""
    error: str = ""
    files: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()
    """Files in which a repair dropped lines that other tasks had added."""
    cut_off: bool = False
    """It was cancelled because the whole run was ending."""
    retry: bool = False
    """It was a repair that failed in a way that its coder can fix, if told."""
    warnings: tuple[str, ...] = ()
    next_repair: NextRepair | None = None
    """What follows if this was a repair, and it failed. Format 1 did not store it."""
    kind: Literal["attempted"] = "attempted"

    @property
    def stopped(self) -> bool:
        """Whether it ended through no fault of its own, and can be resumed."""
        return self.cut_off or self.stop in ("budget", "blocked", "interrupted")


@dataclass(frozen=True)
class Planned:
    """More tasks. One with the id of an unmerged task replaces it."""

    tasks: tuple[PlanTask, ...]
    brought: tuple[AttemptEnded, ...] = ()
    """Work for some of them that was made elsewhere, and goes straight to the queue."""
    kind: Literal["planned"] = "planned"


@dataclass(frozen=True)
class Paused:
    """A task waits for a person's answer. With no reason, it has the answer and continues."""

    id: str
    reason: str | None
    kind: Literal["paused"] = "paused"


@dataclass(frozen=True)
class TaskStopped:
    """The user has stopped one task."""

    id: str
    kind: Literal["dismissed"] = "dismissed"


@dataclass(frozen=True)
class Landed:
    """The merge queue has merged a task, or held it."""

    landing: Landing
    next_repair: NextRepair | None = None
    """What follows if the task is held. Format 1 did not store it."""
    kind: Literal["landed"] = "landed"


@dataclass(frozen=True)
class Unlanded:
    """Someone has moved the run's branch, and these merged tasks are no longer on it."""

    ids: tuple[str, ...]
    kind: Literal["unlanded"] = "unlanded"


@dataclass(frozen=True)
class SentBack:
    """A reviewer wants a task that is not done to be tried again, with a comment."""

    id: str
    comment: str
    kind: Literal["sent_back"] = "sent_back"


@dataclass(frozen=True)
class Halted:
    """Nothing more starts until the run is opened again."""

    reason: str
    kind: Literal["halted"] = "halted"


Fact = Annotated[
    RunOpened
    | Planned
    | AttemptStarted
    | AttemptEnded
    | Paused
    | TaskStopped
    | Landed
    | Unlanded
    | SentBack
    | Halted,
    Field(discriminator="kind"),
]
