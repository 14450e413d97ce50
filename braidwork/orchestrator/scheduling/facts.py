"""The events of a run's plan. The journal stores them, and replaying them gives the state.

Each `kind` and each field's name is stored, so neither may change.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from braidwork.core.errors import Stop
from braidwork.orchestrator.config.plan import PlanTask, Tasks
from braidwork.orchestrator.config.settings import Verify
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing

Repair = Literal["rerun", "coder"]
NextRepair = Repair | Literal["none"]


@dataclass(frozen=True)
class Verification:
    """A verifier's verdict on a task or a goal."""

    met: bool | None
    """None if it gave no verdict. `evidence` then says why."""
    missing: tuple[str, ...] = ()
    evidence: str = ""

    @property
    def shortfall(self) -> str:
        """What is missing, as a list."""
        return "\n".join(f"- {line}" for line in self.missing or [self.evidence or "(not said)"])

    def after(self, earlier: "Verification | None", *, is_same_work: bool) -> "Verification":
        """To get no verdict must not wipe out an earlier one that found something missing."""
        if self.met is not None or not earlier or earlier.met is not False:
            return self
        note = f"Before the last change, this was missing:\n{earlier.shortfall}"
        return earlier if is_same_work else replace(self, evidence=f"{self.evidence}\n{note}")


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
    verify: Verify = "off"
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
    """Those of them that are to be made again: lock files, and any `generated` ones."""
    kind: Literal["begun"] = "begun"


@dataclass(frozen=True)
class AttemptEnded:
    """The end of a first try, of a repair, or of the verification of either."""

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
    """What follows if this was a repair that failed, or is rejected. Format 1 did not store it."""
    verify: bool = False
    """Whether the work goes to the verifier next."""
    verdict: Verification | None = None
    """From a verification, or from a race whose copies were verified."""
    heard: int | None = None
    """How many of the user's messages its worker has had. None means all, as in format 1."""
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
    continued: tuple[str, ...] = ()
    """Those that go on from the work of the task that they replace."""
    planners_own: tuple[str, ...] = ()
    """Those whose `done_when` the planner wrote, and not the user."""
    added: bool = False
    """Whether the user added them later, so that they use none of the planner's rounds."""
    origin: str | None = None
    """For `add --from` and `sync`: the branch, or the worktree's path, that the work is from."""
    is_sync: bool = False
    """Whether the work is the target's own new commits."""
    amends: str | None = None
    """For a follow-up: the task that it changes."""
    kind: Literal["planned"] = "planned"

    def edited(self, tasks: Tasks) -> "Planned":
        """The planner's plan, as the user has agreed to it."""
        same = {(task.id, task.done_when) for task in self.tasks}
        own = tuple(task.id for task in tasks if (task.id, task.done_when) in same)
        return replace(self, tasks=tasks, planners_own=own)


@dataclass(frozen=True)
class PlannerAnswered:
    """The planner has nothing more to plan, unless the verifier finds the goal unmet."""

    text: str
    gave_up: bool = False
    error: str = ""
    """Why it has no text: it failed after its last plan."""
    kind: Literal["answered"] = "answered"


@dataclass(frozen=True)
class GoalVerified:
    commit: str
    verdict: Verification
    replan: bool = False
    """Whether what is missing goes back to the planner."""
    kind: Literal["verified"] = "verified"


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
    refund: bool = False
    """Whether its last repair no longer counts, since only the head's moving undid that."""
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
class Told:
    """The user has a message for a task that has not ended. Its work cannot land unchanged."""

    id: str
    message: str
    kind: Literal["told"] = "told"


@dataclass(frozen=True)
class Dropped:
    """The user does not want a task. If it has merged, it is to be taken off the branch."""

    id: str
    kind: Literal["dropped"] = "dropped"


@dataclass(frozen=True)
class Submitted:
    """The user has done a task's work by hand."""

    work: AttemptEnded
    lock_files: tuple[str, ...] = ()
    kind: Literal["submitted"] = "submitted"


@dataclass(frozen=True)
class Halted:
    """Nothing more starts until the run is opened again."""

    reason: str
    kind: Literal["halted"] = "halted"


Fact = Annotated[
    RunOpened
    | Planned
    | PlannerAnswered
    | GoalVerified
    | AttemptStarted
    | AttemptEnded
    | Paused
    | TaskStopped
    | Landed
    | Unlanded
    | SentBack
    | Told
    | Dropped
    | Submitted
    | Halted,
    Field(discriminator="kind"),
]
