"""The commands that change a run, live or ended: add, tell, drop, open, submit and sync."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.options import COMMON, Cmd, Common, RunName
from braidwork.cli.terminal.console import show, show_json
from braidwork.cli.views.report import next_step, show_report
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.report import Report

Id = Parameter(metavar="ID", allow_leading_hyphen=True)
Text = Parameter(metavar="TEXT", allow_leading_hyphen=True)


async def add(
    run: RunName = None,
    /,
    *,
    task: Annotated[str | None, Id] = None,
    prompt: Annotated[str | None, Text] = None,
    command: Cmd = None,
    source: Annotated[str | None, Parameter(name="--from", metavar="BRANCH_OR_WORKTREE")] = None,
    needs: Annotated[tuple[str, ...], Id] = (),
    plan: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    common: Common = COMMON,
) -> None:
    """Add a task, or a branch, to a run.

    Example: `braidwork add --task docs --prompt "Document the retries" --needs client`

    Args:
        task: Its id.
        prompt: What a coder is to do.
        command: A shell command, in place of a prompt.
        source: Work that is done already, and only has to land.
        needs: A task that must be done first. May be repeated.
        plan: Add all the tasks of this plan.
    """
    opened, path = await common.open_run(run), plan and common.locate(plan)
    report = await opened.add(
        task, prompt=prompt, command=command, source=source, needs=needs, plan=path
    )
    _show(opened, report, common)


async def tell(
    run: RunName = None,
    /,
    *,
    task: Annotated[str, Id],
    message: Annotated[str, Text, Parameter(alias="-m")],
    common: Common = COMMON,
) -> None:
    """Give a task a message, which it gets at its next turn. One that has ended is sent back.

    Example: `braidwork tell --task client --message "Do not retry a 404."`

    Args:
        task: Its id.
        message: What it should know, or do differently.
    """
    opened = await common.open_run(run)
    _show(opened, await opened.tell(task, message), common)


async def drop(
    run: RunName = None, /, *, task: Annotated[str, Id], common: Common = COMMON
) -> None:
    """Keep a task from landing, or take it off the run's branch. Its work stays at its ref.

    Example: `braidwork drop --task docs`

    Args:
        task: Its id. The tasks that need it are skipped.
    """
    opened = await common.open_run(run)
    _show(opened, await opened.drop(task), common)


async def open(
    run: RunName = None, /, *, task: Annotated[str | None, Id] = None, common: Common = COMMON
) -> None:
    """Print the path of a worktree in which to try a task's work, or to finish it by hand.

    Example: `cd "$(braidwork open --task client)"`

    Args:
        task: Its work is merged with the newest head, conflict markers included. Default: the head.
    """
    opened = await common.open_run(run)
    path = await opened.open_worktree(task)
    if common.as_json:
        show_json({"run": opened.id, "task": task, "path": str(path)})
        return
    show(str(path))
    if task:
        step = f"submit {opened.id} --task {shlex.quote(task)}"
        show(next_step(step, "put it through the queue", common), stderr=True)


async def submit(
    run: RunName = None, /, *, task: Annotated[str, Id], common: Common = COMMON
) -> None:
    """Put the worktree that `open` made through the merge queue, as the task's work.

    Example: `braidwork submit --task client`

    Args:
        task: Its id. When it lands, the tasks that need it start.
    """
    opened = await common.open_run(run)
    _show(opened, await opened.submit(task), common)


async def sync(
    run: RunName = None,
    /,
    *,
    source: Annotated[str | None, Parameter(name="--from", metavar="REF")] = None,
    common: Common = COMMON,
) -> None:
    """Bring the target's new commits into the run's branch, through the merge queue.

    Example: `braidwork sync --from origin/main`

    Args:
        source: Where to take them from, in place of the target. It is not fetched.
    """
    opened = await common.open_run(run)
    _show(opened, await opened.sync(source), common)


def _show(run: Run, report: Report, common: Common) -> None:
    if run.stored.journal.pending_changes():
        show("That is stored, and the run will apply it when it next can.", stderr=True)
    show_report(report, common, run.stored.redactor)
