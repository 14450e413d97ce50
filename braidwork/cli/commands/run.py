"""The commands that set workers going."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter

from braidwork.cli.commands import worker
from braidwork.cli.confirm import confirm_commands, confirm_plan, interview, put_questions
from braidwork.cli.offer import made_ready
from braidwork.cli.options import COMMON, FLAGS, Address, Base, Common, Flags, RunName
from braidwork.cli.terminal.console import Exit, agree, complain, is_attended, show, show_json
from braidwork.cli.terminal.screen import aside, open_screen
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.format import cost
from braidwork.cli.views.live.entries import entry_of, stored_entries
from braidwork.cli.views.live.stream import streaming
from braidwork.cli.views.live.view import viewing
from braidwork.cli.views.progress import ProgressLines
from braidwork.cli.views.report import (
    exit_code,
    plan_lines,
    settings_lines,
    show_report,
    source_lines,
)
from braidwork.core import redaction
from braidwork.core.errors import FatalError, UserError, innermost
from braidwork.core.model import Model
from braidwork.core.traces.records import Record
from braidwork.orchestrator.config.plan import PlanTask, ensure_writable, write_plan
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.local.background import send_to_background
from braidwork.orchestrator.local.plan_only import plan_only
from braidwork.orchestrator.local.runner import Observer, execute
from braidwork.orchestrator.preflight import (
    Launch,
    ensure_ready,
    for_goal,
    for_merge,
    for_plan,
)
from braidwork.orchestrator.resume import prepare_resume
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun, new_run, open_run
from braidwork.orchestrator.storage.trace_recovery import recover_trace
from braidwork.orchestrator.temporal.backend import linked, locate

File = Parameter(metavar="FILE")
Yes = Annotated[bool, Parameter(alias="-y", help="Do not ask before starting.")]
Detach = Annotated[bool, Parameter(help="Go on in the background, and print the run's id.")]


async def run(
    goal: str | None = None,
    /,
    *,
    plan: Annotated[Path | None, File] = None,
    only: Annotated[tuple[str, ...], Parameter(metavar="ID")] = (),
    base: Base = None,
    dry_run: bool = False,
    yes: Yes = False,
    detach: Detach = False,
    temporal: Address = None,
    remote: Annotated[str | None, Parameter(metavar="GIT_URL")] = None,
    flags: Flags = FLAGS,
    common: Common = COMMON,
) -> Exit:
    """Plan a goal, work on it in parallel, and merge it into one checked branch.

    Example: `braidwork run "Retry failed requests" --max-budget-usd 5`

    Args:
        goal: What you want done.
        plan: Run this plan (TOML, JSON, YAML or a Markdown checklist) in place of a goal.
        only: Run just this task of the plan, and those it needs. May be repeated.
        dry_run: Only validate and print. Needs no key.
        temporal: Have the workers of this Temporal server do it, on many machines.
        remote: For --temporal: a repository that you and they can push to. It may be empty.
    """
    if (goal is None) == (plan is None) or (only and not plan):
        raise UserError(
            "`run` takes either a goal or a plan, and --only goes with a plan.",
            hint='Write `braidwork run "GOAL"` or `braidwork run --plan FILE`.',
        )
    if bool(temporal) != bool(remote):
        raise UserError(
            "--temporal and --remote go together: code reaches the workers through the remote.",
            hint="Write `--temporal HOST:PORT --remote GIT_URL`.",
        )
    repo = await common.repository()
    if remote and common.locate(remote).exists():
        remote = str(common.locate(remote))
    cluster = await locate(repo, temporal, remote) if temporal and remote else None
    if plan:
        launch = await for_plan(repo, common.locate(plan), flags.settings(), base, only, cluster)
    else:
        launch = await for_goal(repo, goal or "", flags.settings(), base, cluster)
    if dry_run:
        if common.as_json:
            show_json(launch.plan.as_document())
        else:
            show(*settings_lines(launch), *plan_lines(launch.tasks, whole=True))
        return Exit.DONE
    launch = await made_ready(launch, asking=not yes and is_attended())
    await confirm_commands(launch, asking=not yes and is_attended())
    show(*settings_lines(launch), *plan_lines(launch.tasks), stderr=True)
    return await start(launch, common, ask=not yes and is_attended(), detach=detach)


async def plan(
    goal: str,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o"), File],
    base: Base = None,
    flags: Flags = FLAGS,
    common: Common = COMMON,
) -> Exit:
    """Only write a plan, for you to edit and run.

    Example: `braidwork plan "Retry failed requests" -o plan.toml`

    Args:
        goal: What you want done.
        output: Where to write it, as TOML, JSON or YAML.
    """
    ensure_writable(output)
    launch = await for_goal(await common.repository(), goal, flags.settings(), base)
    launch = await made_ready(launch, asking=is_attended())
    if WorkerRegistry(launch.header.settings).planner:  # which may be a command of the repository's
        await confirm_commands(launch, asking=is_attended())
    show(*settings_lines(launch), stderr=True)
    async with interruptible() as interrupt, open_screen():
        asking = interview if is_attended() else None
        progress = ProgressLines(redaction.Redactor(redaction.of_user(launch.repo.root)))
        observer = Observer(progress, interrupt=interrupt.scope, interview=asking)
        result = await plan_only(launch, observer)
        show(f"Cost    {cost(result.usage)}", stderr=True)
    if not result.ok:
        complain(result.error or result.stop)
        return Exit.INTERRUPTED if interrupt.happened else Exit.NOT_DONE
    made = replace(launch, tasks=result.output).plan
    write_plan(made, output)
    if common.as_json:
        show_json(made.as_document())
    else:
        show(*plan_lines(made.tasks), f"Next    braidwork run --plan {output}")
    return Exit.DONE


async def merge(
    *names: str,
    base: Base = None,
    dry_run: bool = False,
    yes: Yes = False,
    detach: Detach = False,
    flags: Flags = FLAGS,
    common: Common = COMMON,
) -> Exit:
    """Put branches or worktrees through the merge queue. Needs no model.

    Example: `braidwork merge fix-login ../wt-search --check "make test"`

    Args:
        names: Branches or worktrees, with any uncommitted work. Default: every other worktree.
        dry_run: Only list what it would take.
    """
    places = {name: common.locate(name) for name in names}
    launch = await for_merge(await common.repository(), places, flags.settings(), base)
    if dry_run and common.as_json:
        tasks = [
            {"id": s.name, "files": s.files, "uncommitted": s.uncommitted} for s in launch.sources
        ]
        show_json(launch.plan.as_document() | {"tasks": tasks})
    elif dry_run:
        show(*settings_lines(launch), *source_lines(launch))
    if dry_run:
        return Exit.DONE
    await ensure_ready(launch.header, launch.tasks)
    await confirm_commands(launch, asking=not yes and is_attended())
    show(*settings_lines(launch), *plan_lines(launch.tasks), stderr=True)
    # Nobody has yet seen a proposed command, or which worktrees were picked.
    if (
        (launch.proposed or not names)
        and not yes
        and is_attended()
        and not await agree("Go ahead?")
    ):
        return Exit.NOT_DONE
    return await start(launch, common, detach=detach)


async def resume(
    run: RunName = None,
    /,
    *,
    retry_failed: bool = False,
    yes: Yes = False,
    detach: Detach = False,
    flags: Flags = FLAGS,
    common: Common = COMMON,
) -> Exit:
    """Go on with a run that was stopped. Flags change its settings.

    Example: `braidwork resume --max-budget-usd 30`

    Args:
        retry_failed: Also run again the tasks that failed or were held.
    """
    with open_run(await common.repository(), run) as opened:
        if opened.is_remote:
            async with linked(opened) as link:
                await link.sync()
        # With nothing to change, to resume a run that workers have is to attend it again.
        if not opened.is_remote or flags != FLAGS or retry_failed:
            async with opened.held():
                await prepare_resume(opened, flags.settings(), retry_failed=retry_failed)
        if detach:
            return await send_to_background(opened, common, retry_failed=retry_failed)
        ask = not yes and is_attended()  # a goal may have stopped before its plan was agreed
        return await _attend(opened, common, ask=ask, retry_failed=retry_failed)


async def start(
    launch: Launch,
    common: Common,
    *,
    ask: bool = False,
    detach: bool = False,
    model_override: Model | None = None,
) -> Exit:
    with new_run(launch.repo, launch.header, launch.planned) as made:
        if detach:
            return await send_to_background(made, common)
        return await _attend(made, common, ask=ask, model_override=model_override)


async def _attend(
    run: StoredRun,
    common: Common,
    *,
    ask: bool = False,
    retry_failed: bool = False,
    model_override: Model | None = None,
) -> Exit:
    """Show a run's progress until it ends, and then its report."""

    async def confirm(tasks: tuple[PlanTask, ...]) -> tuple[PlanTask, ...] | None:
        async with aside():
            if ask:
                return await confirm_plan(run, tasks)
            show("", *plan_lines(tasks), "", stderr=True)
            return tasks

    if run.journal.header.cluster:
        asking = confirm if ask else None
        return await worker.attend(run, common, confirm=asking, retry_failed=retry_failed)

    def past() -> list[Record]:
        recover_trace(run)  # or the figures would lack the calls that a crash cut off
        return stored_entries(run, after=0)

    hint = "Ctrl-C stops the run, and saves its work."
    async with (
        streaming(run, common),
        run.held(),
        interruptible() as interrupt,
        viewing(run, common, hint, past) as note,
        anyio.create_task_group() as beside,
    ):
        observer = Observer(
            lambda event: note(entry_of(event, run.redactor)),
            confirm,
            interrupt.scope,
            is_attended(),
            interview if ask else None,
        )
        if observer.attended:
            beside.start_soon(put_questions, run.journal)
        try:
            interrupted = await execute(
                run, observer, retry_failed=retry_failed, model_override=model_override
            )
        except* JournalError as raised:  # its exit code would say that no work had begun
            raise FatalError(str(innermost(raised))) from raised
        beside.cancel_scope.cancel()
    report = await report_of(run)
    show_report(report, common, run.redactor)
    return exit_code(report, interrupted=interrupted)
