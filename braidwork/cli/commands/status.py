"""The commands that look at runs, and change nothing."""

from collections.abc import Callable

import anyio
from rich.text import Text

from braidwork.cli.opening import current_run, refresh
from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import Exit, line, show, warn
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.format import STYLES
from braidwork.cli.views.live.entries import stored_entries
from braidwork.cli.views.live.stream import streaming
from braidwork.cli.views.live.view import viewing
from braidwork.cli.views.report import exit_code, show_report, was_interrupted
from braidwork.core.errors import BraidworkError
from braidwork.core.text import few, one_line
from braidwork.core.traces.records import Record
from braidwork.orchestrator.storage.approvals import POLL_SECONDS
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.report import Report, report_of
from braidwork.orchestrator.storage.runs import StoredRun, open_run, run_ids
from braidwork.workspaces.git import GitError
from braidwork.workspaces.repository import Repository

LISTED_RUNS = 10


async def status(
    run: RunName = None, /, *, watch: bool = False, common: Common = COMMON
) -> Exit | None:
    """Show how a run stands. With no run named, the latest, and a list of runs.

    Example: `braidwork status --watch`

    Args:
        watch: Follow it live until it ends, and exit as it does. Ctrl-C leaves it going.
    """
    repo = await common.repository()
    listing, shown = not (run or watch or common.as_json), None
    try:
        async with current_run(repo, run) as opened:
            if watch:
                return await _watch(opened, common)
            show_report(await report_of(opened), common, opened.redactor)
            shown = opened.id
    except (JournalError, GitError) as error:  # a damaged latest run must not hide the others
        if not listing:
            raise
        warn(str(error))
    if listing:
        await _list_runs(repo, fresh=shown)
    return None


async def _watch(run: StoredRun, common: Common) -> Exit:
    async with interruptible(f"No longer watching. Run {run.id} goes on.") as interrupt:
        with interrupt.scope:
            async with streaming(run, common, past=True):
                if run.live:
                    await _follow(run, common)
    if interrupt.happened:
        return Exit.INTERRUPTED
    report = await report_of(run)
    show_report(report, common, run.redactor)
    return exit_code(report, interrupted=was_interrupted(run))


async def _follow(run: StoredRun, common: Common) -> None:
    async with viewing(run, common, "Ctrl-C stops watching, and leaves the run going.") as note:
        await show_entries(run, note, lambda: run.live)


async def show_entries(
    run: StoredRun, note: Callable[[Record], None], is_going: Callable[[], bool], after: int = 0
) -> None:
    going = True
    while going:
        going = is_going()  # first, so that its last words are read after it has ended
        for entry in stored_entries(run, after):
            note(entry)
            after += 1
        await anyio.sleep(POLL_SECONDS * going)


async def _list_runs(repo: Repository, fresh: str | None) -> None:
    """The newest first; and however old, all that are still going."""
    show("", line(("Runs", "bold")))
    unlisted = 0
    for age, id in enumerate(reversed(run_ids(repo))):
        try:
            if id != fresh:
                await refresh(repo, id)
            with open_run(repo, id) as run:
                if age < LISTED_RUNS or run.live:
                    show(_row(await report_of(run)))
                else:
                    unlisted += 1
        except BraidworkError:  # one damaged journal must not hide the other runs
            show(line(f"  {id}  ", ("unreadable", "red"), f"; `braidwork status {id}` says why"))
    if unlisted:
        show(f"  and {unlisted:,} more")


def _row(report: Report) -> Text:
    fate = "discarded" if report.discarded else "accepted" if report.accepted else report.status
    done = f"{sum(task.done for task in report.tasks)}/{len(report.tasks)}"
    about = one_line(report.goal or few([task.id for task in report.tasks]), 36)
    return line(f"  {report.run}  ", (f"{fate:<9}", STYLES.get(fate, "")), f" {done:>7}  {about}")
