"""Tasks side by side, each in its own git worktree, merged back through the queue."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import anyio

from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError
from braidwork.core.events import Notice, TaskChanged
from braidwork.core.files import locked
from braidwork.core.worker import Result, Task, Worker, require_worker
from braidwork.patterns.graph import Outputs
from braidwork.patterns.reporting import announcer, summary_of
from braidwork.workspaces.merging.landing import Candidate, Landing
from braidwork.workspaces.refs import clash_among, new_run_id, ref_name
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.sandbox.policy import Mode, Policy, Sandbox
from braidwork.workspaces.slots.slot import USED_STASH, Slot

Tasks = Mapping[str, str | Task | tuple[Worker, str | Task]]


@dataclass
class Merged:
    """The output of `worktree`: what landed, and what did not."""

    branch: str
    base: str
    head: str
    landings: dict[str, Landing]
    refs: dict[str, str]
    """The ref of each task's work, landed or not. A task that wrote nothing has none."""
    summaries: dict[str, str]
    """Each worker's output as text, clipped."""
    outputs: dict[str, Any]
    """Each worker's output, whole and with its type."""


def lock_file(repo: Repository, id: str) -> Path:
    """Return the file that is locked while a `worktree` worker runs, so that `clean` skips it."""
    return repo.common_dir / "braidwork" / "worktree-locks" / id


def worktree(
    worker: Worker,
    tasks: Tasks | None = None,
    *,
    repo: str | Path | None = None,
    check: str | None = None,
    setup: str | None = None,
    base: str = "HEAD",
    jobs: int = 4,
    sandbox: Mode | None = None,
    sandbox_writable: Sequence[str | Path] | None = None,
    sandbox_network: bool | None = None,
    name: str = "worktree",
) -> Worker[Merged]:
    """Make a worker that does each task in its own worktree, and merges them onto a new branch.

    `tasks` maps ids to prompts, or to `(another_worker, prompt)`. Without it, they come from the
    task's `input`; and without that, the prompt is the one task. Inside another workspace, and
    with no `repo`, it starts from that workspace's files and brings the result back to them.
    The sandbox defaults to that workspace's, or else to BRAIDWORK_SANDBOX, or else to "auto".
    """
    require_worker(worker)
    require_positive({"jobs": jobs})
    if tasks is not None:
        _assignments(worker, tasks)
    asked = {"mode": sandbox, "writable": sandbox_writable, "network": sandbox_network}
    policy: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    Policy(**policy)  # validate now, not when the worker runs
    return _Worktree(name, worker, tasks, repo, check, setup, base, jobs, policy)


@dataclass(frozen=True)
class _Worktree:
    name: str
    worker: Worker
    tasks: Tasks | None
    repo: str | Path | None
    check: str | None
    setup: str | None
    base: str
    jobs: int
    policy: Mapping[str, Any]
    """The fields of the sandbox's policy that were given."""

    async def run(self, task: Task, ctx: Context) -> Result:
        lists_tasks = isinstance(task.input, Mapping) and not isinstance(task.input, Outputs)
        given = task.input if lists_tasks else {"task": task}
        work = _assignments(self.worker, given if self.tasks is None else self.tasks)
        outer = ctx.workspace if self.repo is None and isinstance(ctx.workspace, Slot) else None
        if outer:
            repo = outer.pool.repo
            base = await repo.commit(await outer.snapshot(), [outer.base], "Work in progress")
        else:
            repo = await Repository.discover(Path(self.repo or "."))
            base = await repo.require_commit(self.base)
        # After a pause it goes on with the same branch, whose head `outer` has already.
        run_id, base, applied = ctx.step.restored() or (new_run_id(), base, base)
        sandbox = await self._sandbox(repo, ctx)
        async with locked(lock_file(repo, run_id)):
            workspace = await RunWorkspace.open(
                repo,
                run_id,
                base,
                check=self.check,
                setup=self.setup,
                sandbox=sandbox,
                on_verdict=announcer(ctx),
            )
            unfinished = {id: Landing(id, "stopped", reason="It did not finish.") for id in work}
            merged = Merged(workspace.names.branch, base, applied, unfinished, {}, {}, {})
            ctx.so_far = Result(merged)
            results = await self._run_tasks(workspace, work, merged, ctx)
            if outer:
                await outer.apply(applied, merged.head)
            ctx.step.state = [run_id, base, merged.head]

        if blocked := next((one for one in results if one.stop == "blocked"), None):
            return Result(merged, "blocked", blocked.error)
        landings = merged.landings.values()
        if unmerged := [one for one in landings if one.status not in ("merged", "empty")]:
            return Result(merged, "failed", " ".join(f"{one.id}: {one.reason}" for one in unmerged))
        return Result(merged)

    async def _sandbox(self, repo: Repository, ctx: Context) -> Sandbox:
        if isinstance(ctx.workspace, Slot):
            defaults = asdict(ctx.workspace.pool.sandbox.policy)
        else:
            defaults = {"mode": os.environ.get("BRAIDWORK_SANDBOX") or "auto"}
        sandbox = await Sandbox.choose(repo, Policy(**{**defaults, **self.policy}))
        if sandbox.why_not:
            ctx.emit(Notice(ctx.span, f"Commands run with no sandbox. {sandbox.why_not}."))
        return sandbox

    async def _run_tasks(
        self,
        workspace: RunWorkspace,
        work: Mapping[str, tuple[Worker, Task]],
        merged: Merged,
        ctx: Context,
    ) -> list[Result]:
        """Run and land the tasks. `merged` is updated at each step, in case of cancellation."""
        results: list[Result] = []
        ready: list[Candidate] = []
        slots, queue_lock = anyio.Semaphore(self.jobs), anyio.Lock()

        def record(landing: Landing) -> None:
            merged.landings[landing.id], merged.head = landing, workspace.queue.head
            ctx.emit(TaskChanged(ctx.span, landing.id, landing.status, landing.reason))

        async def run_one(id: str, worker: Worker, task: Task) -> None:
            with ctx.tree.steps.enter("task", id) as step:
                step.state = kept = step.restored() or {}
                await work_and_land(id, worker, task, kept)
                if merged.landings[id].status == "merged":
                    kept["commit"] = merged.landings[id].commit

        async def work_and_land(id: str, worker: Worker, task: Task, kept: dict[str, Any]) -> None:
            """`kept` is what a pause keeps: the task's base, its work, and its landed commit."""
            slot = None
            try:
                async with (
                    slots,
                    workspace.slot_for(
                        id, kept.setdefault("base", workspace.queue.head), kept.get("work")
                    ) as slot,
                ):
                    result = await ctx.delegate(worker, task, workspace=slot, task_id=id)
            except BraidworkError as error:
                result = Result(stop=error.stop, error=str(error))
            finally:
                if commit := slot.work if slot else None:
                    kept["work"] = commit
                    merged.refs[id] = workspace.names.ref(id)
            if slot and slot.used_stash:
                ctx.emit(Notice(ctx.span, f"Task {id}: {USED_STASH}"))
            results.append(result)
            merged.outputs[id], merged.summaries[id] = result.output, summary_of(result)
            if "commit" in kept:
                record(Landing(id, "merged", kept["commit"]))
                return
            if not (result.ok and commit):
                record(Landing(id, "empty" if result.ok else "failed", reason=result.error or ""))
                return
            message = workspace.names.message(id, task.prompt, merged.summaries[id])
            ready.append(Candidate(id, commit, message))
            async with queue_lock:  # the lock's holder lands every task that is ready
                batch, ready[:] = ready[:], []
                await workspace.queue.land(batch, record)

        async with anyio.create_task_group() as group:
            for id, (worker, task) in work.items():
                group.start_soon(run_one, id, worker, task)
        return results


def _assignments(default: Worker, tasks: Tasks) -> dict[str, tuple[Worker, Task]]:
    if not isinstance(tasks, Mapping):
        raise TypeError("`tasks` maps ids to prompts, as in {'docs': 'Update the manual.'}.")
    if clash := clash_among(map(ref_name, tasks)):
        raise ValueError(f"The tasks' ids clash: {clash}.")
    work = {}
    for id, given in tasks.items():
        worker, task = given if isinstance(given, tuple) else (default, given)
        require_worker(worker)
        work[id] = worker, task if isinstance(task, Task) else Task(task)
    return work
