"""Where each task of a run stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling.facts import (
    AttemptEnded,
    AttemptStarted,
    GoalVerified,
    PlannerAnswered,
    Repair,
    RunOpened,
    Submitted,
    Verification,
)
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing, Outcome

Status = Literal["pending", "running", "waiting", "queued", "skipped", "dropped"] | Outcome
UNENDED = ("pending", "running", "waiting", "queued")


@dataclass(frozen=True)
class TaskState:
    spec: PlanTask
    status: Status = "pending"
    reason: str = ""
    """Why it is not done, or why it is being tried again."""
    brought: bool = False
    """Whether its work was made elsewhere, and given to `merge`."""
    work: AttemptEnded | None = None
    """Its last attempt; or during a repair, the one being repaired."""
    begun: AttemptStarted | None = None
    """Its attempt under way, or the one that was cut off."""
    landing: Landing | None = None
    """The merge queue's last result for it."""
    repair: Repair | None = None
    """Which kind of repair its next attempt is."""
    repairs: int = 0
    refunded: int = 0
    """How many of its repairs do not count against `max_repairs`."""
    repaired: tuple[Conflict, ...] = ()
    lock_files: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()
    dismissed: bool = False
    """The user has stopped it. It goes no further until the run is opened again."""
    finished: bool = False
    """It is not on the branch, but its work is complete and only has to be queued again."""
    comments: tuple[str, ...] = ()
    """All that the user has told it, or has asked of it in a review."""
    warnings: tuple[str, ...] = ()
    planners_own: bool = False
    """Whether the planner wrote its `done_when`."""
    earlier: "TaskState | None" = None
    """The task that it replaced, and whose work it goes on from."""
    verifying: int = 0
    """If its next attempt is a verification, the time on the state's clock when that fell due."""
    verdict: Verification | None = None
    """The verdict on `work`."""
    rejected: AttemptEnded | None = None
    """The work that the verifier last rejected, with that verdict."""
    ended_at: int = 0
    """On the state's clock."""
    heard: int = 0
    """How many of `comments` its work takes into account."""
    by_hand: bool = False
    """Whether the user submitted its work."""
    submitted: Submitted | None = None
    """Work of the user's, which waits for an attempt or for the queue to let go of the task."""
    is_sync: bool = False
    amends: str | None = None
    """For a follow-up: the task that it changes."""
    fate: Literal["dropped", "skipped"] | None = None
    """How it is to end, whatever it does, since the user dropped it or a task that it needs."""

    def afresh(self) -> "TaskState":
        """The task as it was planned, with what the user has told it since."""
        kept = ("brought", "comments", "planners_own", "is_sync", "amends")
        return TaskState(self.spec, **{name: getattr(self, name) for name in kept})

    @property
    def commit(self) -> str | None:
        """Its commit, while that is on the branch and has not been reverted."""
        return self.landing.commit if self.landing else None

    @property
    def is_unheard(self) -> bool:
        return self.heard < len(self.comments)

    @property
    def is_withdrawn(self) -> bool:
        """Whether the queue is to let go of it, and not land it."""
        return self.dismissed or (
            not self.commit and bool(self.fate or self.submitted or self.is_unheard)
        )

    @property
    def contested(self) -> set[str]:
        """The files in which the queue last found it to conflict."""
        conflicts = self.landing.conflicts if self.landing else ()
        return {conflict.path for conflict in conflicts if not conflict.resolved_by}

    @property
    def own_base(self) -> str | None:
        """The commit on which a worker of this run made its work."""
        return self.work.base if self.work and not self.brought else None

    @property
    def done(self) -> bool:
        """Whether it succeeded. A model that was asked for a change and made none did not."""
        needs_no_model = bool(self.spec.command or self.brought) and not self.comments
        may_be_empty = self.spec.read_only or needs_no_model
        succeeded = self.status == "merged" or (self.status == "empty" and may_be_empty)
        return succeeded and not self.fate

    @property
    def failed(self) -> bool:
        return not self.done and self.status not in (*UNENDED, "stopped")


@dataclass
class State:
    """The state of every task. Only the scheduler changes one, and only its own copy."""

    options: RunOpened = field(default_factory=lambda: RunOpened(0, 0, False))
    tasks: dict[str, TaskState] = field(default_factory=dict)
    rounds: int = 0
    halted: str | None = None
    ready: tuple[str, ...] = ()
    """Pending tasks whose needs are done, the most urgent first."""
    running: tuple[str, ...] = ()
    """Includes the tasks that wait for a person, though they do not count against `jobs`."""
    queued: tuple[str, ...] = ()
    batches: tuple[frozenset[str], ...] = ()
    """What the merge queue has now, in the order that it was given."""
    dependents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    rank: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    clock: int = 0
    """The number of facts so far."""
    changed_at: int = 0
    """When the plan or the branch last changed."""
    answer: PlannerAnswered | None = None
    """None while it is the planner's turn."""
    answered_at: int = 0
    verified: GoalVerified | None = None
    verified_at: int = 0

    @property
    def has_given_up(self) -> bool:
        """Whether the planner gave up, and no verifier is to try later work."""
        stands = self.changed_at < self.answered_at or self.options.verify == "off"
        return bool(self.answer and self.answer.gave_up) and stands

    @property
    def awaits_verdict(self) -> bool:
        """Whether the planner has finished, and the goal has yet to be verified as it is now."""
        if not self.answer or self.has_given_up or self.options.verify == "off":
            return False
        return self.verified_at < self.changed_at and any(one.done for one in self.tasks.values())

    @property
    def reopened(self) -> bool:
        """Whether the verifier or the planner has more to do, even if the planner had finished."""
        return self.awaits_verdict or bool(self.verified and not self.answer)

    def conversation_of(self, id: str) -> str:
        """The journal's key for the next conversation on a task, or with no id, on the goal.

        Each verification has a key of its own, so it starts afresh and yet can be resumed.
        """
        due = self.tasks[id].verifying if id else self.awaits_verdict and self.changed_at
        return f"verifier {due}" if due else id

    def require_task(self, id: str) -> TaskState:
        if id not in self.tasks:
            raise UserError(f"The run has no task {id!r}.", hint=nearest(id, self.tasks, "ids"))
        return self.tasks[id]

    def needing(self, id: str) -> list[str]:
        """The tasks that need this one, directly or through others."""
        found = list(self.dependents[id])
        for other in found:  # which grows as it is read
            found += (one for one in self.dependents[other] if one not in found)
        return found

    def pending_on(self, id: str) -> list[str]:
        """The pending tasks that need this one."""
        return [other for other in self.dependents[id] if self.tasks[other].status == "pending"]

    @property
    def landing(self) -> frozenset[str]:
        return frozenset().union(*self.batches)

    @property
    def working(self) -> int:
        return sum(self.tasks[id].status == "running" for id in self.running)

    @property
    def idle(self) -> bool:
        """Whether nothing can happen without a person."""
        return not (self.working or self.landing)

    @property
    def all_done(self) -> bool:
        counted = [task for task in self.tasks.values() if task.status != "dropped"]
        return bool(counted) and all(task.done for task in counted)

    @property
    def unfinished(self) -> bool:
        """Whether there is anything to resume."""
        return any(not (task.done or task.failed) for task in self.tasks.values())
