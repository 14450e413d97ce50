"""What a person can ask of a run. The journal stores each command, and it is applied once."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Annotated, Literal

from pydantic import Field

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.plan import PlanTask, ensure_sound
from braidwork.orchestrator.scheduling.facts import (
    AttemptEnded,
    Dropped,
    Fact,
    Planned,
    SentBack,
    Submitted,
    Told,
)
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.refs import LONGEST_NAME, clash_among, ref_name

FOLLOW_UP = """\
A reviewer has read the work of task {id}, which is done, and asks:
{comment}

That task was:
{text}"""


@dataclass(frozen=True)
class Stop:
    """Stop one task, or with no task the whole run. It waits for whoever is executing the run."""

    task: str | None = None
    kind: Literal["stop"] = "stop"


@dataclass(frozen=True)
class Answer:
    """Approve or deny the tool call that a question is about."""

    question: int
    approved: bool
    kind: Literal["answer"] = "answer"


@dataclass(frozen=True)
class Add:
    """More tasks, for `add` and `sync`."""

    planned: Planned
    kind: Literal["add"] = "add"

    def fact(self, state: State) -> Planned:
        tasks = self.planned.tasks
        for task in tasks:
            old = state.tasks.get(task.id)
            if old and not (self.planned.is_sync and old.is_sync and old.failed):
                raise UserError(f"The run has a task {task.id!r} already.", hint="Pick another id.")
            if gone := [id for id in task.needs if id in state.tasks and state.tasks[id].fate]:
                cause = f"Task {task.id!r} needs {gone[0]!r}, which was dropped."
                raise UserError(cause, hint="Leave out that need.")
        ensure_sound(
            tasks, "The new tasks", {id: one.spec.needs for id, one in state.tasks.items()}
        )
        return self.planned


@dataclass(frozen=True)
class Tell:
    """A message for a task. One that has ended is sent back with it."""

    task: str
    message: str
    kind: Literal["tell"] = "tell"

    def fact(self, state: State) -> Told | SentBack | Planned:
        id, message, task = self.task, self.message.strip(), _still_wanted(state, self.task)
        if not message:
            raise UserError("The message is empty.", hint="Say what should be different.")
        if task.status == "skipped":
            raise UserError(f"{id} never ran. {task.reason}", hint="Send that task back instead.")
        if task.done:
            return follow_up(state, id, message)
        return SentBack(id, message) if task.failed else Told(id, message)


@dataclass(frozen=True)
class Drop:
    task: str
    kind: Literal["drop"] = "drop"

    def fact(self, state: State) -> Dropped:
        task = state.require_task(self.task)
        if task.is_sync and task.commit:
            cause = f"{self.task} has merged, and dropping it would undo commits of the target."
            raise UserError(cause, hint="Undo those with `git revert` there, and sync again.")
        return Dropped(self.task)


@dataclass(frozen=True)
class Submit:
    """Put work that was done by hand through the queue."""

    submitted: Submitted
    kind: Literal["submit"] = "submit"

    def fact(self, state: State) -> Submitted | Planned:
        work = self.submitted.work
        task = _still_wanted(state, id := work.id)
        if task.done:
            return amendment(state, work)
        if task.spec.read_only:
            raise UserError(f"{id} is read-only, so it has nothing to land.", hint="Add a task.")
        return self.submitted


Change = Add | Tell | Drop | Submit
"""A command that changes the plan. It is validated again when it is applied."""
Command = Annotated[Stop | Answer | Change, Field(discriminator="kind")]


def follow_up(state: State, id: str, comment: str) -> Planned:
    """Merged work stays on the branch, so a change to it becomes a task of its own."""
    spec, kept = (
        state.tasks[id].spec,
        {"worker", "model", "check", "done_when", "timeout", "read_only"},
    )
    stem = ref_name(id).encode()[: LONGEST_NAME - 20].decode(errors="ignore") + "-follow-up"
    task = PlanTask(
        id=unused_id(state, stem),
        title=comment,
        needs=(id,),
        prompt=FOLLOW_UP.format(id=id, comment=comment, text=spec.text),
        **spec.model_dump(include=kept),
    )
    own = (task.id,) if state.tasks[id].planners_own else ()
    return Planned((task,), planners_own=own, added=True, amends=id)


def amendment(state: State, work: AttemptEnded) -> Planned:
    """A follow-up whose work the user has done by hand."""
    planned = follow_up(state, work.id, f"Amend {work.id} by hand")
    spec = planned.tasks[0].model_copy(update={"read_only": False})
    return replace(planned, tasks=(spec,), brought=(replace(work, id=spec.id),))


def unused_id(state: State, stem: str) -> str:
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    taken = {ref_name(other) for other in state.tasks}
    return next(one for one in names if one not in taken and not clash_among([*taken, one]))


def brought_by(fact: Fact) -> tuple[AttemptEnded, ...]:
    """The work in a fact that no worker made, and that has yet to be put at its task's ref."""
    if isinstance(fact, Submitted):
        return (fact.work,)
    return fact.brought if isinstance(fact, Planned) else ()


def work_in(change: Change) -> tuple[AttemptEnded, ...]:
    if isinstance(change, Add):
        return change.planned.brought
    return (change.submitted.work,) if isinstance(change, Submit) else ()


def _still_wanted(state: State, id: str) -> TaskState:
    if (task := state.require_task(id)).fate:
        cause = f"{id} was dropped." if task.fate == "dropped" else f"{id} needs a dropped task."
        raise UserError(cause, hint="Add a new task with `braidwork add`.")
    return task
