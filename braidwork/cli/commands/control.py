"""The commands that act on a run from any terminal: stop, approve and deny."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import show, show_json
from braidwork.cli.views.report import show_report
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.journal import Question

TaskId = Annotated[str | None, Parameter(metavar="ID")]
All = Annotated[bool, Parameter(name="--all", help="Answer every question.")]


async def stop(run: RunName = None, /, *, task: TaskId = None, common: Common = COMMON) -> None:
    """Stop a run and save its work, as Ctrl-C does.

    Example: `braidwork stop`

    Args:
        task: Stop only this task, and let the run go on.
    """
    opened = await common.open_run(run)
    was_live = opened.stored.live
    report = await opened.stop(task)
    if not was_live:
        show(f"Run {opened.id} is not running.", stderr=True)
        if any(one.id == task and not one.done for one in report.tasks):
            show(f"The next `braidwork resume` will not run {task}.", stderr=True)
    show_report(report, common, opened.stored.redactor)


async def approve(
    run: RunName = None, /, *, task: TaskId = None, every: All = False, common: Common = COMMON
) -> None:
    """Let a task run the command that it asked about.

    Example: `braidwork approve --task migrate`

    Args:
        task: Whose question, if several wait.
    """
    opened = await common.open_run(run)
    _show_answers(opened, await opened.approve(task, all=every), common, approved=True)


async def deny(
    run: RunName = None, /, *, task: TaskId = None, every: All = False, common: Common = COMMON
) -> None:
    """Refuse the command that a task asked about. The task goes on without it.

    Example: `braidwork deny --all`

    Args:
        task: Whose question, if several wait.
    """
    opened = await common.open_run(run)
    _show_answers(opened, await opened.deny(task, all=every), common, approved=False)


def _show_answers(run: Run, questions: list[Question], common: Common, *, approved: bool) -> None:
    if common.as_json:
        answered = [asdict(question) for question in questions]
        show_json({"run": run.id, "approved": approved, "questions": answered})
        return
    verb = "Approved" if approved else "Denied"
    show(*(f"{verb} for {question.task}: {question.command}" for question in questions))
    if not run.stored.live:
        show(f"Next    braidwork resume {run.id}")
