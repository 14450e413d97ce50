"""All that passes through Temporal: ids, numbers and states, but no prompts, code or output."""

import json
import lzma
import math
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Literal

import pydantic

from braidwork.core.errors import Stop
from braidwork.core.text import utf8
from braidwork.core.usage import Usage
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling import facts
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing

WORKFLOW = "braidwork"
PART_CHARACTERS = 200_000
"""Temporal warns of a payload of 256 kB, and refuses one of 2 MB."""
ActivityKind = Literal["attempt", "land", "plan"]
_FACTS = pydantic.TypeAdapter(list[Fact])


def chores_queue(queue: str) -> str:
    """The queue for all activities but attempts, so that those never wait behind an attempt."""
    return f"{queue}-chores"


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    usd: float = 0

    @classmethod
    def of(cls, calls: Iterable[Usage]) -> "Amount":
        return sum((cls(usage.tokens, usage.cost_usd or 0) for usage in calls), cls())

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(max(self.tokens - other.tokens, 0), max(self.usd - other.usd, 0))

    def __mul__(self, factor: float) -> "Amount":
        return Amount(math.ceil(self.tokens * factor), self.usd * factor)


@dataclass(frozen=True)
class RunLocation:
    run: str
    remote: str


@dataclass(frozen=True)
class WorkflowInput:
    """What a workflow starts with."""

    place: RunLocation
    limit: Amount
    """Zero where there is none."""
    spent: Amount
    deadline: float | None
    silence: float
    """Seconds without a heartbeat after which a worker counts as lost."""
    history: int
    """The number of events after which the workflow continues as new."""


@dataclass(frozen=True)
class ActivityInput:
    """One activity: an attempt, a landing or planning, until it is done or is handed back."""

    place: RunLocation
    duty: ActivityKind
    task: str
    """Empty, unless it is an attempt."""
    page: int
    """The run log's length when it was started."""
    number: int
    share: Amount
    save_every: float
    whole: bool = False
    """Whether `share` is all that is left of the budget."""

    @property
    def name(self) -> str:
        return f"{self.page}-{self.number}"


@dataclass(frozen=True)
class ActivityResult:
    spent: Amount = Amount()
    starved: bool = False
    """Whether its budget allocation ran out."""


@dataclass(frozen=True)
class Completion:
    """An activity has ended, and the run log is to record what it pushed."""

    duty: ActivityKind
    task: str
    stint: str | None
    """The activity's name. None for a task that was stopped while no worker had it."""
    last: bool
    """Whether no activity will follow, so that unfinished work ends as it is."""
    lost: Amount | None = None
    """Its budget allocation, if its worker was lost."""


@dataclass(frozen=True)
class Answer:
    question: str
    approved: bool


@dataclass(frozen=True)
class Ending:
    stop: Stop
    error: str = ""


@dataclass
class PendingWrites:
    """What goes in the run log's next entry."""

    deliveries: list[Completion] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    dismissed: list[str] = field(default_factory=list)
    changes: list[int] = field(default_factory=list)
    """The numbers of commands, which are on the remote since they hold what the user wrote."""
    halt: Ending | None = None
    close: bool = False

    def __bool__(self) -> bool:
        return self != PendingWrites()


@dataclass(frozen=True)
class LogRequest:
    place: RunLocation
    errands: PendingWrites
    page: int
    """How many log entries the workflow has read."""
    skip: int = 0
    """How many characters of the packed facts it has already."""


@dataclass(frozen=True)
class LogUpdate:
    pages: int = 0
    facts: str = ""
    """The next part of the packed facts that the workflow has not read."""
    more: bool = False
    base_checked: bool = False
    refunded: Amount = Amount()
    """The total that lost activities turned out not to have spent."""
    planning: bool = False
    """Whether the planner has yet to finish."""
    troubled: bool = False
    """Whether the run has failed for a reason that is no one task's fault."""


def pack(told: Iterable[Fact]) -> str:
    slimmed = _FACTS.dump_python([slim(fact) for fact in told], mode="json")
    return b64encode(lzma.compress(json.dumps(slimmed).encode(), preset=1)).decode()


def unpack(text: str) -> list[Fact]:
    return _FACTS.validate_json(lzma.decompress(b64decode(text)))


def slim(fact: Fact) -> Fact:
    """Keep only what the scheduler's choices depend on. Of a text, that is whether it exists."""
    match fact:
        case facts.Planned(tasks, brought):
            outlines, outcomes = tuple(map(_outline, tasks)), tuple(map(_outcome, brought))
            return facts.Planned(outlines, outcomes, added=fact.added)
        case facts.Submitted(work):
            return facts.Submitted(_outcome(work))
        case facts.Told():
            return replace(fact, message="")
        case facts.PlannerAnswered():
            return replace(fact, text="", error="")
        case facts.GoalVerified(verdict=verdict):
            return replace(fact, commit="", verdict=facts.Verification(verdict.met))
        case facts.AttemptStarted(id):
            return facts.AttemptStarted(id, "", None, None)
        case facts.AttemptEnded():
            return _outcome(fact)
        case facts.Landed(landing):
            held = (one.path for one in landing.conflicts if not one.resolved_by)
            conflicts = tuple(Conflict(sha256(utf8(path)).hexdigest()[:8], "", "") for path in held)
            outline = Landing(landing.id, landing.status, _some(landing.commit))
            outline = replace(outline, conflicts=conflicts, repairable=landing.repairable)
            return replace(fact, landing=outline)
        case facts.Paused(reason=reason):
            return replace(fact, reason=_some(reason))
        case facts.SentBack():
            return replace(fact, comment="")
        case facts.Halted(reason):
            return facts.Halted(_some(reason) or "")
        case facts.RunOpened() | facts.TaskStopped() | facts.Unlanded() | facts.Dropped():
            return fact


def _outline(task: PlanTask) -> PlanTask:
    texts = {name: _some(getattr(task, name)) for name in ("prompt", "command", "check")}
    kept = task.model_dump(include={"id", "needs", "read_only"})
    return PlanTask.model_validate(texts | kept)


def _outcome(fact: AttemptEnded) -> AttemptEnded:
    error = _some(fact.error) or ""
    return AttemptEnded(
        fact.id,
        fact.stop,
        "",
        _some(fact.commit),
        error=error,
        cut_off=fact.cut_off,
        retry=fact.retry,
        next_repair=fact.next_repair,
        verify=fact.verify,
        heard=fact.heard,
        verdict=fact.verdict and facts.Verification(fact.verdict.met),
    )


def _some(text: str | None) -> str | None:
    return "..." if text else None
