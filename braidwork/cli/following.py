"""The commands that look at runs, and change nothing."""

from rich.text import Text

from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal import line, show
from braidwork.cli.views import show_report
from braidwork.cli.wording import STYLES
from braidwork.core.text import few, one_line
from braidwork.orchestrator.report import Report, report_of
from braidwork.orchestrator.runs import open_run, run_ids

EARLIER_RUNS = 10


async def status(run: RunName = None, /, *, common: Common = COMMON) -> None:
    """Show how a run stands. With no run named, the latest, and a list of the others.

    Example: `braidwork status --json`
    """
    repo = await common.repository()
    with open_run(repo, run) as opened:
        show_report(await report_of(opened), common)
    if run or common.as_json:
        return
    others = [id for id in reversed(run_ids(repo)) if id != opened.id]
    if others:
        show("", line(("Other runs", "bold")))
    for id in others[:EARLIER_RUNS]:
        with open_run(repo, id) as other:
            show(_row(await report_of(other)))
    if len(others) > EARLIER_RUNS:
        show(f"  and {len(others) - EARLIER_RUNS:,} more")


def _row(report: Report) -> Text:
    fate = "discarded" if report.discarded else "accepted" if report.accepted else report.status
    done = f"{sum(task.done for task in report.tasks)}/{len(report.tasks)}"
    about = one_line(report.goal or few([task.id for task in report.tasks]), 40)
    return line(f"  {report.run}  ", (f"{fate:<9}", STYLES.get(fate, "")), f" {done:>7}  {about}")
