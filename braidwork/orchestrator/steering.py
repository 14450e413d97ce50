"""Changing a run, live or ended: prepares `add`, `tell`, `drop` and `sync`, and sends a change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.backend import Warn
from braidwork.orchestrator.config.plan import expand, parse_plan, read_plan_with_notes
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.preflight import plan_of_sources
from braidwork.orchestrator.scheduling.commands import Add, Change, Drop, Tell, unused_id, work_in
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Planned
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import POLL_SECONDS
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.merge_sources import read_sources
from braidwork.workspaces.merging.landing import landings_on

PATIENCE_SECONDS = 5
"""How long to wait for a live run to apply a change. During the planner's turn it takes longer."""


@dataclass(frozen=True)
class Addition:
    id: str | None
    prompt: str | None
    command: str | None
    source: str | Path | None
    needs: Sequence[str]
    plan: str | Path | Mapping[str, Any] | None


async def send(run: StoredRun, change: Change) -> None:
    """Store a change. Whoever has the run applies it, and if nobody has, that is done here."""
    if run.journal.header.discarded:
        await run.head()  # which says how to get the branch back
    for commit in filter(None, (work.commit for work in work_in(change))):
        await run.repo.put(run.names.kept(commit), commit)
    change.fact(_with_pending(run))  # so that a mistake is refused now, and nothing is stored
    number = run.journal.add_command(change)
    with anyio.move_on_after(PATIENCE_SECONDS):
        while run.live and number in run.journal.pending_changes():
            await anyio.sleep(POLL_SECONDS)
    if not run.live:
        async with run.held():
            run.journal.apply_changes(run.state, run.journal.append)
            await run.keep_brought_work()


async def add(run: StoredRun, request: Addition, warn: Warn) -> Add:
    given = [request.prompt, request.command, request.source, request.plan]
    if given.count(None) != 3 or (request.id is None) == (request.plan is None):
        raise UserError(
            "`add` takes a task's id with one of a prompt, a command and a branch; or only a plan.",
            hint="Write `braidwork add --task ID --prompt TEXT`, or `braidwork add --plan FILE`.",
        )
    if request.id and request.source:
        planned = await _brought(run, request.id, str(request.source), request.needs)
        await _ensure_nothing_was_dropped_from(run, planned.brought[0], str(request.source))
        return Add(planned)
    ids = _with_pending(run).tasks
    if isinstance(request.plan, str | Path):
        plan, notes = read_plan_with_notes(_locate(run, request.plan), ids)
        where = str(request.plan)
        for note in notes:
            warn(note)
    else:
        texts = {"prompt": request.prompt, "command": request.command}
        document = request.plan or {"tasks": [{"id": request.id, "needs": request.needs, **texts}]}
        plan, where = parse_plan(dict(document), "The new task", ids), "The new task"
    header = run.journal.header
    if other := [
        name for name, value in plan.given().items() if getattr(header.settings, name) != value
    ]:
        cause = f"{where}: only tasks can be added, and it changes {few(other)}."
        raise UserError(cause, hint="Remove that. `braidwork resume` takes flags for settings.")
    objects = PythonObjects().resuming(header, plan)
    WorkerRegistry(header.settings, objects).ensure_known(plan.tasks, where)
    tasks = await expand(plan.tasks, run.repo, await _head(run), where)
    needs = [{"needs": tuple(dict.fromkeys((*task.needs, *request.needs)))} for task in tasks]
    tasks = tuple(task.model_copy(update=more) for task, more in zip(tasks, needs, strict=True))
    return Add(Planned(tasks, added=True))


async def tell(run: StoredRun, id: str, message: str) -> Tell:
    report, task = await report_of(run), run.state().require_task(id)
    if id in report.left_out and (out := set(task.spec.needs) & set(report.left_out)):
        cause = f"{id} was left out along with {few(sorted(out))}, which it needs."
        raise UserError(cause, hint="Send that task back first, and accept it.")
    return Tell(id, message)


async def drop(run: StoredRun, id: str) -> Drop:
    return Drop(id)


async def sync(run: StoredRun, source: str | None, warn: Warn) -> Add | None:
    """None if the run has those commits already, or has them in its queue."""
    state, target = _with_pending(run), run.journal.header.target
    name = source or target or "HEAD"
    commit = await run.repo.require_commit(source or (f"refs/heads/{target}" if target else "HEAD"))
    syncs = [task for task in state.tasks.values() if task.is_sync and not task.fate]
    coming = [task.work.commit for task in syncs if task.work and not (task.done or task.failed)]
    for holder in filter(None, [await _head(run), *coming]):
        if await run.repo.contains(holder, commit):
            warn(f"Run {run.id} already has all the commits of {name}.")
            return None
    id = next((task.spec.id for task in syncs if task.failed), None) or unused_id(state, "sync")
    # By its commit, so that uncommitted files in the user's checkout stay out.
    planned = await _brought(run, id, commit, ())
    spec = planned.tasks[0].model_copy(update={"title": f"Merge {name} into the run"})
    return Add(replace(planned, tasks=(spec,), origin=name, is_sync=True))


async def _brought(run: StoredRun, id: str, name: str, needs: Sequence[str]) -> Planned:
    places, target = {name: _locate(run, name)}, run.journal.header.target
    (source,) = await read_sources(run.repo, places, await _head(run), target)
    planned = plan_of_sources([replace(source, name=id)])
    spec = planned.tasks[0].model_copy(update={"needs": tuple(needs)})
    return replace(planned, tasks=(spec,), added=True, origin=str(source.place or name))


async def _ensure_nothing_was_dropped_from(run: StoredRun, work: AttemptEnded, name: str) -> None:
    """Git skips the commits that it has merged once, even if they were reverted since."""
    repo, header, tasks = run.repo, run.journal.header, _with_pending(run).tasks
    target = await repo.resolve(f"refs/heads/{header.target}") or header.base
    assert work.commit
    for id, landed in await landings_on(repo, run.id, header.base, await _head(run)):
        if id in tasks and tasks[id].fate and not await repo.contains(work.commit, landed):
            shared = await repo.git("merge-base", work.commit, landed)
            fork = await repo.git("merge-base", work.commit, f"{landed}^", target)
            if not await repo.contains(fork, shared):
                raise UserError(
                    f"{name} has commits of {id}, which was dropped, so git would skip them.",
                    hint=f"Make new ones with `git rebase --no-ff {fork[:12]}` on that branch, "
                    "and add it again.",
                )


def _with_pending(run: StoredRun) -> State:
    """The state as it will be once the changes before this one have been applied."""
    state = run.state()
    for change in run.journal.pending_changes().values():
        try:
            state = replay([change.fact(state)], state)
        except UserError:  # it will be refused when its turn comes
            continue
    return state


async def _head(run: StoredRun) -> str:
    return await run.repo.resolve(run.names.branch_ref) or run.journal.header.base


def _locate(run: StoredRun, path: str | Path) -> Path:
    return Path(path) if Path(path).exists() else run.repo.root / path
