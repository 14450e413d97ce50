"""An activity's progress, which it pushes now and then while it works, and once more at its end."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeVar

import pydantic

from braidwork.core.errors import UserError
from braidwork.core.messages import Message
from braidwork.core.usage import Usage
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact
from braidwork.orchestrator.storage.header import LateCheck
from braidwork.orchestrator.storage.journal import Check
from braidwork.orchestrator.temporal.payloads import Ending
from braidwork.workspaces import record_log
from braidwork.workspaces.refs import RunRefs
from braidwork.workspaces.remote import Remote


class SavedWork(pydantic.BaseModel):
    commit: str
    archive: str
    """The ref that holds it, unless the task's own does."""


class ActivityState(pydantic.BaseModel):
    """How an activity stands. Its latest checkpoint has all of this."""

    facts: list[tuple[float, Fact]] = []
    outcome: AttemptEnded | None = None
    work: SavedWork | None = None
    asked: dict[str, bool | None] = {}
    head: str | None = None
    """Where the merge queue wants the branch to be."""
    green: bool | None = None
    """Whether that head passes the check, once the base has been checked."""
    answer: str | None = None
    """The planner's final answer."""
    proposal: tuple[PlanTask, ...] | None = None
    """Its first plan, if the user is to see that first."""
    late_check: LateCheck | None = None
    ending: Ending | None = None
    """Why the whole run cannot go on."""
    final: bool = False


class Checkpoint(pydantic.BaseModel):
    """Each field but `standing` has only what is new since the checkpoint before."""

    stint: str
    task: str
    standing: ActivityState = ActivityState()
    spend: list[Usage]
    checks: list[Check] = []
    verdicts: list[tuple[str, str, bool]] = []
    """What format 1 had in the place of `checks`."""
    trace: dict[str, str]
    """Lines, by file."""
    conversation: str = ""
    """The journal's key for the conversation, if that is not `task`."""
    speaker: str | None
    said_before: int
    """How many messages of the conversation stay as they were."""
    said: list[Message]


def refs_folder(names: RunRefs) -> str:
    return f"{names.record_refs}/stints"


def ref_of(names: RunRefs, activity: str) -> str:
    return f"{refs_folder(names)}/{activity}.parcels"


async def fetch(
    remote: Remote, names: RunRefs, activities: Iterable[str]
) -> dict[str, list[Checkpoint]]:
    """Each activity's checkpoints, oldest first. A worker that was lost early has pushed none."""
    found: dict[str, list[Checkpoint]] = {activity: [] for activity in activities}
    if patterns := [f"{ref_of(names, activity)}*" for activity in found]:
        await remote.fetch(patterns)
        commits = await record_log.links(remote.repo, await record_log.tips(remote.repo, patterns))
        for data in (await record_log.read(remote.repo, commits)).values():
            checkpoint = decode(Checkpoint, data)
            found[checkpoint.stint].append(checkpoint)
    return found


def conversation(checkpoints: Sequence[Checkpoint]) -> list[Message]:
    messages: list[Message] = []
    for checkpoint in checkpoints:
        messages[checkpoint.said_before :] = checkpoint.said
    return messages


Document = TypeVar("Document", bound=pydantic.BaseModel)


def encode(document: pydantic.BaseModel) -> str:
    # The standard library's encoder, because pydantic's refuses names that are not UTF-8.
    return json.dumps(document.model_dump())


def decode(kind: type[Document], data: bytes) -> Document:
    try:
        return kind.model_validate(json.loads(data), extra="forbid")
    except ValueError as error:
        cause = "The remote has a record of this run that this braidwork cannot read."
        raise UserError(cause, hint="Use the same version on every machine.") from error
