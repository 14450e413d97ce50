"""Bringing a run's branch into the user's. Nothing else in braidwork changes their checkout."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few, plural
from braidwork.orchestrator import recheck, starting_point
from braidwork.orchestrator.leaving_out import Selection, already_accepted, last_merged, select
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.acceptances import Acceptance
from braidwork.orchestrator.storage.journal import Check
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces import checkouts
from braidwork.workspaces.fast_forward import Move
from braidwork.workspaces.merging.checks import Verdict, rewrite_warning
from braidwork.workspaces.merging.conflicts import Conflict

PUT_AWAY = (
    "The run started with your uncommitted changes to {files}. "
    "They were left out, since the checkout of {target} no longer has them as they were."
)


@dataclass(frozen=True)
class Resolved:
    """A file that git could not merge into the target."""

    path: str
    resolved_by: str
    doubts: tuple[str, ...] = ()
    """Why a merge by rule is only plausible, and not sure."""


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
    removed: tuple[str, ...] = ()
    """The tasks that were accepted earlier and then dropped, and that the target no longer has."""
    committed: tuple[str, ...] = ()
    """The files whose uncommitted changes the run started from, and that are now committed."""


Confirm = Callable[[Accepted], Awaitable[None]]
"""Is shown what `accept` is about to do, if it resolved conflicts. Raises to refuse that."""


async def accept(
    run: StoredRun,
    without: Sequence[str],
    squash: bool,
    on_verdict: Callable[[Verdict], None],
    confirm: Confirm | None,
    message: str | None,
) -> Accepted:
    """Raises UserError if the checkout is not ready, and FatalError if it conflicts or is red."""
    async with run.accepting():
        repo, header, squash = run.repo, run.journal.header, squash or message is not None
        forward = acceptances.fast_forward_of(run.repo, run.id)
        await forward.recover()
        head = await run.head()
        target = header.target or await repo.branch_named("HEAD")
        checkouts.ensure_at_rest(repo, target)
        old = await _commit_of(run, target)
        if head == header.base and run.live:
            raise UserError(f"Run {run.id} is still going.", hint="Wait until a task has merged.")
        if head == header.base:
            raise FatalError(f"Run {run.id} has no merged work to accept.")
        earlier = await acceptances.in_effect(run)
        since, equivalent = await _what_is_new(run, head, old, earlier)
        chosen = await select(run, since, head, without, earlier)
        kept, left_out = tuple(chosen.kept), chosen.left_out
        for id in without:
            if (commit := run.state().tasks[id].commit) in chosen.omitted and await repo.contains(
                old, commit
            ):
                raise already_accepted(id)
        if since == head:
            if earlier and await acceptances.is_reverted(run, earlier):
                cause = f"Run {run.id} was accepted, and later commits undid that."
                raise UserError(cause, hint="To get its work back, `git revert` those commits.")
            return Accepted(target, old, old, (), earlier.left_out if earlier else ())
        if await repo.contains(old, head):  # the user merged it by hand
            acceptances.record(run, Acceptance(head, head), after=earlier)
            return Accepted(target, old, old, (), ())
        if chosen.omitted and not (kept or chosen.removed):
            gone = few(list(dict.fromkeys(chosen.omitted.values())))
            raise FatalError(f"Without {gone}, run {run.id} has nothing left to accept.")

        rebuilder = await recheck.rebuilder_for(run)
        pool, footing = rebuilder.pool, starting_point.Footing(old)
        if not earlier and equivalent == old:
            footing = await starting_point.for_accept(repo, header, old, target)
            equivalent = footing.commit
        new = await chosen.rebuild(rebuilder, equivalent)
        if not (squash or await repo.contains(new, old)):
            await _ensure_merge_is_allowed(run)
        text = message.strip() + "\n" if message else _message(run, kept, squash)
        # A task may have overwritten the included work, so a squash must not swallow its commit.
        below = footing.commit if squash else old
        new = await rebuilder.onto(below, new, text, squash=squash, hint=_sync_hint(run))
        move = Move(target, old, new, footing.commit, is_first=old == header.empty_root)
        await forward.ensure_possible(move)  # before the user waits for the check

        checking = new != old and await recheck.is_due(run, new)
        conflicts = _by_file(rebuilder.resolved)
        accepted = Accepted(
            target, old, new, kept, left_out, checking, conflicts, (), chosen.removed, footing.taken
        )
        if conflicts and confirm and new != old:
            await confirm(accepted)
        warnings = await _upstream_warnings(run, target) + await _goal_warnings(run)
        if footing.missing:
            warnings += (PUT_AWAY.format(files=few(footing.missing), target=target or "HEAD"),)
        last: Check | Verdict | None = run.journal.last_check(await repo.tree_of(new))
        if checking:
            last = await recheck.ensure_green(run, pool, new, old, target or "HEAD", on_verdict)
        accepted = replace(accepted, warnings=(*_check_warnings(last), *warnings))

        # Nothing is written after the move, so nothing can fail once the target has the work.
        if header.discarded:
            run.journal.update(discarded=False)
        acceptances.record(run, Acceptance(head, new, left_out, old), after=earlier)
        await forward.move(move)
        return accepted


def _by_file(conflicts: Sequence[Conflict]) -> tuple[Resolved, ...]:
    """A file can be in conflict in several commits, and the doubts about each of them stand."""
    files: dict[str, Resolved] = {}
    for one in sorted(conflicts, key=lambda one: one.path):
        earlier = files[one.path].doubts if one.path in files else ()
        doubts = tuple(dict.fromkeys(earlier + one.doubts))
        files[one.path] = Resolved(one.path, one.resolved_by or "", doubts)
    return tuple(files.values())


async def selection_for(run: StoredRun, without: Sequence[str]) -> Selection:
    """What `accept` would bring in now."""
    earlier, target = await acceptances.in_effect(run), run.journal.header.target
    head = await run.head()
    since, _ = await _what_is_new(run, head, await _commit_of(run, target), earlier)
    return await select(run, since, head, without, earlier)


async def _what_is_new(
    run: StoredRun, head: str, target: str, earlier: Acceptance | None
) -> tuple[str, str]:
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
    if (merged := await last_merged(run, since, head, target)) not in (since, head):
        since = merged
    return since, since if await repo.contains(target, since) else equivalent


async def discard(run: StoredRun) -> str:
    """Drop a run's branch, and return the commit that it was on. A ref still keeps that."""
    async with run.held(), run.accepting():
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
    root = run.journal.header.empty_root
    if root and target and await checkouts.holder_of(run.repo, target):  # it has no commit yet
        return root
    hint = f"Merge it where you want it: `git merge {run.names.branch}`."
    raise UserError(f"The run started from {target}, and that branch is gone.", hint=hint)


async def _ensure_merge_is_allowed(run: StoredRun) -> None:
    if await run.repo.git.maybe("config", "merge.ff") == "only":
        cause = "Your branch has moved on, and with merge.ff = only it takes no merge commit."
        raise UserError(cause, hint=f"{_sync_hint(run)} Or use --squash.")


def _sync_hint(run: StoredRun) -> str:
    return f"Run `braidwork sync {run.id}`, resume the run if it has ended, and accept again."


def _check_warnings(check: Check | Verdict | None) -> Iterator[str]:
    if check and check.changed:
        yield rewrite_warning(check.command, check.changed)
    if check and not check.passed:
        yield f"The check `{check.command}` fails on what is accepted, which allow_red_base allows."


async def _goal_warnings(run: StoredRun) -> tuple[str, ...]:
    verdict = (await report_of(run)).verdict
    if verdict and verdict.met is False:
        return (f"The goal is not met. Missing:\n{verdict.shortfall}",)
    is_unverified = run.state().awaits_verdict or (verdict and verdict.met is None)
    return ("The goal is unverified.",) if is_unverified else ()


async def _upstream_warnings(run: StoredRun, target: str | None) -> tuple[str, ...]:
    """As of the user's last fetch."""
    upstream = target and await run.repo.git.maybe(
        "rev-parse", "--abbrev-ref", f"{target}@{{upstream}}"
    )
    if not upstream:
        return ()
    count = int(
        await run.repo.git("rev-list", "--count", f"refs/heads/{target}..{target}@{{upstream}}")
    )
    return (f"{upstream} has {plural(count, 'commit')} that {target} lacks.",) if count else ()


def _message(run: StoredRun, kept: Sequence[str], squash: bool) -> str:
    tasks, goal = run.state().tasks, run.journal.header.goal
    titles = [tasks[id].spec.headline for id in kept if id in tasks]
    subject = goal or few(titles) if squash else f"Merge {run.names.branch}"
    return run.names.message(None, subject, "\n".join(f"- {title}" for title in titles))
