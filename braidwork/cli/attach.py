"""Shows a run while it goes on, and then its report, whichever process or backend has it."""

import signal
from functools import partial

import anyio

from braidwork.cli import confirm
from braidwork.cli.options import Common
from braidwork.cli.terminal.console import Exit, is_attended, show
from braidwork.cli.terminal.signals import SAVING, interruptible
from braidwork.cli.views.live.stream import streaming
from braidwork.cli.views.live.view import viewing
from braidwork.cli.views.report import exit_code, plan_lines, show_report
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.report import report_of, was_interrupted


async def execute(run: Run, common: Common, *, ask: bool, retry_failed: bool = False) -> Exit:
    """With `ask`, the user confirms the planner's plan, and the planner may question them."""
    hint, farewell = "Ctrl-C stops the run, and saves its work.", SAVING
    if run.stored.journal.header.cluster:
        hint, farewell = f"{hint} If the terminal closes, it goes on.", _goes_on(run)
    async with (
        streaming(run.stored, common),
        interruptible(farewell, on_ctrl_c=SAVING) as signals,
        viewing(run.stored, common, hint, past=run.stored.events()) as on_event,
        anyio.create_task_group() as beside,
    ):
        observer = Observer(
            on_event,
            on_plan=lambda tasks: show("", *plan_lines(tasks), "", stderr=True),
            confirm=partial(confirm.confirm_plan, run) if ask else None,
            confirm_check=confirm.confirm_check if ask else None,
            interview=confirm.interview if ask else None,
            attended=is_attended(),
            interrupt=signals.scope,
            is_leaving=lambda: signals.signal != signal.SIGINT,
        )
        if observer.attended:
            beside.start_soon(confirm.put_questions, run)
        result = await run.attend(observer, retry_failed=retry_failed)
        beside.cancel_scope.cancel()
    return await _show_end(run, common, interrupted=result.stop == "interrupted")


async def watch(run: Run, common: Common) -> Exit:
    """Follow a run that another process or a workflow has. Ctrl-C leaves it going."""
    hint = "Ctrl-C stops watching, and leaves the run going."
    async with run.connected() as stored, interruptible(_goes_on(run)) as signals:
        with signals.scope:
            async with streaming(stored, common, past=True):
                if stored.live:
                    async with viewing(stored, common, hint) as on_event:
                        await stored.follow(on_event, 0, lambda: stored.live)
    if signals.happened:
        return Exit.INTERRUPTED
    return await _show_end(run, common, interrupted=was_interrupted(stored))


async def _show_end(run: Run, common: Common, *, interrupted: bool) -> Exit:
    report = await report_of(run.stored)
    show_report(report, common, run.stored.redactor)
    return exit_code(report, interrupted=interrupted)


def _goes_on(run: Run) -> str:
    return f"No longer watching. Run {run.id} goes on."
