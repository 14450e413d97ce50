"""Getting a run that has stopped ready to resume. Executing it is then the same as a start."""

from dataclasses import replace
from pathlib import Path

from braidwork.core.errors import UserError
from braidwork.orchestrator.backend import Backend
from braidwork.orchestrator.config.settings import Settings, from_environment, from_file
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.preflight import Consent, Launch, plan_of_sources
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.scheduling.state import TaskState
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.storage.trace_recovery import recover_trace
from braidwork.workspaces.checkouts import holder_of
from braidwork.workspaces.merge_sources import read_source_again


async def prepare_resume(
    run: StoredRun,
    backend: Backend,
    changes: Settings,
    objects: PythonObjects,
    consent: Consent,
    *,
    retry_failed: bool,
) -> None:
    """The run must be locked. It keeps its settings, except for flags, `prices` and `generated`."""
    run.journal.apply_changes(run.state, run.journal.append)
    for task in run.state().tasks.values():
        if task.brought and not task.fate and (task.repair or (retry_failed and task.failed)):
            await _read_source_again(run, task.spec.id)
    header, state, branch = run.journal.header, run.state(), run.names.branch
    if header.discarded or any(task.status == "merged" for task in state.tasks.values()):
        head = await run.head()
        if missing := await run.unlanded(state, head):
            run.journal.append(missing)
            state = run.state()
    if holder := await holder_of(run.repo, branch):
        cause = f"{branch} is checked out in {holder.path}, and must not move under you."
        raise UserError(cause, hint="Switch to another branch there first.")

    file = from_file(run.repo.root, run.repo.folder)
    known = header.settings.generated.items()
    edited = dict(entry for entry in file.generated.items() if entry not in known)
    tables = Settings(prices=file.prices, generated=edited)
    await consent.ensure_trusted(run.repo, tables)
    left = [
        task
        for task in state.tasks.values()
        if not (task.done or task.fate) and (retry_failed or not task.failed)
        if task.is_unheard or not (task.finished or task.by_hand or task.submitted)
    ]
    coding = tuple(task.spec for task in left if _needs_a_coder(task))
    launch = Launch(run.repo, header, tuple(task.spec for task in left), objects, coding=coding)
    launch = launch.with_settings(tables.under(from_environment()).under(changes))
    launch.registry.ensure_known(launch.tasks, "The plan")
    await backend.prepare(await backend.inspect(launch), Consent())

    run.journal.update(settings=launch.header.settings, discarded=False, **objects.names)
    recover_trace(run)


def _needs_a_coder(task: TaskState) -> bool:
    """Even a command or a branch needs one once it has been sent back."""
    sent_back = task.repair == "coder" or task.is_unheard or (task.comments and task.failed)
    return bool(sent_back or (task.spec.prompt and not task.brought))


async def _read_source_again(run: StoredRun, id: str) -> None:
    """The user may have fixed a held branch. If it cannot be read again, its ref is used."""
    repo, names, header = run.repo, run.names, run.journal.header
    head = await repo.resolve(names.branch_ref) or header.base
    facts = (fact for fact in run.journal.facts() if isinstance(fact, Planned))
    *_, (plan, before) = ((one, work) for one in facts for work in one.brought if work.id == id)
    name = plan.origin or id
    place = header.places.get(id) or (name if Path(name).is_absolute() else None)
    source = await read_source_again(repo, name, Path(place) if place else None, head)
    if source and source.commit != before.commit and not plan.amends:
        await repo.keep(names.ref(id), source.commit, archive=names.archive(id))
        spec = next(task for task in plan.tasks if task.id == id)
        brought = plan_of_sources([replace(source, name=id)]).brought
        run.journal.append(replace(plan, tasks=(spec,), brought=brought, added=True))
