"""`Run`: what the command line, the review page and Python programs all hold."""

import inspect
import shlex
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from braidwork.core.errors import BraidworkError, UserError, innermost
from braidwork.core.events import Event
from braidwork.core.text import few
from braidwork.core.worker import Result
from braidwork.orchestrator import accept, by_hand, preflight, publish, steering
from braidwork.orchestrator.accept import Accepted, Confirm
from braidwork.orchestrator.backend import Backend, Observer, Warn, log_warning
from braidwork.orchestrator.config.plan import Tasks, read_plan
from braidwork.orchestrator.config.settings import Settings, from_flags
from braidwork.orchestrator.execution.python_objects import PythonObjects, split_arguments
from braidwork.orchestrator.first_settings import Initialized, initialize
from braidwork.orchestrator.local.backend import LocalBackend
from braidwork.orchestrator.local.plan_only import plan_only
from braidwork.orchestrator.notify import notifying
from braidwork.orchestrator.preflight import Consent, Launch, RunRequest
from braidwork.orchestrator.publish import PullRequest
from braidwork.orchestrator.resume import prepare_resume
from braidwork.orchestrator.scheduling.commands import Change, Stop
from braidwork.orchestrator.scheduling.state import UNENDED
from braidwork.orchestrator.storage import approvals
from braidwork.orchestrator.storage.header import Cluster
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Question
from braidwork.orchestrator.storage.report import Report, report_of
from braidwork.orchestrator.storage.runs import StoredRun, load_run, new_run, run_ids
from braidwork.orchestrator.temporal.backend import TemporalBackend, find_cluster
from braidwork.workspaces.merging.checks import Verdict
from braidwork.workspaces.repository import Repository


def _backend_for(cluster: Cluster | None) -> Backend:
    return TemporalBackend() if cluster else LocalBackend()


class Run:
    """A run in a repository. It is stored there, so any process can open it and act on it."""

    def __init__(self, stored: StoredRun, warn: Warn = log_warning) -> None:
        weakref.finalize(self, stored.journal.close)
        self.id = stored.id
        self.stored = stored
        self._warn = warn
        self._backend = _backend_for(stored.journal.header.cluster)
        self._objects, self._changes = PythonObjects(), Settings()
        self._is_prepared = False
        # Each command is a method of the same name, but on the class `open` opens a run.
        vars(self)["open"] = self.open_worktree

    @classmethod
    async def create(
        cls,
        repo: str | Path = ".",
        goal: str | None = None,
        *,
        plan: str | Path | Mapping[str, Any] | None = None,
        branches: Sequence[str | Path] | None = None,
        only: Sequence[str] = (),
        base: str | None = None,
        include_uncommitted: bool = False,
        temporal: str | None = None,
        remote: str | Path | None = None,
        **settings: Any,
    ) -> "Run":
        """Validate a goal, a plan or branches to merge, and store a run that has yet to start.

        `settings` are those of braidwork.toml. `workers`, `worker`, `model`, `planner` and
        `planner_model` also take Python objects. Raises UserError if the run could not start.
        """
        if [goal, plan, branches].count(None) != 2 or (only and plan is None):
            raise TypeError("Give one of `goal`, `plan` and `branches`. `only` goes with a plan.")
        if include_uncommitted and branches is not None:
            raise TypeError("`include_uncommitted` goes with a goal or a plan.")

        def locate(path: str | Path) -> Path:
            return Path(path) if Path(path).exists() else Path(repo, path)

        request = RunRequest(
            goal,
            locate(plan) if isinstance(plan, str | Path) else plan,
            None if branches is None else {str(name): locate(name) for name in _many(branches)},
            _many(only),
            base,
            temporal,
            str(remote) if remote else None,
            *split_arguments(settings, "Run.create"),
            include_uncommitted=include_uncommitted,
        )
        return await cls.start(await preview(await Repository.discover(Path(repo)), request))

    @classmethod
    async def open(cls, repo: str | Path = ".", run: str | None = None, **settings: Any) -> "Run":
        """Open a stored run, by default the latest. `settings` take effect when it is executed."""
        changes, objects = split_arguments(settings, "Run.open")
        opened = cls(load_run(await Repository.discover(Path(repo)), run))
        opened._changes, opened._objects = changes, objects
        return opened

    @staticmethod
    async def init(
        repo: str | Path = ".",
        *,
        check: str | None = None,
        setup: str | None = None,
        fix: str | None = None,
        sandbox: str | None = None,
    ) -> Initialized:
        """Try the proposed commands, or those given, and write them to a new braidwork.toml."""
        given = {"check": check, "setup": setup, "fix": fix, "sandbox": sandbox}
        flags = from_flags({name: one for name, one in given.items() if one is not None})
        with _ungrouped():
            return await initialize(await Repository.discover(Path(repo)), flags, Consent())

    async def execute(
        self, on_event: Callable[[Event], None] | None = None, *, retry_failed: bool = False
    ) -> Report:
        """Start or resume the run, and wait until it ends, is stopped, or needs an answer."""
        if inspect.iscoroutinefunction(on_event):
            raise TypeError("`on_event` cannot be async.")
        await self.attend(Observer(on_event or (lambda event: None)), retry_failed=retry_failed)
        return await report_of(self.stored)

    async def report(self) -> Report:
        async with self.connected():
            return await report_of(self.stored)

    async def stop(self, task: str | None = None) -> Report:
        """Stop the run or one task, wherever it is executing, and wait until its work is saved.

        If the run is not going, a task's stop is kept, and applies when the run next resumes.
        """
        with _ungrouped():
            await (self._backend.stop(self.stored) if task is None else self._stop_task(task))
        return await report_of(self.stored)

    async def approve(self, task: str | None = None, *, all: bool = False) -> list[Question]:
        """Let a task run the command that it asked about. Returns the questions answered."""
        return await self._answer(task, all, approved=True)

    async def deny(self, task: str | None = None, *, all: bool = False) -> list[Question]:
        """Refuse the command that a task asked about. Returns the questions answered."""
        return await self._answer(task, all, approved=False)

    async def add(
        self,
        task: str | None = None,
        *,
        prompt: str | None = None,
        command: str | None = None,
        source: str | Path | None = None,
        needs: Sequence[str] = (),
        plan: str | Path | Mapping[str, Any] | None = None,
    ) -> Report:
        """Add a task with a prompt, a command or a branch's work; or add a plan's tasks."""
        request = steering.Addition(task, prompt, command, source, _many(needs), plan)
        return await self._change(partial(steering.add, request=request, warn=self._warn))

    async def tell(self, task: str, message: str) -> Report:
        """Give a task a message. One that has ended is sent back with it."""
        return await self._change(partial(steering.tell, id=task, message=message))

    async def drop(self, task: str) -> Report:
        """Keep a task from landing, or take it off the run's branch. Its work stays at its ref."""
        return await self._change(partial(steering.drop, id=task))

    async def open_worktree(self, task: str | None = None) -> Path:
        """Return a set-up worktree with the task's work on the newest head, or of the head."""
        async with self.connected(strict=True) as stored:
            return await by_hand.open_worktree(stored, task, self._warn)

    async def submit(self, task: str) -> Report:
        """Put the task's worktree through the queue as its work."""
        return await self._change(partial(by_hand.submit, id=task))

    async def sync(self, source: str | None = None) -> Report:
        """Bring the new commits of the target, or of `source`, into the run's branch."""
        return await self._change(partial(steering.sync, source=source, warn=self._warn))

    async def pr(
        self,
        *,
        remote: str | None = None,
        draft: bool = False,
        without: Sequence[str] = (),
        per_task: bool = False,
    ) -> list[PullRequest]:
        """Push the run's branch, and open or update a pull request for it, or for each task."""
        request = publish.Request(remote, draft, _many(without), per_task)
        async with self.connected(strict=True) as stored:
            return await publish.publish(stored, request, self._warn)

    async def accept(
        self, *, without: Sequence[str] = (), squash: bool = False, message: str | None = None
    ) -> Accepted:
        """Bring the run's branch into the branch that it started from, wholly or not at all."""
        ids, without = list(self.stored.state().tasks), _many(without)
        # A program cannot know which tasks a planner will make. A likely typo is still refused.
        if absent := [id for id in without if not get_close_matches(id, ids)]:
            self._warn(f"Run {self.id} has no task {few(absent)} to leave out.")
        present = [id for id in without if id not in absent]
        return await self.accept_reviewed(None, present, squash, message=message)

    async def discard(self) -> str:
        """Delete the run's branch, and return the commit that it was on. A ref still keeps that."""
        async with self.connected(strict=True):
            return await accept.discard(self.stored)

    # The rest is for braidwork's own front ends, which have a person to show things to and to ask.

    @classmethod
    async def start(
        cls, launch: Launch, consent: Consent | None = None, warn: Warn = log_warning
    ) -> "Run":
        """Finish the preflight, and store the run."""
        launch = await approved(launch, consent or Consent())
        run = cls(load_run(launch.repo, new_run(launch.repo, launch.header, launch.planned)), warn)
        run._objects, run._is_prepared = launch.objects, True
        return run

    @classmethod
    def load(
        cls,
        repo: Repository,
        name: str | None,
        warn: Warn,
        *,
        is_prepared: bool = False,
        objects: PythonObjects | None = None,
    ) -> "Run":
        """`is_prepared` is for a process whose parent has just done the preflight."""
        run = cls(load_run(repo, name), warn)
        run._is_prepared, run._objects = is_prepared, objects or run._objects
        return run

    @asynccontextmanager
    async def connected(self, *, strict: bool = False) -> AsyncIterator[StoredRun]:
        """In the block, what is stored stays current. Unless `strict`, stale news is no error."""
        with _ungrouped():
            async with self._backend.connected(self.stored, None if strict else self._warn):
                yield self.stored

    async def prepare(
        self,
        changes: Settings | None = None,
        consent: Consent | None = None,
        *,
        retry_failed: bool = False,
    ) -> None:
        """Do the preflight of a resume. Raises UserError if the run cannot go on."""
        stored, changes = self.stored, self._changes.under(changes or Settings())
        async with self.connected(strict=True):
            pass
        # With nothing to change, to resume a run that a workflow has is just to wait for it again.
        if not stored.is_remote or changes.given() or self._objects or retry_failed:
            async with stored.held():
                objects = self._objects.resuming(stored.journal.header, changes)
                await prepare_resume(
                    stored,
                    self._backend,
                    changes,
                    objects,
                    consent or Consent(),
                    retry_failed=retry_failed,
                )
        self._changes, self._is_prepared = Settings(), True

    async def attend(self, observer: Observer, *, retry_failed: bool = False) -> Result:
        """`execute`, for a caller that wants more than events. The result says why it ended."""
        if not self._is_prepared:
            await self.prepare(retry_failed=retry_failed)
        self._is_prepared = False
        stored, observer = self.stored, replace(observer, warn=self._warn)
        objects = self._objects.resuming(stored.journal.header, Settings())
        with _ungrouped():
            async with notifying(stored, self._warn):
                return await self._backend.execute(
                    stored, objects, observer, retry_failed=retry_failed
                )

    async def detach(self, program: Sequence[str], *, retry_failed: bool) -> dict[str, object]:
        """Start a prepared run in the background."""
        stored, warn = self.stored, self._warn
        return await self._backend.detach(stored, program, warn, retry_failed=retry_failed)

    async def accept_reviewed(
        self,
        head: str | None,
        without: Sequence[str],
        squash: bool,
        confirm: Confirm | None = None,
        on_verdict: Callable[[Verdict], None] = lambda verdict: None,
        message: str | None = None,
    ) -> Accepted:
        """`accept`, but only if the branch is still at the `head` that was reviewed."""
        async with self.connected(strict=True) as stored:
            if head is not None and await stored.head() != head:
                cause = "The branch has moved since this page was loaded."
                raise UserError(cause, hint="Reload it, and look again.")
            return await accept.accept(stored, without, squash, on_verdict, confirm, message)

    def answer(self, question: Question, approved: bool) -> None:
        approvals.answer(self.stored.journal, question, approved)

    async def read_edited_plan(self, path: Path) -> Tasks:
        """Validate the planner's first plan after the user has edited it."""
        plan, stored = read_plan(path), self.stored
        if plan.given() or plan.goal:
            cause = f"{path}: only the tasks can change once the run has started."
            hint = "Remove the settings, or say no and start again with flags."
            raise UserError(cause, hint=hint)
        launch = Launch(stored.repo, stored.journal.header, objects=self._objects)
        tasks = await preflight.expanded_tasks(launch, plan, str(path))
        await self._backend.prepare(replace(launch, tasks=tasks), Consent())
        return tasks

    async def _change(self, prepare: Callable[[StoredRun], Awaitable[Change | None]]) -> Report:
        async with self.connected(strict=True) as stored:
            if change := await prepare(stored):
                await steering.send(stored, change)
        return await report_of(stored)

    async def _answer(self, task: str | None, every: bool, *, approved: bool) -> list[Question]:
        async with self.connected(strict=True) as stored:
            questions = approvals.choose_questions(stored.journal, task, every=every)
            for question in questions:
                self.answer(question, approved)
        return questions

    async def _stop_task(self, id: str) -> None:
        async with self.connected(strict=True) as stored:
            journal, command = stored.journal, Stop(id)
            if not stored.state().require_task(id).done:
                journal.add_command(command)
            if not stored.live:
                return
            while stored.is_running and (
                command in journal.pending_commands().values()
                or stored.state().tasks[id].status in UNENDED
            ):
                await anyio.sleep(POLL_SECONDS)
            if stored.state().tasks[id].status == "merged":
                hint = f"To leave it out: `braidwork accept {self.id} --without {shlex.quote(id)}`."
                raise UserError(f"It is too late to stop {id}: it has merged.", hint=hint)


async def preview(repo: Repository, request: RunRequest) -> Launch:
    """The part of the preflight that needs no key or program, which is all that a dry run does."""
    cluster = await find_cluster(repo, request.temporal, request.remote)
    backend = _backend_for(cluster)
    launch = await preflight.for_request(repo, request, cluster, backend.defaults)
    return await backend.inspect(launch)


async def preview_replay(run: Run, ignore: Sequence[str]) -> Launch:
    async with run.connected() as stored:
        launch = await preflight.for_replay(stored, ignore)
    return await _backend_for(launch.header.cluster).inspect(launch)


async def make_plan(launch: Launch, observer: Observer) -> Result:
    """Only plan, which is always done on this machine. If it ends `done`, it outputs the tasks."""
    return await plan_only(launch, observer)


async def refresh_all(repo: Repository) -> None:
    """Bring every run up to date, since one on Temporal may have ended since it was last opened."""
    for id in run_ids(repo):
        with suppress(BraidworkError):  # whoever opens that run next says what is wrong with it
            async with Run.load(repo, id, lambda warning: None).connected():
                pass


async def approved(launch: Launch, consent: Consent, *, only_planning: bool = False) -> Launch:
    """The rest of the preflight: keys, programs, trust in the repository, and the user's word."""
    launch = await _backend_for(launch.header.cluster).prepare(launch, consent)
    if launch.registry.planner or not only_planning:  # a planner may be the repository's command
        await consent.ensure_trusted(launch.repo, launch.header.settings)
    await consent.confirm_start(launch)
    return launch


@contextmanager
def _ungrouped() -> Iterator[None]:
    """Raise our own errors as they are, and not inside the groups that task groups add."""
    try:
        yield
    except BaseExceptionGroup as group:
        if isinstance(error := innermost(group), BraidworkError):
            raise error from None
        raise


def _many(names: Sequence[Any] | str | Path) -> Sequence[Any]:
    """One name alone is a list of one, and not a list of letters."""
    return [names] if isinstance(names, str | Path) else names
