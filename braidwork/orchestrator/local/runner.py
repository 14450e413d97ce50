"""Executes a run in this process: puts planner, dispatcher and workers together, and ends it."""

import time
from dataclasses import dataclass, replace

import anyio

from braidwork.core.budget import Account
from braidwork.core.context import Context
from braidwork.core.errors import is_failure
from braidwork.core.events import Event
from braidwork.core.worker import Result, Task
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.config.plan import Tasks
from braidwork.orchestrator.execution.otel import exporting
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.replay import RunReplay
from braidwork.orchestrator.execution.runtime import Runtime
from braidwork.orchestrator.local.dispatcher import Dispatcher
from braidwork.orchestrator.local.nesting import root_context
from braidwork.orchestrator.planning.rounds import Planning
from braidwork.orchestrator.scheduling.commands import Stop
from braidwork.orchestrator.scheduling.facts import RunOpened
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.storage.trace_recovery import recover_trace
from braidwork.workspaces.change_audit import changes_since, note_how_things_are

BEFORE = "before.json"


async def execute(
    run: StoredRun, objects: PythonObjects, observer: Observer, *, retry_failed: bool
) -> Result:
    """Take a locked run on from where its journal ends. A new run just has a short journal."""
    journal, settings = run.journal, run.journal.header.settings
    recorder, replay = Recorder(journal), None

    def on_event(event: Event) -> None:
        recorder(event)
        run.trace(event)
        if replay:
            replay.follow(event)
        observer.on_event(event)

    if replayed := journal.header.replayed:  # the trace also has what the user told the planner
        replay = RunReplay(run, replayed, on_event)
        observer = replace(observer, confirm=replay.confirm, interview=replay.interview)
    recover_trace(run)
    run.repo.unlock(run.names.prefixes)
    journal.update(ended=None, stopped=False, reason="")
    observer.on_start()
    registry = WorkerRegistry(settings, objects, replay, journal.header.linters)
    try:
        async with (
            exporting(settings, on_event) as listener,
            root_context(listener, observer.parent) as root,
            anyio.create_task_group() as beside,
        ):
            beside.start_soon(_poll_for_stop, journal, observer.interrupt)
            root.account = Account(settings.budget, root.account)
            for _, usage in journal.charges():
                root.account.charge(usage)
            result = await root.delegate(
                _RunWorker(run, registry, recorder, observer, retry_failed),
                journal.header.goal,
                budget=settings.budget,
                scope=observer.interrupt,
            )
            beside.cancel_scope.cancel()
    except BaseException as error:
        if not is_failure(error):  # the caller was cancelled, and the workers have saved their work
            await _end(run, Result(stop="interrupted", error="Interrupted."))
        raise
    await _end(run, result)
    return result


async def _poll_for_stop(journal: Journal, interrupt: anyio.CancelScope) -> None:
    while Stop() not in journal.pending_commands().values():
        await anyio.sleep(POLL_SECONDS)
    interrupt.cancel()


async def _end(run: StoredRun, result: Result) -> None:
    with anyio.CancelScope(shield=True):
        if changes := await changes_since(run.repo, run.folder / BEFORE):
            run.journal.update(warnings=run.journal.header.warnings + changes)
    run.journal.end(result, time.time())


@dataclass
class _RunWorker:
    stored: StoredRun
    registry: WorkerRegistry
    recorder: Recorder
    observer: Observer
    retry_failed: bool
    name: str = "run"

    async def run(self, task: Task, ctx: Context) -> Result:
        run, observer, header = self.stored, self.observer, self.stored.journal.header
        runtime = await Runtime.open(run, self.registry, self.recorder, ctx, observer.confirm_check)
        pool, settings = runtime.workspace.pool, header.settings
        if not pool.sandbox.backend:
            await note_how_things_are(run.repo, run.folder / BEFORE)
        await pool.rescue()
        await run.keep_brought_work()
        await runtime.settle_check()  # the run may have stopped at that question
        dispatcher = Dispatcher(runtime, run, check_base=header.kind != "merge")
        opened = RunOpened(
            settings.jobs,
            settings.max_repairs,
            self.registry.repairs_anything,
            self.retry_failed,
            observer.attended,
            overlap=True,
            verify=settings.verify,
        )
        result = await dispatcher.apply(ctx, opened)
        # A setup command that is only our guess must wait until the user has agreed to the plan.
        slots = 0 if header.setup_proposed and observer.attended else settings.jobs
        confirm = observer.confirm or self._show_plan
        planning = Planning(runtime, dispatcher, confirm, observer.interview, slots_to_fill=slots)
        while result.ok:
            if run.journal.pending_changes():  # they came during the planner's or verifier's turn
                result = await dispatcher.apply(ctx)
            elif run.journal.header.needs_planning(dispatcher.state):
                result = await planning.step(task, ctx)
            else:
                break
        return result

    async def _show_plan(self, tasks: Tasks) -> Tasks:
        self.observer.on_plan(tasks)
        return tasks
