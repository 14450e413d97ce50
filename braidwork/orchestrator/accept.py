"""Bringing a run's branch into the user's. Nothing else in braidwork changes their checkout."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.settings import from_environment
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.acceptances import Acceptance
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces import checkouts
from braidwork.workspaces.merging.checks import Checker, Verdict, rewrite_warning
from braidwork.workspaces.merging.judging import Objection, regression
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.merging.rebuild import Rebuilder
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision


@dataclass(frozen=True)
class Resolved:
    """A file that git could not merge into the target."""

    path: str
    resolved_by: str


@dataclass(frozen=True)
class Accepted:
    target: str | None
    """None for a detached HEAD."""
    old: str
    new: str
    tasks: tuple[str, ...]
    left_out: tuple[str, ...]
    checked_again: bool = False
    conflicts: tuple[Resolved, ...] = ()
    warnings: tuple[str, ...] = ()


Confirm = Callable[[Accepted], Awaitable[None]]
"""Is shown what `accept` is about to do, if it resolved conflicts. Raises to refuse that."""


async def accept(
    run: StoredRun,
    without: Sequence[str],
    squash: bool,
    on_verdict: Callable[[Verdict], None],
    confirm: Confirm | None,
) -> Accepted:
    """Raises UserError if the checkout is not ready, and FatalError if it conflicts or is red."""
    async with run.held():
        repo, header = run.repo, run.journal.header
        settings, forward = header.settings, acceptances.fast_forward_of(run.repo, run.id)
        await forward.recover()
        head = await run.head()
        target = header.target or await repo.branch_named("HEAD")
        checkouts.ensure_at_rest(repo, target)
        old = await _commit_of(run, target)
        if head == header.base:
            raise FatalError(f"Run {run.id} has no merged work to accept.")
        earlier = await acceptances.in_effect(run)
        since, equivalent = await _what_is_new(run, old, earlier)
        landed = await landed_on(repo, run.id, since, head)
        before = earlier.left_out if earlier else ()
        left_out = await _left_out(run, landed, without, before, had=since, target=old)
        kept = tuple(id for id in landed if id not in left_out)
        if since == head:
            if earlier and await acceptances.is_reverted(run, earlier):
                cause = f"Run {run.id} was accepted, and later commits undid that."
                raise UserError(cause, hint="To get its work back, `git revert` those commits.")
            return Accepted(target, old, old, (), before)
        if await repo.contains(old, head):  # the user merged it by hand
            acceptances.record(run, Acceptance(head, head), after=earlier)
            return Accepted(target, old, old, (), ())
        if landed and not kept:
            raise FatalError(f"Without {few(left_out)}, run {run.id} has nothing left to accept.")

        sandbox = await Sandbox.choose(repo, settings.under(from_environment()).policy)
        pool = Pool(repo, await Provision.read(repo, settings.setup), run.id, sandbox)
        rebuilder = await Rebuilder.of(pool, checked=bool(settings.check))
        dropped = {commit: id for id, commit in landed.items() if id in left_out}
        new = await rebuilder.replay(since, head, equivalent, dropped)
        new = await rebuilder.onto(old, new, _message(run, kept, squash), squash=squash)
        await forward.ensure_possible(target, old, new)  # before the user waits for the check

        last = run.journal.last_check(await repo.tree_of(new))
        known = last and (last.passed or settings.allow_red_base)
        checking = settings.check if new != old and not known else None
        conflicts = tuple(Resolved(*one) for one in sorted(rebuilder.resolved.items()))
        accepted = Accepted(target, old, new, kept, left_out, bool(checking), conflicts)
        if conflicts and confirm and new != old:
            await confirm(accepted)
        changed = last.changed if last else ()
        if checking:
            checker = Checker(
                pool,
                settings.check_timeout,
                on_verdict,
                test_report=settings.test_report,
                keep_going=settings.allow_red_base,
            )
            verdict = await checker.run(checking, new, confirm=True)
            if not verdict.passed:
                may_excuse = settings.allow_red_base and verdict.results.failed
                on_target = await checker.run(checking, old) if may_excuse else None
                _ensure_excused(verdict, on_target, target)
            changed = verdict.changed
        if changed and settings.check:
            accepted = replace(accepted, warnings=(rewrite_warning(settings.check, changed),))

        # Nothing is written after the move, so nothing can fail once the target has the work.
        if header.discarded:
            run.journal.update(discarded=False)
        acceptances.record(run, Acceptance(head, new, left_out, old), after=earlier)
        await forward.move(target, old, new)
        return accepted


async def _what_is_new(run: StoredRun, target: str, earlier: Acceptance | None) -> tuple[str, str]:
    """The run's last commit whose work the target has, and the target's equivalent of that commit.

    The two differ once commits have been rewritten: by an earlier `accept`, or by the user, who
    amended or rebased the base. A plain merge would then bring back what has since been undone.
    """
    repo, header = run.repo, run.journal.header
    since, equivalent = header.base, header.base
    if earlier:
        since, equivalent = earlier.head, earlier.commit
    elif header.on_target:
        equivalent = target
    return since, since if await repo.contains(target, since) else equivalent


async def discard(run: StoredRun) -> str:
    """Drop a run's branch, and return the commit that it was on. A ref still keeps that."""
    async with run.held():
        await acceptances.fast_forward_of(run.repo, run.id).recover()
        repo, names, head = run.repo, run.names, await run.head()
        if holder := await checkouts.holder_of(repo, names.branch):
            cause = f"{names.branch} is checked out in {holder.path}."
            raise UserError(cause, hint="Switch to another branch there first.")
        await repo.keep(names.discarded, head, archive=names.discarded_before)
        await repo.delete([names.branch_ref])
        run.journal.update(discarded=True)
        return head


async def _commit_of(run: StoredRun, target: str | None) -> str:
    if commit := await run.repo.resolve(f"refs/heads/{target}" if target else "HEAD"):
        return commit
    hint = f"Merge it where you want it: `git merge {run.names.branch}`."
    raise UserError(f"The run started from {target}, and that branch is gone.", hint=hint)


async def _left_out(
    run: StoredRun,
    landed: dict[str, str],
    without: Sequence[str],
    before: Sequence[str],
    *,
    had: str,
    target: str,
) -> tuple[str, ...]:
    """The tasks named now or before, and all that need them or were branched from them."""
    repo, state, out = run.repo, run.state(), set[str]()
    for id in without:
        on_target = state.require_task(id).status == "merged" and id not in before
        if id in landed:
            on_target = await repo.contains(target, landed[id])
        if on_target:
            cause = f"{id} has been accepted already, so it cannot be left out."
            raise UserError(cause, hint="Undo it with `git revert`.")
    waiting = [*without, *before]
    while waiting:
        if (id := waiting.pop()) in out:
            continue
        out.add(id)
        waiting += state.dependents[id]
        waiting += await _branched_from(run, id, had)
    contained = (id for id, task in state.tasks.items() if task.brought and task.status == "empty")
    now = (id for id in (*landed, *contained, *without) if id in out)
    return tuple(dict.fromkeys((*before, *now)))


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


def _message(run: StoredRun, kept: Sequence[str], squash: bool) -> str:
    tasks, goal = run.state().tasks, run.journal.header.goal
    titles = [tasks[id].spec.headline for id in kept if id in tasks]
    subject = goal or few(titles) if squash else f"Merge {run.names.branch}"
    return run.names.message(None, subject, "\n".join(f"- {title}" for title in titles))


def _ensure_excused(failure: Verdict, on_target: Verdict | None, target: str | None) -> None:
    """Raise unless the same tests fail on the target already."""
    objection: Objection | None = Objection.to(failure)
    if on_target and on_target.results.failed:
        objection = regression(failure, on_target)
    if objection:
        raise FatalError(
            f"The check `{failure.command}` {objection.ending} on what {target or 'HEAD'} would "
            f"become:\n{objection.details}\n",
            hint=f"Nothing was changed. To see it: `git switch --detach {failure.commit[:12]}`.",
        )
