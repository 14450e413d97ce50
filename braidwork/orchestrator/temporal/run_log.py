"""A run's facts in their one order, as a chain of pages on the remote, and what they add up to."""

import time
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import anyio
import pydantic

from braidwork.core.events import Span
from braidwork.core.text import utf8
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.scheduling.facts import Fact
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import Header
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
    """Whether they want to see the planner's first plan before it runs."""


class LostActivity(pydantic.BaseModel):
    stint: str
    what: str
    time: float
    share: Amount
    forfeit: Amount
    """The part of its share that nobody can account for."""


class LogEntry(pydantic.BaseModel):
    time: float = pydantic.Field(default_factory=time.time)
    opening: Submission | None = None
    facts: list[tuple[float, Fact]] = []
    head: str | None = None
    green: bool | None = None
    delivered: list[str] = []
    spoke: dict[str, str] = {}
    """By task, the stint whose conversation it goes on with."""
    work: dict[str, SavedWork] = {}
    asked: dict[str, dict[str, bool | None]] = {}
    """By task, in place of all that it asked before."""
    answers: dict[str, bool] = {}
    losses: list[LostActivity] = []
    refunds: dict[str, Amount] = {}
    """By stint: what one that seemed lost has turned out not to have spent."""
    answer: str | None = None
    proposal: tuple[PlanTask, ...] | None = None
    ending: Ending | None = None
    closed: bool = False


class RunLog:
    header: Header
    opening: Submission

    def __init__(self, remote: Remote, run: str) -> None:
        self.remote, self.names = remote, RunRefs(run)
        self.ref = f"{self.names.record_refs}/ledger"
        self.pages: list[LogEntry] = []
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
        self._asked_on: dict[str, int] = {}
        self._turn = anyio.Lock()

    def facts(self, since: int = 0) -> list[Fact]:
        return [fact for page in self.pages[since:] for _, fact in page.facts]

    def questions(self) -> Iterator[tuple[str, str, str]]:
        """The name, task and command of each that is open. One that is asked again is another."""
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

    async def write(self, page: LogEntry, *, after: int, branch_was: str | None) -> None:
        """Add a page and move the refs that it speaks of, unless another page came first."""
        names, tip = self.names, self.commits[after - 1] if after else None
        moves: dict[str, str | None] = {}
        for task, work in page.work.items():
            if old := self.work.get(task):
                moves[old.archive] = old.commit
            moves |= {work.archive: None, names.ref(task): work.commit}
        expecting = {self.ref: tip}
        if page.head:
            branch = names.branch_ref
            moves[branch], expecting[branch] = page.head, branch_was
        # With these in it, the ledger is all that a worker has to fetch.
        carried = filter(None, [page.head, *(work.commit for work in page.work.values())])
        moves[self.ref] = commit = await record_log.extend(
            self.remote.repo, tip, encode(page), carried
        )
        await self.remote.push(moves, expecting=expecting)
        async with self._turn:
            if len(self.pages) == after:
                await self.remote.repo.put(self.ref, commit)
                self._add(commit, page)

    @property
    def _tip(self) -> str | None:
        return self.commits[-1] if self.commits else None

    def _add(self, commit: str, page: LogEntry) -> None:
        if page.opening:
            self.opening, self.header = page.opening, Header.model_validate(page.opening.header)
            self.green = self.ending = self.proposal = None
            self.refunded = Amount()
        if page.answer is not None:
            self.header = self.header.model_copy(update={"answer": page.answer})
        if page.green is not None:
            self.green = page.green
        for name, task, command in list(self.questions()):
            self.asked[task][command] = page.answers.get(name)
        for task, asked in page.asked.items():
            self.asked[task], self._asked_on[task] = dict(asked), len(self.pages)
        self.state = replay((fact for _, fact in page.facts), self.state)
        self.head, self.ending = page.head or self.head, self.ending or page.ending
        self.proposal = self.proposal or page.proposal
        self.losses |= {loss.stint: loss for loss in page.losses}
        for stint, refund in page.refunds.items():
            del self.losses[stint]
            self.refunded += refund
        self.spoke |= page.spoke
        self.work |= page.work
        self.pages.append(page)
        self.commits.append(commit)
