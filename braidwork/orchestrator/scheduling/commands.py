"""What a person can ask of a run. The journal stores each command, and it is applied once."""

from dataclasses import dataclass
from itertools import count
from typing import Annotated, Literal

from pydantic import Field

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling.facts import Planned, SentBack
from braidwork.orchestrator.scheduling.state import State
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
class SendBack:
    """Have a task done again, with a reviewer's comment."""

    task: str
    comment: str
    kind: Literal["send_back"] = "send_back"

    def fact(self, state: State) -> SentBack | Planned:
        """Merged work stays on the branch, so a change to it becomes a follow-up task."""
        id, comment, task = self.task, self.comment.strip(), state.require_task(self.task)
        if not comment:
            raise UserError("The comment is empty.", hint="Say what should be different.")
        if task.status == "skipped":
            raise UserError(f"{id} never ran. {task.reason}", hint="Send that task back instead.")
        if not task.done:
            return SentBack(id, comment)
        stem = ref_name(id).encode()[: LONGEST_NAME - 20].decode(errors="ignore") + "-follow-up"
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        taken = {ref_name(other) for other in state.tasks}
        follow_up = PlanTask(
            id=next(one for one in names if one not in taken and not clash_among([*taken, one])),
            title=comment,
            needs=(id,),
            prompt=FOLLOW_UP.format(id=id, comment=comment, text=task.spec.text),
            **task.spec.model_dump(include={"worker", "model", "check", "timeout", "read_only"}),
        )
        return Planned((follow_up,))


Command = Annotated[Stop | Answer | SendBack, Field(discriminator="kind")]
