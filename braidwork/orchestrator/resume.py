"""Getting a run that has stopped ready to go on."""

from pathlib import Path

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.settings import Settings, from_environment, from_file
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.preflight import bringing, ensure_ready
from braidwork.orchestrator.scheduling.facts import Planned
from braidwork.orchestrator.storage.landed import unlanded
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.checkouts import holder_of
from braidwork.workspaces.merge_sources import read_source_again
from braidwork.workspaces.sandbox.policy import Sandbox


async def prepare_resume(run: StoredRun, flags: Settings, *, retry_failed: bool) -> None:
    """Get a run ready to resume. It keeps its settings, but for those given anew, and prices."""
    header, state, branch = run.journal.header, run.state(), run.names.branch
    if header.discarded or any(task.status == "merged" for task in state.tasks.values()):
        head = await run.head()
        if missing := await unlanded(run, state, head):
            run.journal.append(missing)
            state = run.state()
    if holder := await holder_of(run.repo, branch):
        cause = f"{branch} is checked out in {holder.path}, and must not move under you."
        raise UserError(cause, hint="Switch to another branch there first.")
    priced = Settings(prices=from_file(run.repo.root).prices)
    settings = header.settings.under(priced).under(from_environment()).under(flags)
    if not header.cluster:
        await Sandbox.choose(run.repo, settings.policy)
    left = [
        t.spec
        for t in state.tasks.values()
        if not (t.done or t.finished) and (retry_failed or not t.failed)
    ]
    kind = "plan" if header.kind == "goal" and header.answer is not None else header.kind
    await ensure_ready(header.model_copy(update={"settings": settings, "kind": kind}), left)
    sent_back = [
        task.spec
        for task in state.tasks.values()
        if task.repair == "coder" or (task.comments and task.failed and retry_failed)
    ]
    if sent_back and not header.cluster:
        registry = WorkerRegistry(settings)  # even a command or a branch then needs a coder
        await registry.ensure_usable(registry.required_backends(sent_back, planning=False))
    run.journal.update(settings=settings, discarded=False)
    for task in state.tasks.values():
        if retry_failed and task.failed and task.brought:
            await _bring_again(run, task.spec.id)


async def _bring_again(run: StoredRun, id: str) -> None:
    """The user may have mended what was held. If it cannot be read again, its ref serves."""
    repo, names, header = run.repo, run.names, run.journal.header
    head = await repo.resolve(names.branch_ref) or header.base
    place = Path(header.places[id]) if id in header.places else None
    plans = (fact for fact in run.journal.facts() if isinstance(fact, Planned))
    *_, before = (work.commit for plan in plans for work in plan.brought if work.id == id)
    if (source := await read_source_again(repo, id, place, head)) and source.commit != before:
        await repo.keep(names.ref(id), source.commit, archive=names.archive(id))
        run.journal.append(bringing([source]))
