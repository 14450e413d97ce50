"""The `status` command."""

from rich.text import Text

from braidwork.cli import attach
from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import Exit, line, show, warn
from braidwork.cli.views.report import show_report
from braidwork.core.errors import BraidworkError
from braidwork.core.text import few, one_line
from braidwork.orchestrator.review.findings import is_running
from braidwork.orchestrator.review.format import STYLES
from braidwork.orchestrator.run import Run, refresh_all
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.report import Report, report_of
from braidwork.orchestrator.storage.runs import open_run, run_ids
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
    listing = not (run or watch or common.as_json)
    try:
        opened = Run.load(repo, run, warn)
        if watch:
            return await attach.watch(opened, common)
        show_report(await opened.report(), common, opened.stored.redactor)
    except (JournalError, GitError) as error:  # a damaged latest run must not hide the others
        if not listing:
            raise
        warn(str(error))
    if listing:
        await _list_runs(repo)
    return None


async def _list_runs(repo: Repository) -> None:
    """List the newest runs, and any older one that is still going."""
    show("", line(("Runs", "bold")))
    await refresh_all(repo)
    unlisted = 0
    for age, id in enumerate(reversed(run_ids(repo))):
        try:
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
    is_accepted = report.accepted and not is_running(report)
    fate = "discarded" if report.discarded else "accepted" if is_accepted else report.status
    done = f"{sum(task.done for task in report.tasks)}/{len(report.tasks)}"
    about = one_line(report.goal or few([task.id for task in report.tasks]), 36)
    return line(f"  {report.run}  ", (f"{fate:<9}", STYLES.get(fate, "")), f" {done:>7}  {about}")
