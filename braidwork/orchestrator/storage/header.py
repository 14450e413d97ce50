"""What a journal stores of a run as a whole."""

import time
from typing import Any, Literal

import pydantic

from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.scheduling.state import State


class Replayed(pydantic.BaseModel, frozen=True):
    """The run whose trace answers in place of the model."""

    run: str
    ignore: tuple[str, ...] = ()
    continues: bool = False
    """Whether any task in it went on from earlier work. In format 1 all started afresh."""


class Cluster(pydantic.BaseModel, frozen=True):
    """The Temporal server and the git remote of a run on many machines."""

    address: str
    namespace: str
    queue: str
    remote: str


class LateCheck(pydantic.BaseModel, frozen=True):
    """The commands proposed during a run that started with no commits."""

    check: str
    """Empty if the user declined them."""
    setup: str | None = None
    since: str
    """The commit that they were proposed for."""


class Header(pydantic.BaseModel, frozen=True):
    kind: Literal["goal", "plan", "merge"]
    goal: str = ""
    base: str
    target: str | None
    """The branch that `accept` brings the work into. None if HEAD was detached."""
    on_target: bool = True
    """Whether the target had the base in its history when the run started."""
    committed: str | None = None
    """If the base is a commit of the user's uncommitted work, the commit under it."""
    empty_root: str | None = None
    """If the target had no commit, the empty one that was made to start from."""
    settings: Settings
    late_check: LateCheck | None = None
    linters: tuple[str, ...] = ()
    """The project's own, which workers are told of."""
    places: dict[str, str] = {}
    """For `merge`: by task, the worktree without which its work cannot be read again."""
    setup_proposed: bool = False
    """Whether the setup command is only our guess, to which the user agrees with the plan."""
    python_workers: tuple[str, ...] = ()
    """The names of the workers that were given as Python objects, which cannot be stored."""
    python_settings: tuple[str, ...] = ()
    """Likewise, the settings that were: `model`, `planner_model`, `planner` or `verifier`."""
    nested: bool = False
    """Whether `orchestrate` made it inside another worker's worktree, to which its work goes."""
    replayed: Replayed | None = None
    cluster: Cluster | None = None
    workflow: str | None = None
    """The Temporal workflow that has the run now, as far as is known here."""
    started: float = pydantic.Field(default_factory=time.time)
    ended: float | None = None
    """None while it runs, and after a crash."""
    stopped: bool = False
    reason: str = ""
    """Why it stopped, or what else went wrong that is no one task's."""
    answer: str | None = None
    """The planner's final answer, once it has finished."""
    accepted: str | None = None
    """The commit that `accept` put on the target. Only format 1 has it here."""
    accepted_head: str | None = None
    """Where the run's branch was then."""
    left_out: tuple[str, ...] = ()
    discarded: bool = False
    warnings: tuple[str, ...] = ()
    """Such as changes to the user's files while it ran with no sandbox."""

    def needs_planning(self, state: State) -> bool:
        """Whether the planner, or the goal's verifier, has more to do."""
        return self.kind == "goal" and (self.answer is None or state.reopened)

    @property
    def awaits_check(self) -> bool:
        return bool(self.empty_root) and self.kind == "goal" and self.settings.check is None

    def changes_for(self, late: LateCheck) -> dict[str, Any]:
        """The fields that change when the run takes these commands."""
        commands = Settings(**late.model_dump(exclude={"since"}, exclude_none=True))
        return {"late_check": late, "settings": self.settings.under(commands)}

    def as_document(self) -> dict[str, Any]:
        return self.model_dump() | {"settings": self.settings.model_dump(exclude_unset=True)}
