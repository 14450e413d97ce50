"""The commands that act on a run from another terminal."""

import shlex
from dataclasses import asdict
from typing import Annotated

import anyio
from cyclopts import Parameter

from braidwork.cli.opening import current_run
from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import show, show_json
from braidwork.cli.views.report import show_report
from braidwork.core.errors import UserError
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.scheduling.state import UNENDED
from braidwork.orchestrator.storage.approvals import POLL_SECONDS, answer
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun, open_run
from braidwork.orchestrator.temporal.backend import stop_afar

TaskId = Annotated[str | None, Parameter(metavar="ID")]
All = Annotated[bool, Parameter(name="--all", help="Answer every question.")]


async def stop(run: RunName = None, /, *, task: TaskId = None, common: Common = COMMON) -> None:
    """Stop a run and save its work, as Ctrl-C does.

    Example: `braidwork stop`

    Args:
        task: Stop only this task, and let the run go on.
    """
    repo = await common.repository()
    with open_run(repo, run) as opened:
        if opened.is_remote and not task:
            await stop_afar(opened)
    async with current_run(repo, run, to_act=True) as opened:
        if task and task not in (ids := opened.state().tasks):
            raise UserError(f"The run has no task {task!r}.", hint=nearest(task, ids, "ids"))
        if not opened.live:
            show(f"Run {opened.id} is not running.", stderr=True)
        await (_stop_task(opened, task) if task else _stop_run(opened))
        show_report(await report_of(opened), common, opened.redactor)


async def _stop_run(run: StoredRun) -> None:
    while _is_going(run):
        if (
            not run.is_remote and None not in run.journal.stops()
        ):  # a run drops old ones as it starts
            run.journal.request_stop(None)
        await anyio.sleep(POLL_SECONDS)


async def _stop_task(run: StoredRun, id: str) -> None:
    """A run that is not going yet heeds the request when it next takes up its tasks."""
    is_done = run.state().tasks[id].done
    if not is_done:
        run.journal.request_stop(id)
    if not run.live:
        if not is_done:
            show(f"The next `braidwork resume` will not run {id}.", stderr=True)
        return
    while _is_going(run) and (id in run.journal.stops() or run.state().tasks[id].status in UNENDED):
        await anyio.sleep(POLL_SECONDS)
    if run.state().tasks[id].status == "merged":
        hint = f"To leave it out: `braidwork accept {run.id} --without {shlex.quote(id)}`."
        raise UserError(f"It is too late to stop {id}: it has merged.", hint=hint)


def _is_going(run: StoredRun) -> bool:
    return run.live and not run.journal.header.ended


async def approve(
    run: RunName = None, /, *, task: TaskId = None, every: All = False, common: Common = COMMON
) -> None:
    """Let a task run the command that it asked about.

    Example: `braidwork approve --task migrate`

    Args:
        task: Whose question, if several wait.
    """
    await _answer(run, task, every, common, approved=True)


async def deny(
    run: RunName = None, /, *, task: TaskId = None, every: All = False, common: Common = COMMON
) -> None:
    """Refuse the command that a task asked about. The task goes on without it.

    Example: `braidwork deny --all`

    Args:
        task: Whose question, if several wait.
    """
    await _answer(run, task, every, common, approved=False)


async def _answer(
    run: str | None, task: str | None, every: bool, common: Common, *, approved: bool
) -> None:
    async with current_run(await common.repository(), run, to_act=True) as opened:
        questions = answer(opened.journal, task, approved=approved, every=every)
        if common.as_json:
            answered = [asdict(question) for question in questions]
            show_json({"run": opened.id, "approved": approved, "questions": answered})
            return
        verb = "Approved" if approved else "Denied"
        show(*(f"{verb} for {question.task}: {question.command}" for question in questions))
        if not opened.live:
            show(f"Next    braidwork resume {opened.id}")
