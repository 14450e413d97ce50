"""The commands that read a run's trace: trace and replay."""

from typing import Annotated

from cyclopts import Parameter

from braidwork.cli import attach
from braidwork.cli.confirm import AtTerminal
from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import Exit, show, show_json, warn
from braidwork.cli.views.trace import transcript_lines, tree_lines
from braidwork.core.traces.span_tree import roots_of
from braidwork.orchestrator.review.transcripts import Transcripts
from braidwork.orchestrator.run import Run, preview_replay
from braidwork.orchestrator.storage.trace_recovery import whole_trace


async def trace(
    run: RunName = None,
    /,
    *,
    task: Annotated[str | None, Parameter(metavar="ID", allow_leading_hyphen=True)] = None,
    content: bool = False,
    common: Common = COMMON,
) -> None:
    """Show who worked for whom, with the time and cost of each branch.

    Example: `braidwork trace --task client --content`

    Args:
        task: Show only this task, turn by turn.
        content: Show the conversations too, with known secrets hidden.
    """
    async with (await common.open_run(run)).connected() as opened:
        records = whole_trace(opened)
        transcripts = Transcripts(opened, records) if content else None
        if task is not None:
            opened.state().require_task(task)
            records = [record for record in records if record["task_id"] == task]
    if common.as_json:
        for record in records:
            show_json(transcripts.filled(record) if transcripts else record, indent=None)
    elif roots := roots_of(records):
        show(*tree_lines(roots, turns=task is not None))
        if transcripts:
            show(*transcript_lines(roots, transcripts))
    else:
        show(f"No worker has started on {task or f'run {opened.id}'}.", stderr=True)


async def replay(
    run: RunName = None,
    /,
    *,
    ignore: Annotated[tuple[str, ...], Parameter(metavar="REGEX", allow_leading_hyphen=True)] = (),
    common: Common = COMMON,
) -> Exit:
    """Do a run again, with its record in the place of the model. Needs no key, and costs nothing.

    Example: `braidwork replay --ignore 'seed=[0-9]+'`

    Args:
        ignore: Text that may differ from the record. May be repeated.
    """
    recorded = await common.open_run(run)
    consent = AtTerminal(asking=False, model=f"the record of run {recorded.id}")
    made = await Run.start(await preview_replay(recorded, ignore), consent, warn)
    return await attach.execute(made, common, ask=False)
