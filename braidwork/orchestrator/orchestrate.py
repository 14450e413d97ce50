"""`orchestrate`: the planner, the orchestrator and the coders, as one worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import Stop
from braidwork.core.text import few
from braidwork.core.worker import Result, Task, Worker, refuse_images
from braidwork.orchestrator.backend import Observer, log_warning
from braidwork.orchestrator.config.plan import parse_plan
from braidwork.orchestrator.execution.python_objects import split_arguments
from braidwork.orchestrator.preflight import RunRequest
from braidwork.orchestrator.run import Run, preview
from braidwork.orchestrator.storage.report import Report
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.slot import Slot


def orchestrate(
    worker: Worker | str,
    tasks: Sequence[Mapping[str, Any]] | None = None,
    *,
    planner: Any = None,
    repo: str | Path | None = None,
    base: str | None = None,
    name: str = "orchestrate",
    **settings: Any,
) -> Worker[Report]:
    """A worker that makes a run of its task, with `worker` as the coder. Its output is the report.

    It plans from the task's prompt unless it is given `tasks`. Inside a workspace, and with no
    `repo`, it starts from that workspace's files and brings the merged work back to them.
    """
    given, objects = split_arguments(settings | {"worker": worker, "planner": planner}, name)
    if tasks is not None:
        parse_plan({"tasks": tasks}, name)  # so that a mistake raises now
    return _Orchestrate(name, tasks, repo, RunRequest(base=base, settings=given, objects=objects))


@dataclass(frozen=True)
class _Orchestrate:
    name: str
    tasks: Sequence[Mapping[str, Any]] | None
    repo: str | Path | None
    request: RunRequest

    async def run(self, task: Task, ctx: Context) -> Result:
        refuse_images(task, self.name)
        outer = ctx.workspace if self.repo is None and isinstance(ctx.workspace, Slot) else None
        repo = outer.pool.repo if outer else await Repository.discover(Path(self.repo or "."))
        # After a pause the stored run resumes. `outer` has the work up to `applied` already.
        id, applied = ctx.step.restored() or (None, None)
        ctx.step.checkpoint(None)
        if id:
            run = Run.load(repo, id, log_warning, objects=self.request.objects)
        else:
            run = await self._start(task, repo, outer)
        try:
            ended = await run.attend(Observer(parent=ctx))
        finally:
            with anyio.CancelScope(shield=True):  # a caller that is cancelled gets the report too
                ctx.so_far = Result(report := await run.report())
        if outer:
            await outer.apply(applied or report.base, report.head)
        ctx.step.state = [report.run, report.head]
        if report.status == "done":
            return Result(report)
        return Result(report, _stop_of(ended, report, ctx), _why(report))

    async def _start(self, task: Task, repo: Repository, outer: Slot | None) -> Run:
        goal = replace(task, note="").text
        request = replace(self.request, goal=goal)
        if self.tasks is not None:
            request = replace(self.request, plan={"goal": goal, "tasks": self.tasks})
        if outer:
            base = await repo.commit(await outer.snapshot(), [outer.base], "Work in progress")
            request = replace(request, base=base)
        launch = await preview(repo, request)
        header = launch.header.model_copy(update={"nested": bool(outer)})
        return await Run.start(replace(launch, header=header))


def _stop_of(ended: Result, report: Report, ctx: Context) -> Stop:
    if any(task.status == "stopped" and task.stop == "budget" for task in report.tasks):
        limit = ctx.account.exhausted()
        return limit.stop if limit else "budget"
    return "failed" if ended.ok else ended.stop


def _why(report: Report) -> str:
    left = [f"{task.id} ({task.status})" for task in report.tasks if task.is_wanting]
    sentences = [f"The status of run {report.run} is {report.status}.", report.reason]
    if report.verdict and report.is_unmet:
        sentences.append(f"The goal is not met: {few(report.verdict.missing)}")
    if left:
        sentences.append(f"Not done: {few(left)}.")
    return " ".join(filter(None, sentences))
