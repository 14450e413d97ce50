"""Attempting, landing and checking in this process. Both backends get those from here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Notice
from braidwork.core.processes.open_files import raise_open_file_limit
from braidwork.orchestrator.execution import late_check
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.execution.late_check import ConfirmCheck
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.execution.verifier import Verifier
from braidwork.orchestrator.scheduling.facts import Fact, Landed
from braidwork.orchestrator.scheduling.state import TaskState
from braidwork.orchestrator.storage.approvals import JournalApprover
from braidwork.orchestrator.storage.journal import Check, Journal
from braidwork.orchestrator.storage.recorder import Recorder
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.patterns.reporting import announce_partial_run, announcer
from braidwork.workspaces.merging.checks import Verdict
from braidwork.workspaces.merging.landing import Candidate, Landing, revert_id
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.sandbox.policy import Sandbox


@dataclass(frozen=True)
class Runtime:
    """Each action reports its outcome as facts, and can safely be repeated after a crash."""

    journal: Journal
    recorder: Recorder
    registry: WorkerRegistry
    workspace: RunWorkspace
    attempts: Attempts
    ctx: Context
    confirm_check: ConfirmCheck | None
    _settling: anyio.Lock = field(default_factory=anyio.Lock)

    @classmethod
    async def open(
        cls,
        run: StoredRun,
        registry: WorkerRegistry,
        recorder: Recorder,
        ctx: Context,
        confirm_check: ConfirmCheck | None,
    ) -> "Runtime":
        """Open the run's worktrees and queue, and route the approvals under `ctx` to it."""
        journal, header, announce = run.journal, run.journal.header, announcer(ctx)
        settings = header.settings
        raise_open_file_limit(settings.jobs)

        def on_verdict(verdict: Verdict) -> None:
            # Only with a red base can the branch move to a commit whose setup fails.
            if settings.allow_red_base or not verdict.setup_failed:
                journal.note_check(Check.of(verdict, registry.settings.setup))
            announce(verdict)

        workspace = await RunWorkspace.open(
            run.repo,
            run.id,
            header.base,
            check=settings.check,
            setup=settings.setup,
            quick_check=settings.quick_check,
            test_report=settings.test_report,
            check_timeout=settings.check_timeout,
            allow_red_base=settings.allow_red_base,
            protect=settings.protect,
            fix=settings.fix,
            generated=settings.generated,
            sandbox=await Sandbox.choose(run.repo, settings.policy),
            on_verdict=on_verdict,
            on_partial_run=partial(announce_partial_run, ctx),
        )
        verifier = Verifier(workspace, registry, journal, recorder)
        attempts = Attempts(workspace, registry, journal, recorder, verifier, header.goal)
        ctx.tree.approver = ctx.tree.approver or JournalApprover(journal, attempts.paused)
        ctx.tree.may_wait = partial(attempts.may_wait, deadline=ctx.deadline)
        runtime = cls(journal, recorder, registry, workspace, attempts, ctx, confirm_check)
        runtime._use_late_check()
        return runtime

    async def settle_check(self) -> None:
        """If the run started with no commits and now has a project, give it a check."""
        repo, queue = self.workspace.repo, self.workspace.queue
        late = await late_check.settle(repo, self.journal, queue.head, self.confirm_check)
        if not (late and late.check):
            return
        self._use_late_check()
        setup = f", after the setup `{late.setup}`" if late.setup else ""
        self.ctx.emit(Notice(self.ctx.span, f"The check is now `{late.check}`{setup}."))
        await queue.check_head()
        checker = self.workspace.checker
        await checker.ensure_setup_works(await checker.run(late.check, queue.head), queue.head)

    def _use_late_check(self) -> None:
        header, pool = self.journal.header, self.workspace.pool
        if late := header.late_check:
            self.registry.settings = settings = header.settings
            self.workspace.queue.gate.check = settings.check or ""
            pool.provision = replace(pool.provision, setup=settings.setup, since=late.since)

    async def land(self, tasks: Sequence[TaskState], tell: Callable[[Fact], None]) -> None:
        if not (self.journal.header.awaits_check or self._settling.locked()):
            await self._land(tasks, tell)
            return
        # Neither a later batch nor a task that needs these may start before the new check does.
        landed: list[Fact] = []
        async with self._settling:
            try:
                await self._land(tasks, landed.append)
                await self.settle_check()
            finally:
                for fact in landed:
                    tell(fact)

    async def _land(self, tasks: Sequence[TaskState], tell: Callable[[Fact], None]) -> None:
        queue, ids = self.workspace.queue, {}
        batch = [self._candidate(task) for task in tasks if not task.commit]
        for task in tasks:
            if task.is_withdrawn and not task.commit:
                queue.withdraw(task.spec.id)
        # The newest first, since later work may be built on earlier work.
        for task in sorted((one for one in tasks if one.commit), key=lambda one: -one.ended_at):
            batch.append(revert := await self._revert(task))
            ids[revert.id] = task.spec.id

        def report(landing: Landing) -> None:
            tell(Landed(replace(landing, id=ids.get(landing.id, landing.id))))

        await queue.land(batch, report)

    async def _revert(self, task: TaskState) -> Candidate:
        repo, id = self.workspace.repo, revert_id(task.spec.id)
        assert task.commit
        message = self.workspace.names.message(id, f"Drop {task.spec.id}", "")
        commit = await repo.commit(f"{task.commit}^^{{tree}}", [task.commit], message)
        return Candidate(id, commit, message, base=task.commit, exempt=True)

    async def check_base(self) -> None:
        """Raises UserError if the check is red before any task can be to blame."""
        await self.workspace.queue.check_head()

    def _candidate(self, task: TaskState) -> Candidate:
        spec, work = task.spec, task.work
        assert work
        # A task with nothing to merge comes here only to have its own check run.
        commit = work.base if spec.read_only else work.commit or work.base
        # What a command printed stays out of history: it could be anything, secrets included.
        body = f"Made by running:\n\n{spec.command[:2000]}" if spec.command else work.summary
        body = work.summary if task.by_hand else body
        subject = spec.title or (spec.id if spec.command else spec.text)
        message = self.workspace.names.message(spec.id, subject, body)
        details = spec.check, task.brought, task.lock_files, task.own_base
        return Candidate(spec.id, commit, message, *details, exempt=task.is_sync)
