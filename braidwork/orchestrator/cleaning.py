"""Freeing the disk of worktrees and finished runs. Unmerged work stays unless the user insists."""

from dataclasses import dataclass, field

from braidwork.core.errors import BraidworkError
from braidwork.core.text import few
from braidwork.orchestrator.records import acceptances
from braidwork.orchestrator.records.acceptances import Acceptance
from braidwork.orchestrator.records.report import TaskReport, report_of
from braidwork.orchestrator.records.runs import Run, open_run, run_ids
from braidwork.workspaces.checkouts import checkouts, holder_of
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.slot_files import remove


@dataclass
class Cleaned:
    worktrees: int = 0
    runs: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """What was left alone, and why."""


async def clean(repo: Repository, only: str | None, *, force: bool) -> Cleaned:
    cleaned = Cleaned()
    if only:
        with open_run(repo, only) as run:
            only = run.id
    pool = Pool(repo, await Provision.read(repo, None), "clean")
    await pool.rescue()  # first, for what a dead run left in a slot is that run's unmerged work
    if not only:
        cleaned.worktrees, cleaned.kept = await pool.empty()
        for checkout in (await checkouts(repo))[1:]:
            cleaned.kept[str(checkout.path)] = "it is your own worktree"
    for id in [only] if only else run_ids(repo):
        try:
            with open_run(repo, id) as run:
                reason = await _remove_unless_needed(run, force)
        except BraidworkError as error:
            reason = error.cause
        if reason:
            cleaned.kept[id] = reason
        else:
            cleaned.runs.append(id)
    return cleaned


async def _remove_unless_needed(run: Run, force: bool) -> str | None:
    repo, names = run.repo, run.names
    if run.live:
        return "it is still running"
    if holder := await holder_of(repo, names.branch):
        return f"its branch is checked out in {holder.path}"
    if acceptances.fast_forward_of(run).unfinished:  # its folder has the backup of the user's files
        return "an accept of it was interrupted; `accept` finishes that, and `discard` undoes it"
    if not force and (reason := await _unmerged(run)):
        return f"{reason}; `braidwork clean {run.id} --force` removes it"
    async with run.held():
        await repo.delete([ref for place in names.prefixes for ref in await repo.refs(place)])
        remove(run.folder)
    return None


async def _unmerged(run: Run) -> str | None:
    report, state = await report_of(run), run.state()
    planless = not report.tasks and report.seconds is not None
    if report.status in ("stopped", "waiting") and not (report.discarded or planless):
        return "it can be resumed"
    archives = {ref.rpartition("/")[0] for ref in await run.repo.refs(run.names.attempt_refs)}

    async def has_loose_work(task: TaskReport) -> bool:
        if task.status == "merged" or (task.done and state.tasks[task.id].brought):
            return task.id in left_out  # earlier attempts at it are of no more use
        if task.ref and await run.repo.is_on_a_branch(task.ref):  # the user merged it by hand
            return False
        return bool(task.ref) or run.names.archive(task.id) in archives

    acceptance = await _lasting_acceptance(run, report.head)
    left_out = acceptance.left_out if acceptance else ()
    if unmerged := [task.id for task in report.tasks if await has_loose_work(task)]:
        return f"it has the unmerged work of {few(unmerged)}"
    merged = any(task.status == "merged" for task in report.tasks)
    if (
        report.head == report.base
    ):  # with merged tasks, its commits are gone and refs are all it has
        return "it has not been accepted" if merged else None
    return None if acceptance and acceptance.head == report.head else "it has not been accepted"


async def _lasting_acceptance(run: Run, head: str) -> Acceptance | None:
    """The most of the run that some branch of the user's has. A detached HEAD does not last."""
    by_hand = Acceptance(head, head)
    for one in (by_hand, await acceptances.in_effect(run), *reversed(acceptances.recorded(run))):
        if one and await run.repo.is_on_a_branch(one.commit):
            return one
    return None
