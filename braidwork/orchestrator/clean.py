"""Freeing the disk of worktrees and finished runs. Unmerged work stays unless the user insists."""

from dataclasses import dataclass, field

from braidwork.core.errors import BraidworkError
from braidwork.core.files import try_lock
from braidwork.core.text import few
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.acceptances import Acceptance
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.report import TaskReport, report_of
from braidwork.orchestrator.storage.runs import StoredRun, open_run, run_ids, run_named, runs_folder
from braidwork.workspaces.checkouts import checkouts, holder_of
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.refs import RunRefs
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.state import remove

RUNNING = "it is still running"


@dataclass
class Cleaned:
    worktrees: int = 0
    runs: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """What was left alone, and why."""


async def clean(repo: Repository, only: str | None, *, force: bool) -> Cleaned:
    cleaned = Cleaned()
    only = only and run_named(repo, only)
    pool = Pool(repo, await Provision.read(repo, None), "clean")
    await pool.rescue()  # first, for what a dead run left in a slot is that run's unmerged work
    if not only:
        cleaned.worktrees, cleaned.kept = await pool.empty()
        for checkout in (await checkouts(repo))[1:]:
            cleaned.kept[str(checkout.path)] = "it is your own worktree"
    for id in [only] if only else run_ids(repo):
        try:
            reason = await _remove_unless_needed(repo, id, force)
        except BraidworkError as error:
            reason = error.cause.rstrip(".")
        if reason:
            cleaned.kept[id] = reason
        else:
            cleaned.runs.append(id)
    return cleaned


async def _remove_unless_needed(repo: Repository, id: str, force: bool) -> str | None:
    names, folder = RunRefs(id), runs_folder(repo) / id
    try:
        with open_run(repo, id) as run:
            if run.live:
                return RUNNING
            needed = None if force else await _unmerged(run)
    except JournalError:
        needed = None if force else "its journal cannot be read"
    if holder := await holder_of(repo, names.branch):
        return f"its branch is checked out in {holder.path}"
    if acceptances.fast_forward_of(repo, id).unfinished:  # its folder has the user's backup
        return "an accept of it was interrupted; `accept` finishes that, and `discard` undoes it"
    if needed:
        return f"{needed}; `braidwork clean {id} --force` removes it"
    if not (lock := try_lock(folder / "lock")):
        return RUNNING
    try:
        await repo.delete([ref for place in names.prefixes for ref in await repo.refs(place)])
        remove(folder)
    finally:
        lock.release()
    return None


async def _unmerged(run: StoredRun) -> str | None:
    """Why the run's refs are still needed, if they are."""
    repo, names, report = run.repo, run.names, await report_of(run)
    planless = not report.tasks and report.seconds is not None
    if report.status in ("stopped", "waiting") and not (report.discarded or planless):
        return "it can be resumed"
    lasting = await _lasting_acceptances(run, report.head)
    if report.head not in (report.base, *(one.head for one in lasting)):
        return "it has not been accepted"

    accepted = set[str]()
    for one in lasting:
        landed = await landed_on(repo, run.id, report.base, one.head)
        accepted |= {commit for id, commit in landed.items() if id not in one.left_out}
    archives = {ref.rpartition("/")[0] for ref in await repo.refs(names.attempt_refs)}

    async def has_loose_work(task: TaskReport) -> bool:
        # Once a task's work is safe, earlier attempts at it are of no more use.
        if task.commit in accepted or (task.brought and task.status == "empty"):
            return False
        if work := task.commit or task.ref:
            return not await repo.is_on_a_branch(work)  # the user may have merged it by hand
        return names.archive(task.id) in archives

    if unmerged := [task.id for task in report.tasks if await has_loose_work(task)]:
        return f"it has the unmerged work of {few(unmerged)}"
    discarded = await repo.refs(names.discarded) | await repo.refs(names.discarded_before)
    for ref, commit in discarded.items():
        if not (await repo.contains(report.head, commit) or await repo.is_on_a_branch(commit)):
            return f"{ref} has commits that are on no branch"
    return None


async def _lasting_acceptances(run: StoredRun, head: str) -> list[Acceptance]:
    """Those that some branch of the user's has. A detached HEAD does not last."""
    by_hand = Acceptance(head, head)
    known = {by_hand, await acceptances.in_effect(run), *acceptances.recorded(run)}
    return [one for one in known if one and await run.repo.is_on_a_branch(one.commit)]
