"""Bringing a run's branch into the user's. Nothing else in braidwork changes their checkout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.orchestrator.documents import nearest
from braidwork.orchestrator.runs import Run
from braidwork.orchestrator.settings import from_environment
from braidwork.workspaces import checkouts
from braidwork.workspaces.checks import Checker, Verdict
from braidwork.workspaces.landing import landed_on
from braidwork.workspaces.pool import Pool
from braidwork.workspaces.provision import Provision
from braidwork.workspaces.rebuild import Rebuilder
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox


@dataclass(frozen=True)
class Accepted:
    target: str | None
    """None for a detached HEAD."""
    old: str
    new: str
    tasks: tuple[str, ...]
    left_out: tuple[str, ...]
    checked_again: bool = False


async def accept(
    run: Run,
    *,
    without: Sequence[str] = (),
    squash: bool = False,
    on_verdict: Callable[[Verdict], None] = lambda verdict: None,
) -> Accepted:
    """Raises UserError if the checkout is not ready, and FatalError if it conflicts or is red."""
    async with run.held():
        repo, header = run.repo, run.journal.header
        target, settings = header.target, header.settings
        head = await run.head()
        checkouts.ensure_at_rest(repo, target)
        old = await _commit_of(run, target)
        landed = await landed_on(repo, run.id, header.base, head)
        left_out = await _left_out(run, landed, without)
        kept = tuple(id for id in landed if id not in left_out)
        if head == header.base or (landed and not kept):
            raise FatalError(f"Run {run.id} has no merged work{' left' * bool(landed)} to accept.")
        if await repo.contains(old, head):
            return Accepted(target, old, old, (), ())

        sandbox = await Sandbox.choose(repo, settings.under(from_environment()).policy)
        pool = Pool(repo, await Provision.read(repo, settings.setup), run.id, sandbox)
        rebuilder = await Rebuilder.of(pool, checked=bool(settings.check))
        new = await rebuilder.without(header.base, head, {landed[id]: id for id in left_out})
        new = await rebuilder.onto(old, new, _message(run, kept, squash), squash=squash)
        if new == old:
            return Accepted(target, old, old, (), left_out)

        holder = await checkouts.holder_of(repo, target) if target else None
        there = await Repository.discover(holder.path) if holder else None if target else repo
        if there:
            await checkouts.ensure_out_of_the_way(there, old, new)
        unseen = bool(settings.check) and await repo.tree_of(new) != await repo.tree_of(head)
        if settings.check and unseen:
            checker = Checker(pool, settings.check_timeout, on_verdict)
            _ensure_passed(await checker.run(settings.check, new, confirm=True), target)
        if await _commit_of(run, target) != old or (there and await there.resolve("HEAD") != old):
            raise UserError(f"{target or 'HEAD'} moved meanwhile.", hint="Accept again.")
        if there:
            await checkouts.fast_forward(there, new)
        else:
            await repo.move(f"refs/heads/{target}", old=old, new=new)
        run.journal.update(accepted=new, accepted_head=head, left_out=left_out, discarded=False)
        return Accepted(target, old, new, kept, left_out, unseen)


async def discard(run: Run) -> str:
    """Drop a run's branch, and give the commit that it was on. A ref still keeps that."""
    async with run.held():
        repo, names, head = run.repo, run.names, await run.head()
        if holder := await checkouts.holder_of(repo, names.branch):
            cause = f"{names.branch} is checked out in {holder.path}."
            raise UserError(cause, hint="Switch to another branch there first.")
        await repo.move(names.discarded, old=await repo.resolve(names.discarded), new=head)
        await repo.delete([f"refs/heads/{names.branch}"])
        run.journal.update(discarded=True)
        return head


async def _commit_of(run: Run, target: str | None) -> str:
    if commit := await run.repo.resolve(f"refs/heads/{target}" if target else "HEAD"):
        return commit
    hint = f"Merge it where you want it: `git merge {run.names.branch}`."
    raise UserError(f"The run started from {target}, and that branch is gone.", hint=hint)


async def _left_out(run: Run, landed: dict[str, str], without: Sequence[str]) -> tuple[str, ...]:
    """The tasks named, and all that need them or were branched from them."""
    state, out = run.state(), set[str]()
    waiting = list(without)
    while waiting:
        if (id := waiting.pop()) not in state.tasks:
            raise UserError(f"The run has no task {id!r}.", hint=nearest(id, state.tasks, "ids"))
        if id in out:
            continue
        out.add(id)
        waiting += state.dependents[id]
        if state.tasks[id].brought and id in landed:
            for other, commit in landed.items():
                if await run.repo.contains(f"{commit}^2", f"{landed[id]}^2"):
                    waiting.append(other)
    return tuple(id for id in landed if id in out)


def _message(run: Run, kept: Sequence[str], squash: bool) -> str:
    tasks, goal = run.state().tasks, run.journal.header.goal
    titles = [tasks[id].spec.headline for id in kept if id in tasks]
    subject = goal or few(titles) if squash else f"Merge {run.names.branch}"
    return run.names.message(None, subject, "\n".join(f"- {title}" for title in titles))


def _ensure_passed(verdict: Verdict, target: str | None) -> None:
    if not verdict.passed:
        raise FatalError(
            f"The check `{verdict.command}` {verdict.ending} on what {target or 'HEAD'} would "
            f"become:\n{verdict.output}\n",
            hint=f"Nothing was changed. To see it: `git switch --detach {verdict.commit[:12]}`.",
        )
