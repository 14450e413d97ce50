"""The commands that decide what becomes of a run."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.opening import current_run
from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.progress import check_line
from braidwork.cli.terminal import show, show_json
from braidwork.core.text import plural
from braidwork.orchestrator import accept as accepting
from braidwork.orchestrator.records.report import report_of


async def accept(
    run: RunName = None,
    /,
    *,
    without: Annotated[tuple[str, ...], Parameter(metavar="TASK")] = (),
    squash: bool = False,
    common: Common = COMMON,
) -> None:
    """Bring a run's branch into the branch that it started from.

    Example: `braidwork accept --without docs`

    Args:
        without: Leave out this task, and those that need it. May be repeated.
        squash: Bring it in as one commit.
    """
    async with current_run(await common.repository(), run, to_act=True) as opened:
        done = await accepting.accept(
            opened,
            without=without,
            squash=squash,
            on_verdict=lambda verdict: show(check_line(verdict), stderr=True),
        )
        report = await report_of(opened)
    target = done.target or "HEAD"
    if common.as_json:
        show_json({"run": opened.id, **asdict(done)})
    elif done.old == done.new:
        show(f"{target} already has the work of run {opened.id}.")
    else:
        tasks = plural(len(done.tasks), "task")
        show(f"{target} now has {tasks} of run {opened.id}, at {done.new[:8]}.")
        if missing := sum(not task.done for task in report.tasks):
            show(f"Not done, and so not brought in: {plural(missing, 'task')}.")
        if report.check != "passed" and not done.checked_again:
            show("It is unchecked." if report.check == "unchecked" else "The check fails on it.")
    if done.left_out and not common.as_json:
        show(f"Left out: {', '.join(done.left_out)}. You can cherry-pick from {report.branch}.")


async def discard(run: RunName = None, /, *, common: Common = COMMON) -> None:
    """Drop a run's branch. Its work stays under refs until `clean` is told to remove it.

    Example: `braidwork discard`
    """
    async with current_run(await common.repository(), run, to_act=True) as opened:
        head = await accepting.discard(opened)
    restore = f"git branch {opened.names.branch} {head}"
    if common.as_json:
        show_json({"run": opened.id, "head": head, "restore": restore})
    else:
        show(f"Discarded run {opened.id}. To get it back:", f"  {restore}")
