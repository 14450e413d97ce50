"""The commands that decide what becomes of a run: accept and discard."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import (
    Exit,
    agree,
    forget_typing,
    is_attended,
    show,
    show_json,
    warn,
)
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.progress import check_line
from braidwork.core.errors import UserError
from braidwork.core.text import few, plural
from braidwork.orchestrator.accept import Accepted
from braidwork.orchestrator.review.findings import RESOLVERS
from braidwork.orchestrator.review.format import acceptance
from braidwork.orchestrator.storage.report import Report
from braidwork.orchestrator.storage.runs import StoredRun


async def accept(
    run: RunName = None,
    /,
    *,
    without: Annotated[tuple[str, ...], Parameter(metavar="TASK")] = (),
    squash: bool = False,
    message: Annotated[str | None, Parameter(alias="-m", metavar="TEXT")] = None,
    yes: bool = False,
    common: Common = COMMON,
) -> Exit:
    """Bring a run's branch into the branch that it started from.

    Example: `braidwork accept --without docs`

    Args:
        without: Leave out this task, and those that need it. May be repeated.
        squash: Bring it in as one commit.
        message: The message of that commit. It implies --squash.
        yes: Do not ask about conflicts that a rule resolves.
    """
    opened, done = await common.open_run(run), None
    async with interruptible("Stopping.") as interrupt:
        with interrupt.scope:
            done = await opened.accept_reviewed(
                None,
                without,
                squash,
                partial(_confirm, opened.stored, ask=is_attended() and not yes),
                lambda verdict: show(check_line(verdict), stderr=True),
                message,
            )
    report = await opened.report()
    if not done:
        show(acceptance(report) if report.accepted else "Nothing was accepted.", stderr=True)
        return Exit.INTERRUPTED
    for warning in done.warnings:
        warn(warning)
    if common.as_json:
        show_json({"run": opened.id, **asdict(done)})
    else:
        _show_outcome(done, report)
    return Exit.DONE


def resolutions(done: Accepted) -> list[str]:
    """A sentence for each file whose conflict `accept` resolved."""
    sentences = []
    for one in done.conflicts:
        doubts = f" That is only plausible: {'; '.join(one.doubts)}." if one.doubts else ""
        how = RESOLVERS[one.resolved_by]
        sentences.append(f"A conflict in {one.path} was resolved {how}.{doubts}")
    return sentences


async def _confirm(run: StoredRun, proposal: Accepted, *, ask: bool) -> None:
    for sentence in resolutions(proposal):
        warn(sentence)
    if ask:
        paths = [conflict.path for conflict in proposal.conflicts]
        show(run.redactor(await run.repo.diff(proposal.old, proposal.new, paths)), stderr=True)
        forget_typing()
        if not await agree("Accept it like this?"):
            hint = f"To see the result: `git switch --detach {proposal.new[:12]}`."
            raise UserError("Nothing was changed.", hint=hint)


def _show_outcome(done: Accepted, report: Report) -> None:
    target = done.target or "HEAD"
    if done.old == done.new:
        show(f"{target} already has the work of run {report.run}.")
    else:
        tasks = plural(len(done.tasks), "task")
        show(f"{target} got {tasks} of run {report.run}, and is now at {done.new[:8]}.")
        if done.committed:
            show(f"Your changes that it started from are committed too: {few(done.committed)}.")
        if done.removed:
            show(f"Dropped, and so taken out again: {', '.join(done.removed)}.")
        if done.conflicts:
            show(f"Conflicts were resolved in {few([one.path for one in done.conflicts])}.")
        if missing := sum(task.is_wanting for task in report.tasks):
            show(f"Not done, and so not brought in: {plural(missing, 'task')}.")
        if report.check != "passed" and not done.checked_again:
            show("It is unchecked." if report.check == "unchecked" else "The check fails on it.")
    if done.left_out:
        on_branch = any(
            task.commit and task.done for task in report.tasks if task.id in done.left_out
        )
        advice = (
            " To bring one in after all, send it back with `braidwork tell`." if on_branch else ""
        )
        show(f"Left out: {', '.join(done.left_out)}.{advice}")


async def discard(run: RunName = None, /, *, common: Common = COMMON) -> None:
    """Drop a run's branch. Its work stays under refs until `clean` is told to remove it.

    Example: `braidwork discard`
    """
    opened = await common.open_run(run)
    head = await opened.discard()
    restore = f"git branch {opened.stored.names.branch} {head}"
    if common.as_json:
        show_json({"run": opened.id, "head": head, "restore": restore})
    else:
        show(f"Discarded run {opened.id}. To get it back:", f"  {restore}")
