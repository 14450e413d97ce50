"""Removes idle worktrees and finished runs. Unmerged work is removed only with `force`."""

import re
from dataclasses import dataclass, field
from posixpath import dirname

from braidwork.core.errors import BraidworkError, UserError
from braidwork.core.files import try_lock
from braidwork.core.text import few
from braidwork.orchestrator.by_hand import close_worktrees
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.acceptances import Acceptance
from braidwork.orchestrator.storage.journal import JournalError
from braidwork.orchestrator.storage.report import TaskReport, report_of
from braidwork.orchestrator.storage.runs import StoredRun, open_run, run_ids, run_named, runs_folder
from braidwork.patterns.worktree import lock_file
from braidwork.workspaces.checkouts import checkouts, holder_of
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.refs import RUN_TRAILER, TASK_TRAILER, RunRefs
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.state import remove

RUNNING = "it is still running"
RUN_REF = re.compile(r"refs/(?:heads/braidwork|braidwork(?:-attempts)?)/(\d{6}-\d{6}-\w{5})(/|$)")


@dataclass
class Cleaned:
    worktrees: int = 0
    runs: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """What was left alone, and why."""


async def clean(repo: Repository, only: str | None, *, force: bool) -> Cleaned:
    cleaned = Cleaned()
    pool = Pool(repo, await Provision.read(repo, None), "clean")
    await pool.rescue()  # first, so that files left by a crashed run count as its unmerged work
    # The `worktree` pattern leaves refs, and no run folder.
    found = {match[1] for ref in await repo.refs("refs") if (match := RUN_REF.match(ref))}
    from_pattern = {id for id in found if not (runs_folder(repo) / id).exists()}
    ids = sorted({*run_ids(repo), *from_pattern})
    if only:
        ids = [id for id in ids if only.removeprefix("braidwork/") in id]
        ids = ids if from_pattern.intersection(ids) else [run_named(repo, only)]
        if len(ids) > 1:
            raise UserError(f"More than one run matches {only!r}.", hint=f"Name one: {few(ids)}.")
    else:
        cleaned.worktrees, cleaned.kept = await pool.empty()
        for checkout in (await checkouts(repo))[1:]:
            cleaned.kept[str(checkout.path)] = "it is your own worktree"
    for id in ids:
        try:
            # The pattern's branch is some program's result, so `force` needs its id.
            forced = force and (bool(only) or id not in from_pattern)
            closed, unsubmitted = await close_worktrees(repo, id)
            cleaned.worktrees += closed
            reason = f"{unsubmitted[0]} has work that was not submitted" if unsubmitted else None
            reason = reason or await _remove(repo, id, forced, id in from_pattern)
        except BraidworkError as error:
            reason = error.cause.rstrip(".")
        if reason:
            cleaned.kept[id] = reason
        else:
            cleaned.runs.append(id)
    return cleaned


async def _remove(repo: Repository, id: str, force: bool, from_pattern: bool) -> str | None:
    """Delete a run's refs and folder, or return the reason to keep them."""
    names, folder = RunRefs(id), runs_folder(repo) / id
    needed = None
    try:
        if not from_pattern:
            with open_run(repo, id) as run:
                if run.live or run.is_being_accepted:
                    return RUNNING
                needed = None if force else await _reason_to_keep(run)
    except JournalError:
        needed = None if force else "its journal cannot be read"
    if holder := await holder_of(repo, names.branch):
        return f"its branch is checked out in {holder.path}"
    if acceptances.fast_forward_of(repo, id).unfinished:  # its folder has the user's backup
        return "an accept of it was interrupted; `accept` finishes that, and `discard` undoes it"
    if not (lock := try_lock(lock_file(repo, id) if from_pattern else folder / "lock")):
        return RUNNING
    try:
        refs = {ref: at for place in names.prefixes for ref, at in (await repo.refs(place)).items()}
        if from_pattern and not force:
            needed = await _unmerged_ref(repo, names, refs)
        if needed:
            return f"{needed}; `braidwork clean {id} --force` removes it"
        await repo.delete(list(refs))
        remove(lock_file(repo, id) if from_pattern else folder)
    finally:
        lock.release()
    return None


async def _unmerged_ref(repo: Repository, names: RunRefs, refs: dict[str, str]) -> str | None:
    """Name a ref whose work is on no user branch, either itself or as its task's landed commit."""
    listing = f"--format=%(trailers:key={TASK_TRAILER},valueonly)", "--no-commit-header"
    landed = f"--grep=^{RUN_TRAILER}: {names.run}$", "--exclude=braidwork/*", "--branches"
    for ref, commit in refs.items():
        tasks = (await repo.git("rev-list", *listing, *landed, f"^{commit}")).splitlines()
        merged = any(ref == names.ref(id) or dirname(ref) == names.archive(id) for id in tasks)
        if not (merged or await repo.is_on_a_branch(commit)):
            return f"{ref} has unmerged work"
    return None


async def _reason_to_keep(run: StoredRun) -> str | None:
    """Return the reason why the run's refs are still needed, or None."""
    repo, names, report = run.repo, run.names, await report_of(run)
    has_no_plan = not report.tasks and report.seconds is not None
    if report.status in ("stopped", "waiting") and not (report.discarded or has_no_plan):
        return "it can be resumed"
    on_a_branch = await _acceptances_on_a_branch(run, report.head)
    if report.head not in (report.base, *(one.head for one in on_a_branch)):
        return "it has not been accepted"

    accepted = set[str]()
    for one in on_a_branch:
        landed = await landed_on(repo, run.id, report.base, one.head)
        accepted |= {commit for id, commit in landed.items() if id not in one.left_out}
    archives = {ref.rpartition("/")[0] for ref in await repo.refs(names.attempt_refs)}

    async def has_unmerged_work(task: TaskReport) -> bool:
        # Once a task is accepted, its earlier attempts need not be kept.
        if task.commit in accepted or (task.brought and task.status == "empty"):
            return False
        if work := task.commit or task.ref:
            return not await repo.is_on_a_branch(work)  # the user may have merged it by hand
        return names.archive(task.id) in archives

    if unmerged := [task.id for task in report.tasks if await has_unmerged_work(task)]:
        return f"it has the unmerged work of {few(unmerged)}"
    discarded = await repo.refs(names.discarded) | await repo.refs(names.discarded_before)
    for ref, commit in discarded.items():
        if not (await repo.contains(report.head, commit) or await repo.is_on_a_branch(commit)):
            return f"{ref} has commits that are on no branch"
    return None


async def _acceptances_on_a_branch(run: StoredRun, head: str) -> list[Acceptance]:
    """Return the acceptances that are on a user's branch. A detached HEAD does not count."""
    by_hand = Acceptance(head, head)
    known = {by_hand, await acceptances.in_effect(run), *acceptances.recorded(run)}
    return [one for one in known if one and await run.repo.is_on_a_branch(one.commit)]
