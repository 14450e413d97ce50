"""Which of a run's commits go out through `accept` or `pr`, when some tasks are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from braidwork.core.errors import UserError
from braidwork.orchestrator.storage.acceptances import Acceptance
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.merging.landing import REVERTED, landings_on, revert_id
from braidwork.workspaces.merging.rebuild import Rebuilder


@dataclass(frozen=True)
class Selection:
    since: str
    head: str
    kept: dict[str, str]
    """The tasks that go out, with their commits, in order."""
    left_out: tuple[str, ...]
    """Now or by an earlier `accept`."""
    omitted: dict[str, str]
    """The commits after `since` that do not go out, with their tasks."""
    restored: tuple[str, ...]
    """The commits of tasks that were left out earlier, and that a follow-up brings back."""
    removed: tuple[str, ...]
    """The dropped tasks that went out earlier, and whose reverts go out now."""

    async def rebuild(self, rebuilder: Rebuilder, onto: str) -> str:
        """Return a commit with the selected work on `onto`, which has the work up to `since`."""
        for commit in self.restored:
            parent = await rebuilder.pool.repo.require_commit(f"{commit}^")
            onto = await rebuilder.replay(parent, commit, onto, {})
        return await rebuilder.replay(self.since, self.head, onto, self.omitted)


async def select(
    run: StoredRun, since: str, head: str, without: Sequence[str], earlier: Acceptance | None
) -> Selection:
    if run.journal.header.nested:
        cause = f"Run {run.id} was made inside another worker, and its work went to that one."
        raise UserError(cause, hint="Name the outer run.")
    state, before = run.state(), earlier.left_out if earlier else ()
    landed, omitted = dict[str, str](), dict[str, str]()
    for id, commit in await landings_on(run.repo, run.id, since, head):
        # A task and its revert both stay behind, so that dropped work is not in the history.
        task = id.removesuffix(REVERTED)
        if task != id and (task in landed or task in before):
            omitted |= dict.fromkeys(filter(None, [landed.pop(task, None), commit]), task)
        else:
            landed[id] = commit
    # A drop that has not been carried out still says that the user does not want the task.
    unwanted = [id for id in landed if id in state.tasks and state.tasks[id].fate]
    named = await _with_dependents(run, [*without, *unwanted], since)
    amended = {state.tasks[id].amends for id in landed if id in state.tasks and id not in named}
    back = {id: state.tasks[id].commit for id in before if id in amended and id not in named}
    still_out = [id for id in before if id not in back]
    out = named | await _with_dependents(run, still_out, run.journal.header.base)
    out -= back.keys()

    for id in without:
        if state.tasks[id].status == "merged" and id not in (*landed, *before):
            raise already_accepted(id)
    contained = (id for id, task in state.tasks.items() if task.brought and task.status == "empty")
    left_out = tuple(
        id for id in dict.fromkeys((*before, *landed, *contained, *without)) if id in out
    )
    restored = {id: commit for id, commit in back.items() if commit}
    kept = {id: commit for id, commit in landed.items() if id in state.tasks and id not in out}
    omitted |= {commit: id for id, commit in landed.items() if id in out}
    removed = tuple(id for id in state.tasks if revert_id(id) in landed)
    return Selection(
        since, head, restored | kept, left_out, omitted, tuple(restored.values()), removed
    )


async def last_merged(run: StoredRun, since: str, head: str, target: str) -> str:
    """The last commit of `since..head` that `target` has, as after a merge by hand; or `since`."""
    ours = (await run.repo.git("rev-list", "--first-parent", head, f"^{since}")).split()
    lacking = set((await run.repo.git("rev-list", head, f"^{since}", f"^{target}")).split())
    return next((commit for commit in ours if commit not in lacking), since)


def already_accepted(id: str) -> UserError:
    cause = f"{id} has been accepted already, so it cannot be left out."
    return UserError(cause, hint="Undo it with `git revert`.")


async def _with_dependents(run: StoredRun, ids: Sequence[str], had: str) -> set[str]:
    """These tasks, and all that need them or were branched from them."""
    state, waiting, found = run.state(), list(ids), set[str]()
    while waiting:
        if (id := waiting.pop()) not in found:
            state.require_task(id)
            found.add(id)
            waiting += [*state.dependents[id], *await _branched_from(run, id, had)]
    return found


async def _branched_from(run: StoredRun, id: str, had: str) -> list[str]:
    """The branches given to `merge` that share a commit which came into the run with this one."""
    repo, tasks = run.repo, run.state().tasks
    works = {o: t.work.commit for o, t in tasks.items() if t.brought and t.work and t.work.commit}
    if not (work := works.pop(id, None)):
        return []
    landing = tasks[id].landing
    earlier = [had, *([f"{landing.commit}^"] if landing and landing.commit else [])]
    own = set((await repo.git("rev-list", work, "--not", *earlier)).split())
    return [o for o, its in works.items() if await repo.git.maybe("merge-base", work, its) in own]
