"""`open` and `submit`: a worktree for the user, and its way back through the merge queue."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pydantic

from braidwork.core.errors import UserError
from braidwork.core.files import write_atomically
from braidwork.core.text import few, utf8
from braidwork.orchestrator.recheck import pool_for
from braidwork.orchestrator.scheduling.commands import Submit
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Submitted
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.git import readable
from braidwork.workspaces.merging.conflicts import combine
from braidwork.workspaces.merging.trees import files_with_new_markers, merge, sides
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool, pool_folder, project_name
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.state import SlotFiles, remove

FILE = "opened.json"


@dataclass(frozen=True)
class _Opened:
    """What is remembered of such a worktree."""

    head: str
    start: str
    """The tree that it was opened with."""
    lock_files: tuple[str, ...]
    submitted: str | None = None
    """The tree that was last submitted."""
    work: str | None = None
    """The commit as which that went to the queue."""
    landed: tuple[str, str] | None = None
    """The last of its trees to land, and the task as which it did."""


_OPENED = pydantic.TypeAdapter(_Opened)


async def open_worktree(run: StoredRun, id: str | None, warn: Callable[[str], None]) -> Path:
    repo, settings = run.repo, run.journal.header.settings
    task = None if id is None else run.state().require_task(id)
    head = await repo.resolve(run.names.branch_ref) or run.journal.header.base
    pool, files = await pool_for(run), _files(repo, run.id, id)
    if await _has_unsubmitted_work(pool, files):
        warn("It has changes of yours that were not submitted, so it is left as it is.")
        return files.root

    work = since = None
    if task and not (task.commit or task.spec.read_only):
        saved = await repo.resolve(run.names.ref(task.spec.id))
        # An attempt that was cut off has newer files at its ref than any that have ended.
        ended = task.work.commit if task.work and not task.begun else None
        work, since = ended or saved, task.begun.base if task.begun and saved else task.own_base
    merged = await combine(
        repo,
        head,
        work or head,
        checked=bool(settings.check),
        generated=settings.generated,
        since=work and since,
    )
    (files.state_dir / FILE).unlink(missing_ok=True)
    await pool.make_for_user(pool.slot_at(files, head), merged.tree)
    _store(files, _Opened(head, merged.tree, merged.stale))
    if merged.unresolved:
        warn(f"Resolve the conflicts in {few(merged.unresolved)}.")
    return files.root


async def submit(run: StoredRun, id: str) -> Submit:
    repo, task = run.repo, run.state().require_task(id)
    files = _files(repo, run.id, id)
    if not (opened := _load(files)):
        cause = f"There is no worktree for {id}."
        raise UserError(cause, hint=f"Make one: `braidwork open {run.id} --task {id}`.")
    tree = await (await _plain_pool(repo)).slot_at(files, opened.head).snapshot()
    if marked := await files_with_new_markers(repo, opened.head, tree):
        hint = f"Resolve them in {readable(str(files.root))}, and submit again."
        raise UserError(f"There are still conflict markers in {few(marked)}.", hint=hint)
    # What was submitted earlier is replaced if it has yet to land, and amended if it has landed.
    last = _task_with(run.state(), opened.work) or task
    if last.commit and opened.submitted and last.work and last.work.commit == opened.work:
        opened = replace(opened, landed=(opened.submitted, last.spec.id))
    if tree == opened.submitted and last.done:
        raise UserError(f"That work has landed already, as {last.spec.id}.")
    base, result = await _on_what_landed(run, opened, tree)
    if result == await repo.tree_of(base) and not task.is_sync:
        hint = f"To do without the task: `braidwork drop {run.id} --task {last.spec.id}`."
        raise UserError(f"The worktree for {id} has no change.", hint=hint)
    # A branch keeps its own commits in history, as a merge would.
    brought = task.work.commit if task.brought and task.work and not task.commit else None
    commit = await repo.commit(result, [base, *filter(None, [brought])], f"Finish {id} by hand")
    summary, changed = "Finished by hand.", await repo.changed(base, result)
    work = AttemptEnded(last.spec.id, "done", base, commit, summary, files=changed)
    change = Submit(Submitted(work, opened.lock_files))
    change.fact(run.state())  # a refusal must leave the work marked as not submitted
    await repo.put(run.names.kept(commit), commit)
    _store(files, replace(opened, submitted=tree, work=commit))
    return change


def _task_with(state: State, commit: str | None) -> TaskState | None:
    for task in state.tasks.values():
        work = task.submitted.work if task.submitted else task.work
        if commit and work and work.commit == commit and not task.fate:
            return task
    return None


async def _on_what_landed(run: StoredRun, opened: _Opened, tree: str) -> tuple[str, str]:
    """The commit to build on, and its tree with the changes that have not landed yet."""
    task = opened.landed and run.state().tasks[opened.landed[1]]
    if not (opened.landed and task and task.commit and task.done):
        return opened.head, tree
    merged = await merge(run.repo, *await sides(run.repo, opened.landed[0], tree, onto=task.commit))
    if not merged.clean:
        cause = f"Your new changes conflict with what has landed, in {few(merged.paths)}."
        raise UserError(cause, hint="Put them aside with `git stash`, and open the task again.")
    return task.commit, merged.tree


async def close_worktrees(repo: Repository, run: str) -> tuple[int, list[Path]]:
    """Remove a run's worktrees. Returns how many, and those kept for their unsubmitted work."""
    pool, removed, kept = await _plain_pool(repo), 0, []
    for state_dir in sorted(_folder(repo, run).glob("*.side")):
        files = SlotFiles(0, state_dir.with_suffix("") / project_name(repo), state_dir)
        if await _has_unsubmitted_work(pool, files):
            kept.append(files.root)
        else:
            await pool.remove(files, pool.slot_at(files, "").state)
            remove(state_dir)
            removed += 1
    return removed, kept


async def _has_unsubmitted_work(pool: Pool, files: SlotFiles) -> bool:
    if not (opened := _load(files)):
        return False
    tree = await pool.slot_at(files, opened.head).snapshot()
    return tree not in (opened.start, opened.submitted)


async def _plain_pool(repo: Repository) -> Pool:
    """For reading and removing worktrees, which needs no setup and no sandbox."""
    return Pool(repo, await Provision.read(repo, None), "by hand")


def _folder(repo: Repository, run: str) -> Path:
    return pool_folder(repo) / "open" / run


def _files(repo: Repository, run: str, id: str | None) -> SlotFiles:
    name = "head" if id is None else f"task-{hashlib.sha256(utf8(id)).hexdigest()[:8]}"
    folder = _folder(repo, run)
    return SlotFiles(0, folder / name / project_name(repo), folder / f"{name}.side")


def _load(files: SlotFiles) -> _Opened | None:
    path = files.state_dir / FILE
    return (
        _OPENED.validate_json(path.read_bytes()) if path.exists() and files.root.exists() else None
    )


def _store(files: SlotFiles, opened: _Opened) -> None:
    write_atomically(files.state_dir / FILE, _OPENED.dump_json(opened))
