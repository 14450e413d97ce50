"""A run from start to end: opens its workspace, puts the three tiers together, and closes it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from braidwork.core.budget import Account
from braidwork.core.context import Context, RunScope
from braidwork.core.events import Event
from braidwork.core.model import Model
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.execution.conflict_watch import ConflictWatch
from braidwork.orchestrator.execution.otel import exporting
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.replay import RunReplay
from braidwork.orchestrator.execution.runtime import LocalHost
from braidwork.orchestrator.local.dispatcher import Dispatcher
from braidwork.orchestrator.planning.rounds import Planning
from braidwork.orchestrator.scheduling.facts import RunOpened
from braidwork.orchestrator.storage.approvals import POLL_SECONDS, JournalApprover
from braidwork.orchestrator.storage.journal import Check
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.storage.trace_recovery import recover_trace
from braidwork.patterns.reporting import announcer
from braidwork.workspaces.change_audit import changes_since, note_how_things_are
from braidwork.workspaces.merging.checks import Verdict
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.sandbox.policy import Sandbox

BEFORE = "before.json"


async def _as_it_is(tasks: tuple[PlanTask, ...]) -> tuple[PlanTask, ...]:
    return tasks


@dataclass(frozen=True)
class Observer:
    """Whoever started the run."""

    on_event: Callable[[Event], None] = lambda event: None
    confirm: Callable[[tuple[PlanTask, ...]], Awaitable[tuple[PlanTask, ...] | None]] = _as_it_is
    """Gets the planner's first plan, and gives the one to run, if any."""
    interrupt: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancel it to stop the run and save its work."""
    attended: bool = False
    """Whether someone will answer questions. If not, a run that can only wait ends."""
    interview: Callable[[str], Awaitable[str | None]] | None = None
    """Answers the planner's questions."""


async def execute(
    run: StoredRun,
    observer: Observer,
    *,
    retry_failed: bool = False,
    model_override: Model | None = None,
) -> bool:
    """Take a run on from where its journal ends, and say whether it was interrupted.

    There is no other way to start one: a new run is one with a short journal.
    """
    journal, settings = run.journal, run.journal.header.settings
    recorder = Recorder(journal)

    def on_event(event: Event) -> None:
        recorder(event)
        run.trace(event)
        observer.on_event(event)

    if replayed := journal.header.replayed:
        model_override = RunReplay(run, replayed, on_event)
        observer = _replaying(observer, model_override)
    recover_trace(run)
    run.repo.unlock(run.names.prefixes)
    journal.update(ended=None, stopped=False, reason="")
    conductor = _RunWorker(
        run, WorkerRegistry(settings, model_override), recorder, observer, retry_failed
    )
    async with (
        exporting(settings, on_event) as listener,
        RunScope(on_event=listener) as tree,
        anyio.create_task_group() as beside,
    ):
        beside.start_soon(conductor.poll_commands)
        root = tree.root()
        root.account = Account(settings.budget)
        for _, usage in journal.charges():
            root.account.charge(usage)
        task = Task(journal.header.goal)
        result = await root.delegate(
            conductor, task, budget=settings.budget, scope=observer.interrupt
        )
        beside.cancel_scope.cancel()

    if changes := await changes_since(run.repo, run.folder / BEFORE):
        journal.update(warnings=journal.header.warnings + changes)
    journal.end(result, time.time())
    return result.stop == "interrupted"


def _replaying(observer: Observer, rerun: RunReplay) -> Observer:
    """The record answers for the user too, where the planner turned to them."""

    def on_event(event: Event) -> None:
        rerun.follow(event)
        observer.on_event(event)

    return replace(observer, on_event=on_event, confirm=rerun.confirm, interview=rerun.interview)


@dataclass
class _RunWorker:
    run_: StoredRun
    registry: WorkerRegistry
    recorder: Recorder
    observer: Observer
    retry_failed: bool
    name: str = "run"

    async def poll_commands(self) -> None:
        """Stop the run when `braidwork stop` asks for that from another process."""
        while None not in self.run_.journal.stops():
            await anyio.sleep(POLL_SECONDS)
        self.observer.interrupt.cancel()

    async def run(self, task: Task, ctx: Context) -> Result:
        run, settings, header = self.run_, self.registry.settings, self.run_.journal.header
        workspace = await open_workspace(run, header.base, ctx)
        if not workspace.pool.sandbox.backend:
            await note_how_things_are(run.repo, run.folder / BEFORE)
        await workspace.pool.rescue()
        await _keep_what_was_brought(run)
        conflict_watch = ConflictWatch(run.repo, checked=bool(settings.check))
        attempts = Attempts(
            workspace, self.registry, run.journal, self.recorder, conflict_watch, header.goal
        )
        ctx.tree.approver = JournalApprover(run.journal, attempts.paused)
        ctx.tree.may_wait = partial(attempts.may_wait, deadline=ctx.deadline)
        orchestrator = Dispatcher(
            LocalHost(workspace, attempts),
            run.journal,
            run.state(),
            check_base=header.kind != "merge",
        )
        opened = RunOpened(
            settings.jobs,
            settings.max_repairs,
            self.registry.repairs_anything,
            self.retry_failed,
            self.observer.attended,
            overlap=True,
        )
        result = await orchestrator.apply(ctx, opened)
        if result.ok and header.kind == "goal" and header.answer is None:
            planning = Planning(
                self.registry,
                orchestrator,
                workspace,
                run.journal,
                self.recorder,
                self.observer.confirm,
                self.observer.interview,
                slots_to_fill=0
                if header.setup_proposed and self.observer.attended
                else settings.jobs,
            )
            return await planning.run(task, ctx)
        return result


async def _keep_what_was_brought(run: StoredRun) -> None:
    """Work from elsewhere gets a ref like any other: its branch may move, or it may have none."""
    kept = await run.repo.refs(run.names.task_refs)
    brought = {
        run.names.ref(id): task.work.commit
        for id, task in run.state().tasks.items()
        if task.brought and task.work and task.work.commit and run.names.ref(id) not in kept
    }
    await run.repo.create_refs(brought)


async def open_workspace(run: StoredRun, base: str, ctx: Context) -> RunWorkspace:
    settings, announce = run.journal.header.settings, announcer(ctx)

    def on_verdict(verdict: Verdict) -> None:
        run.journal.note_check(Check.of(verdict, settings.setup))
        announce(verdict)

    return await RunWorkspace.open(
        run.repo,
        run.id,
        base,
        check=settings.check,
        setup=settings.setup,
        check_timeout=settings.check_timeout,
        allow_red_base=settings.allow_red_base,
        sandbox=await Sandbox.choose(run.repo, settings.policy),
        on_verdict=on_verdict,
    )
