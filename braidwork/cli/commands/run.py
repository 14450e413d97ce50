"""The commands that start work: run, plan, merge and resume."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli import attach, background
from braidwork.cli.confirm import AtTerminal, interview
from braidwork.cli.options import COMMON, FLAGS, Address, Base, Common, Flags, RunName
from braidwork.cli.terminal.console import Exit, complain, is_attended, show, show_json, warn
from braidwork.cli.terminal.screen import open_screen
from braidwork.cli.terminal.signals import interruptible
from braidwork.cli.views.progress import ProgressLines
from braidwork.cli.views.report import plan_lines, settings_lines, show_started, source_lines
from braidwork.core import redaction
from braidwork.core.errors import UserError
from braidwork.orchestrator.backend import Observer
from braidwork.orchestrator.config.loader import read_text
from braidwork.orchestrator.config.plan import ensure_writable, write_plan
from braidwork.orchestrator.preflight import RunRequest
from braidwork.orchestrator.review.format import cost
from braidwork.orchestrator.run import Run, approved, make_plan, preview

File = Parameter(metavar="FILE")
GoalFile = Annotated[
    Path | None, File, Parameter(help="Take the goal from this file, such as a plan in prose.")
]
Yes = Annotated[bool, Parameter(alias="-y", help="Do not ask before starting.")]
Detach = Annotated[bool, Parameter(help="Go on in the background, and print the run's id.")]
UNSEEN = (
    "In the background, the planner's plan runs without being shown to you first. "
    'To see it, use `braidwork plan "GOAL" -o FILE` and then `braidwork run --plan FILE --detach`.'
)


async def run(
    goal: str | None = None,
    /,
    *,
    plan: Annotated[Path | None, File] = None,
    goal_file: GoalFile = None,
    only: Annotated[tuple[str, ...], Parameter(metavar="ID")] = (),
    base: Base = None,
    include_uncommitted: bool = False,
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
        plan: Run this plan (TOML, JSON, YAML or Markdown) in place of a goal.
        only: Run just this task of the plan, and those it needs. May be repeated.
        include_uncommitted: Start from your files as they are now, and not from HEAD.
        dry_run: Only validate and print. Needs no key.
        temporal: Have the workers of this Temporal server do it, on many machines.
        remote: For --temporal: a repository that you and they can push to. It may be empty.
    """
    goal = _goal(goal, goal_file, common)
    if (goal is None) == (plan is None) or (only and not plan):
        raise UserError(
            "`run` takes either a goal or a plan, and --only goes with a plan.",
            hint='Write `braidwork run "GOAL"` or `braidwork run --plan FILE`.',
        )
    if remote and common.locate(remote).exists():
        remote = str(common.locate(remote))
    path = common.locate(plan) if plan else None
    request = RunRequest(goal, path, None, only, base, temporal, remote, flags.settings())
    request = replace(request, include_uncommitted=include_uncommitted)
    launch = await preview(await common.repository(), request)
    if dry_run:
        if common.as_json:
            show(*launch.plan_notes, stderr=True)
            show_json(launch.plan.as_document())
        else:
            show(*settings_lines(launch), *plan_lines(launch.tasks, whole=True))
        return Exit.DONE
    ask = not yes and is_attended()
    made = await Run.start(launch, AtTerminal(ask), warn)
    return await (_detach(made, common) if detach else attach.execute(made, common, ask=ask))


async def plan(
    goal: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o"), File],
    goal_file: GoalFile = None,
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
    if (goal := _goal(goal, goal_file, common)) is None:
        raise UserError("`plan` needs a goal.", hint='Write `braidwork plan "GOAL" -o FILE`.')
    ensure_writable(output)
    request = RunRequest(goal, base=base, settings=flags.settings())
    launch = await preview(await common.repository(), request)
    launch = await approved(launch, AtTerminal(is_attended()), only_planning=True)
    async with interruptible() as interrupt, open_screen():
        asking = interview if is_attended() else None
        progress = ProgressLines(redaction.Redactor(redaction.of_user(launch.repo.root)))
        observer = Observer(progress, interrupt=interrupt.scope, interview=asking)
        result = await make_plan(launch, observer)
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
    request = RunRequest(branches=places, base=base, settings=flags.settings())
    launch = await preview(await common.repository(), request)
    if dry_run and common.as_json:
        tasks = [
            {"id": s.name, "files": s.files, "uncommitted": s.uncommitted} for s in launch.sources
        ]
        show_json(launch.plan.as_document() | {"tasks": tasks})
    elif dry_run:
        show(*settings_lines(launch), *source_lines(launch))
    if dry_run:
        return Exit.DONE
    unseen = bool(launch.proposed or not names)  # a proposed command, or the worktrees picked
    made = await Run.start(launch, AtTerminal(not yes and is_attended(), unseen), warn)
    return await (_detach(made, common) if detach else attach.execute(made, common, ask=False))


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
    opened = await common.open_run(run)
    ask = not yes and is_attended()  # a goal may have stopped before its plan was agreed
    await opened.prepare(flags.settings(), AtTerminal(ask), retry_failed=retry_failed)
    if detach:
        return await _detach(opened, common, retry_failed=retry_failed)
    return await attach.execute(opened, common, ask=ask, retry_failed=retry_failed)


def _goal(goal: str | None, file: Path | None, common: Common) -> str | None:
    if file and goal is not None:
        raise UserError("There is both a goal and --goal-file.", hint="Give one of the two.")
    return read_text(common.locate(file)) if file else goal


async def _detach(run: Run, common: Common, *, retry_failed: bool = False) -> Exit:
    if run.stored.journal.header.kind == "goal" and not run.stored.state().rounds:
        warn(UNSEEN)
    show_started(run.id, common, **await run.detach(background.PROGRAM, retry_failed=retry_failed))
    return Exit.DONE
