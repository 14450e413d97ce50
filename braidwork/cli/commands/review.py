"""The command that shows what a run did."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import show, show_json
from braidwork.cli.views.review.text import review_lines, task_lines
from braidwork.core.errors import UserError
from braidwork.orchestrator.review.markdown import description
from braidwork.orchestrator.review.review import Review, review_of
from braidwork.orchestrator.storage.runs import StoredRun


async def review(
    run: RunName = None,
    /,
    *,
    task: Annotated[str | None, Parameter(metavar="ID", allow_leading_hyphen=True)] = None,
    markdown: bool = False,
    html: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    serve: bool = False,
    common: Common = COMMON,
) -> None:
    """Show what a run did, starting with what needs your attention.

    Example: `braidwork review --serve`

    Args:
        task: Show this task's diff and log.
        markdown: Print a description for a pull request.
        html: Write the review as one page that needs no network.
        serve: Serve that page on this machine, with buttons to accept and to send a task back.
    """
    if sum([task is not None, markdown, bool(html), serve]) > 1 or (markdown and common.as_json):
        hint = "Give one of --task, --markdown, --html and --serve; and --markdown has no JSON."
        raise UserError("A review is shown in one way at a time.", hint=hint)
    opened = await common.open_run(run)
    async with opened.connected() as stored:
        if serve:
            from braidwork.cli.views.review.server import serve_review  # slow to import

            await serve_review(opened, common)
        elif html:
            await _write_page(stored, html, common)
        else:
            found = await review_of(stored, in_full=[] if task is None else [task])
            if common.as_json:
                indent = None if common.output_format == "stream-json" else 2
                show_json(_as_json(found, task), indent=indent)
            elif task is not None:
                show(*task_lines(found, task))
            elif markdown:
                show(description(found))
            else:
                show(*review_lines(found, common))


async def _write_page(run: StoredRun, path: Path, common: Common) -> None:
    from braidwork.cli.views.review.page import render  # slow to import

    if not path.parent.is_dir() or path.is_dir():
        raise UserError(f"Cannot write {path}.", hint="Name a file in a folder that exists.")
    path.write_text(render(await review_of(run)), encoding="utf-8")
    if common.as_json:
        show_json({"run": run.id, "html": str(path.resolve())})
    else:
        show(f"Wrote the review of run {run.id} to {path}.")


def _as_json(review: Review, id: str | None) -> dict[str, object]:
    attention = [asdict(one) for one in review.attention if id in (None, one.task)]
    if id is None:
        return asdict(review.report) | {"attention": attention}
    task = asdict(review.tasks[id])
    details = {name: task[name] for name in ("patches", "history", "conversation")}
    return {**task["report"], "attention": attention, **details}
