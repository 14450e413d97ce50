"""Which of the tasks that the journal calls merged are still on the run's branch."""

from braidwork.orchestrator.scheduling.facts import Unlanded
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.refs import trailer_value


async def unlanded(run: StoredRun, state: State, head: str) -> Unlanded | None:
    """The merged tasks that `head` lacks. One whose commit was amended or rebased is still there.

    Read `state` before `head`, or a task that lands in between would seem to be missing.
    """
    merged = {
        id: task.landing.commit
        for id, task in state.tasks.items()
        if task.status == "merged" and task.landing
    }
    if not merged:
        return None
    base = run.journal.header.base
    commits = set((await run.repo.git("rev-list", head, f"^{base}")).split())
    if missing := [id for id, commit in merged.items() if commit not in commits]:
        rewritten = await landed_on(run.repo, run.id, base, head)
        missing = [id for id in missing if trailer_value(id) not in rewritten]
    return Unlanded(tuple(missing)) if missing else None
