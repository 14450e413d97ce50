"""Checks a commit that `accept` or `pr` has built from a run, and that the queue never saw."""

from collections.abc import Callable

from braidwork.core.errors import FatalError
from braidwork.orchestrator.config.settings import from_environment
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.judging import Objection, regression
from braidwork.workspaces.merging.rebuild import Rebuilder
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision


async def pool_for(run: StoredRun) -> Pool:
    """Worktrees with the run's setup and sandbox, for use while the run is not being executed."""
    repo, settings = run.repo, run.journal.header.settings
    sandbox = await Sandbox.choose(repo, settings.under(from_environment()).policy)
    return Pool(repo, await Provision.read(repo, settings.setup), run.id, sandbox)


async def rebuilder_for(run: StoredRun) -> Rebuilder:
    settings, pool = run.journal.header.settings, await pool_for(run)
    return await Rebuilder.of(pool, checked=bool(settings.check), generated=settings.generated)


async def is_due(run: StoredRun, commit: str) -> bool:
    settings, last = (
        run.journal.header.settings,
        run.journal.last_check(await run.repo.tree_of(commit)),
    )
    return bool(settings.check) and not (last and (last.passed or settings.allow_red_base))


async def ensure_green(
    run: StoredRun,
    pool: Pool,
    new: str,
    old: str,
    subject: str,
    on_verdict: Callable[[Verdict], None] = lambda verdict: None,
) -> Verdict:
    """Raise unless the check passes on `new`, or with a red base, fails only as on `old`."""
    settings = run.journal.header.settings
    command, is_lenient = settings.check or "", settings.allow_red_base
    checker = Checker(
        pool,
        settings.check_timeout,
        on_verdict,
        test_report=settings.test_report,
        keep_going=is_lenient,
    )
    if (verdict := await checker.run(command, new, confirm=True)).passed:
        return verdict
    await checker.fit_to(await checker.run(command, old))
    if (verdict := await checker.run(command, new, confirm=True)).passed:
        return verdict
    objection: Objection | None = Objection.to(verdict)
    if is_lenient and verdict.results.failed:
        before = await checker.run(command, old)
        objection = regression(verdict, before) if before.results.failed else objection
    if objection:
        failure = f"The check `{command}` {objection.ending}"
        if verdict.setup_failed:
            failure = "The setup failed"
        raise FatalError(
            f"{failure} on what {subject} would become:\n{objection.details}\n",
            hint=f"Nothing was changed. To see it: `git switch --detach {new[:12]}`.",
        )
    return verdict
