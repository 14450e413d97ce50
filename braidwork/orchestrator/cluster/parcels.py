"""What a stint has to show: pushed now and then while it works, and once more at its end."""

from collections.abc import Iterable, Sequence

import pydantic

from braidwork.core.messages import Message
from braidwork.core.usage import Usage
from braidwork.orchestrator.cluster.documents import decode
from braidwork.orchestrator.cluster.wire import Ending
from braidwork.orchestrator.plans.plan import PlanTask
from braidwork.orchestrator.records.journal import Check
from braidwork.orchestrator.scheduling.facts import Attempted, Fact
from braidwork.workspaces import chains
from braidwork.workspaces.names import Names
from braidwork.workspaces.remote import Remote


class Work(pydantic.BaseModel):
    commit: str
    archive: str
    """The ref that holds it, unless the task's own does."""


class Standing(pydantic.BaseModel):
    """How a stint stands. The last parcel that it pushed has the whole of this."""

    facts: list[tuple[float, Fact]] = []
    outcome: Attempted | None = None
    work: Work | None = None
    asked: dict[str, bool | None] = {}
    head: str | None = None
    """Where the queue would have the branch."""
    green: bool | None = None
    """What the queue knows of that head, once it has checked the base."""
    answer: str | None = None
    """The planner's last word."""
    proposal: tuple[PlanTask, ...] | None = None
    """Its first plan, if the user is to see that first."""
    ending: Ending | None = None
    """Why the whole run cannot go on."""
    final: bool = False


class Parcel(pydantic.BaseModel):
    """All but `standing` is what has been added since the parcel before."""

    stint: str
    task: str
    standing: Standing = Standing()
    spend: list[Usage]
    checks: list[Check] = []
    verdicts: list[tuple[str, str, bool]] = []
    """What format 1 had in the place of `checks`."""
    trace: dict[str, str]
    """Lines, by file."""
    speaker: str | None
    said_before: int
    """How many messages of the conversation stay as they were."""
    said: list[Message]


def stints_of(names: Names) -> str:
    return f"{names.record_refs}/stints"


def ref_of(names: Names, stint: str) -> str:
    return f"{stints_of(names)}/{stint}.parcels"


async def fetch(remote: Remote, names: Names, stints: Iterable[str]) -> dict[str, list[Parcel]]:
    """Each stint's parcels, oldest first. A worker that was lost early has pushed none."""
    found: dict[str, list[Parcel]] = {stint: [] for stint in stints}
    if patterns := [f"{ref_of(names, stint)}*" for stint in found]:
        await remote.fetch(patterns)
        commits = await chains.links(remote.repo, await chains.tips(remote.repo, patterns))
        for data in (await chains.read(remote.repo, commits)).values():
            parcel = decode(Parcel, data)
            found[parcel.stint].append(parcel)
    return found


def conversation(parcels: Sequence[Parcel]) -> list[Message]:
    messages: list[Message] = []
    for parcel in parcels:
        messages[parcel.said_before :] = parcel.said
    return messages
