"""The run log: a chain of entries on the remote, which puts a run's facts in one order."""

import time
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import anyio
import pydantic

from braidwork.core.events import Span
from braidwork.core.text import utf8
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling.commands import Change, brought_by
from braidwork.orchestrator.scheduling.facts import Fact
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.header import Header, LateCheck
from braidwork.orchestrator.temporal.checkpoints import SavedWork, decode, encode
from braidwork.orchestrator.temporal.payloads import Amount, Ending
from braidwork.workspaces import record_log
from braidwork.workspaces.refs import RunRefs
from braidwork.workspaces.remote import Remote


class Submission(pydantic.BaseModel):
    """The user hands the run to a workflow: at its start, or to resume it."""

    header: dict[str, Any]
    span: Span
    author: dict[str, str]
    """Git's variables for the user's name, so that the commits are theirs."""
    confirm: bool
    """Whether they want to see the planner's first plan, and any late check, before it runs."""


class LostActivity(pydantic.BaseModel):
    stint: str
    what: str
    time: float
    share: Amount
    forfeit: Amount
    """The part of its budget allocation that no checkpoint accounts for."""


class LogEntry(pydantic.BaseModel):
    time: float = pydantic.Field(default_factory=time.time)
    opening: Submission | None = None
    facts: list[tuple[float, Fact]] = []
    head: str | None = None
    green: bool | None = None
    delivered: list[str] = []
    spoke: dict[str, str] = {}
    """By task, the activity whose conversation it continues."""
    work: dict[str, SavedWork] = {}
    asked: dict[str, dict[str, bool | None]] = {}
    """By task, its open questions. They replace its earlier ones."""
    answers: dict[str, bool] = {}
    changes: dict[int, str] = {}
    """The commands that it applies, by number. One that was refused has the cause."""
    losses: list[LostActivity] = []
    refunds: dict[str, Amount] = {}
    """By activity: what one that seemed lost turned out not to have spent."""
    answer: str | None = None
    proposal: tuple[PlanTask, ...] | None = None
    late_check: LateCheck | None = None
    ending: Ending | None = None
    closed: bool = False

    def carry(self, fact: Fact, names: RunRefs) -> None:
        """Have the entry bring along any work in a fact that was made on the user's machine."""
        for work in brought_by(fact):
            if commit := work.commit:
                archive = f"{names.archive(work.id)}/brought-{commit[:8]}"
                self.work[work.id] = SavedWork(commit=commit, archive=archive)


class PushedChange(pydantic.BaseModel):
    command: Change


class RunLog:
    header: Header
    opening: Submission

    def __init__(self, remote: Remote, run: str) -> None:
        self.remote, self.names = remote, RunRefs(run)
        self.ref = f"{self.names.record_refs}/ledger"
        self.entries: list[LogEntry] = []
        self.commits: list[str] = []
        self.state, self.head = State(), ""
        self.green: bool | None = None
        self.spoke: dict[str, str] = {}
        self.work: dict[str, SavedWork] = {}
        self.asked: dict[str, dict[str, bool | None]] = {}
        self.ending: Ending | None = None
        self.proposal: tuple[PlanTask, ...] | None = None
        self.losses: dict[str, LostActivity] = {}
        self.refunded = Amount()
        self.changes: set[int] = set()
        self._asked_on: dict[str, int] = {}
        self._turn = anyio.Lock()

    def facts(self, since: int = 0) -> list[Fact]:
        return [fact for entry in self.entries[since:] for _, fact in entry.facts]

    def change_ref(self, number: int) -> str:
        return f"{self.names.record_refs}/changes/{number}.json"

    def questions(self) -> Iterator[tuple[str, str, str]]:
        """The name, task and command of each open question. Asking again gives a new name."""
        for task, asked in self.asked.items():
            for command in (command for command, answer in asked.items() if answer is None):
                name = sha256(utf8(f"{self._asked_on[task]} {task} {command}")).hexdigest()[:16]
                yield name, task, command

    async def catch_up(self, *, fetch: bool = True) -> None:
        async with self._turn:
            repo = self.remote.repo
            if fetch:
                await self.remote.fetch([f"{self.ref}*"])
            new = await record_log.links(repo, await record_log.tips(repo, [self.ref]), self._tip)
            for commit, data in (await record_log.read(repo, new)).items():
                self._add(commit, decode(LogEntry, data))

    async def write(self, entry: LogEntry, *, after: int, branch_was: str | None) -> None:
        """Append an entry and move the refs that it names, unless another entry came first."""
        names, tip = self.names, self.commits[after - 1] if after else None
        moves: dict[str, str | None] = {}
        for task, work in entry.work.items():
            if old := self.work.get(task):
                moves[old.archive] = old.commit
            moves |= {work.archive: None, names.ref(task): work.commit}
        expecting = {self.ref: tip}
        if entry.head:
            branch = names.branch_ref
            moves[branch], expecting[branch] = entry.head, branch_was
        # With these as parents, the log is the only ref that a worker has to fetch.
        carried = filter(None, [entry.head, *(work.commit for work in entry.work.values())])
        moves[self.ref] = commit = await record_log.extend(
            self.remote.repo, tip, encode(entry), carried
        )
        await self.remote.push(moves, expecting=expecting)
        async with self._turn:
            if len(self.entries) == after:
                await self.remote.repo.put(self.ref, commit)
                self._add(commit, entry)

    @property
    def _tip(self) -> str | None:
        return self.commits[-1] if self.commits else None

    def _add(self, commit: str, entry: LogEntry) -> None:
        if entry.opening:
            self.opening, self.header = entry.opening, Header.model_validate(entry.opening.header)
            self.green = self.ending = self.proposal = None
            self.refunded = Amount()
        if entry.answer is not None:
            self.header = self.header.model_copy(update={"answer": entry.answer})
        if entry.late_check:
            self.header = self.header.model_copy(update=self.header.changes_for(entry.late_check))
        if entry.green is not None:
            self.green = entry.green
        for name, task, command in list(self.questions()):
            self.asked[task][command] = entry.answers.get(name)
        for task, asked in entry.asked.items():
            self.asked[task], self._asked_on[task] = dict(asked), len(self.entries)
        self.state = replay((fact for _, fact in entry.facts), self.state)
        self.head, self.ending = entry.head or self.head, self.ending or entry.ending
        self.proposal = self.proposal or entry.proposal
        self.losses |= {loss.stint: loss for loss in entry.losses}
        for activity, refund in entry.refunds.items():
            del self.losses[activity]
            self.refunded += refund
        self.changes |= entry.changes.keys()
        self.spoke |= entry.spoke
        self.work |= entry.work
        self.entries.append(entry)
        self.commits.append(commit)
