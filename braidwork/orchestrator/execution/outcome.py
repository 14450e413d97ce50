"""Turns what a worker returned, and the files that it left, into the fact that ends its attempt."""

from dataclasses import replace

from braidwork.core.context import Context
from braidwork.core.text import few
from braidwork.core.worker import Result
from braidwork.orchestrator.scheduling.facts import AttemptEnded, AttemptStarted
from braidwork.orchestrator.scheduling.state import TaskState
from braidwork.orchestrator.storage.journal import Journal
from braidwork.patterns.reporting import summary_of
from braidwork.workspaces.merging.blame import files_undone
from braidwork.workspaces.merging.trees import files_with_new_markers
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.slots.slot import USED_STASH, Slot


async def outcome(
    workspace: RunWorkspace,
    journal: Journal,
    task: TaskState,
    begun: AttemptStarted,
    result: Result | None,
    slot: Slot | None,
    ctx: Context,
) -> AttemptEnded:
    id, ended = task.spec.id, result or ctx.cancelled()
    work = slot.work if slot else None
    if ended.history and ended.last_worker:  # a race's winner is only known now
        journal.start_conversation(id, ended.last_worker.name, ended.history)
    files = await workspace.repo.changed(begun.base, work) if work else ()
    said, error = summary_of(ended), ended.error or ""
    fact = AttemptEnded(id, ended.stop, begun.base, work, said, error, files, cut_off=not result)
    if slot and slot.used_stash:
        fact = replace(fact, warnings=(USED_STASH,))
    if fact.stopped:
        return fact
    journal.withdraw_questions(id)
    if task.repair and task.work and task.work.commit:
        fact = await _vetted(workspace, begun, fact)
        return await _repaired(workspace, task, task.work, task.work.commit, fact)
    if before := task.earlier and task.earlier.work and task.earlier.work.commit:
        fact = await _vetted(workspace, begun, fact)
        if fact.commit and begun.start:
            undone = await files_undone(workspace.repo, before, fact.base, fact.commit)
            return replace(fact, undone=undone)
    return fact


async def _vetted(
    workspace: RunWorkspace, begun: AttemptStarted, fact: AttemptEnded
) -> AttemptEnded:
    """Fail a repair that leaves a conflict, whether or not the conflict has markers."""
    left = [one.path for one in begun.conflicts if one.resolved_by == "repair"]
    if not (left and begun.start and fact.stop == "done"):
        return fact
    repo = workspace.repo
    if marked := await files_with_new_markers(repo, begun.base, fact.commit or begun.base):
        error = f"It left conflict markers in {few(marked)}."
        return replace(fact, stop="failed", error=error, retry=True)
    # A conflict with no markers, as in a binary file, looks resolved if it is left alone.
    touched = {*fact.files, *await repo.changed(begun.base, begun.start)}
    if dropped := [path for path in left if path not in touched]:
        error = f"It left out the task's change to {few(dropped)}."
        return replace(fact, stop="failed", error=error)
    return fact


async def _repaired(
    workspace: RunWorkspace, task: TaskState, first: AttemptEnded, before: str, fact: AttemptEnded
) -> AttemptEnded:
    repo, names, id = workspace.repo, workspace.names, fact.id
    if fact.stop != "done" or not fact.commit:
        if task.landing:  # the work as it was is of more use than a repair that failed
            await repo.keep(names.ref(id), before, archive=names.archive(id))
        return fact
    work = fact.commit
    if task.brought:  # the commits that were brought stay in its history
        work = await repo.commit(f"{work}^{{tree}}", [fact.base, before], f"Repair {id}")
        await repo.move(names.ref(id), old=fact.commit, new=work)
    summary = fact.summary
    if task.repair == "coder" and not task.spec.command:
        summary = f"{first.summary}\n\nRepair: {summary}".strip()
    undone = await files_undone(repo, before, fact.base, work)
    return replace(fact, commit=work, summary=summary, undone=undone)
