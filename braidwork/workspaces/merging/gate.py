"""Runs the check for the queue, and compares each result with that of the branch's head."""

from collections.abc import Sequence

import anyio

from braidwork.core.errors import UserError
from braidwork.workspaces import outside_paths
from braidwork.workspaces.merging import judging
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.judging import Objection
from braidwork.workspaces.merging.kept_results import KeptResults
from braidwork.workspaces.merging.probes import Probe, samples
from braidwork.workspaces.merging.weakening import audit_batch
from braidwork.workspaces.merging.weakening.batch import Audit, Batch
from braidwork.workspaces.merging.weakening.source import may_have_tests
from braidwork.workspaces.runners.results import Results


class RedBase(UserError):
    pass


class Gate:
    def __init__(
        self, checker: Checker, check: str | None, quick_check: str | None, allow_red_base: bool
    ) -> None:
        self.checker, self.check = checker, check or ""
        self.green = False
        """Whether the check is known to pass on the head."""
        self._quick_check, self._allow_red_base = quick_check, allow_red_base
        self._repo = checker.pool.repo
        self._head_check_lock = anyio.Lock()
        self._red_base: RedBase | None = None
        self._is_fitted = False

    @property
    def _kept(self) -> KeptResults:
        return KeptResults(self.checker, self.check)

    async def check_head(self, head: str, *, resumed: bool) -> None:
        """Check the head. Raises RedBase if it fails before any task could have caused that."""
        async with self._head_check_lock:
            if not self.check or self.green:
                return
            verdict = await self.checker.run(self.check, head)
            if not (resumed and self._allow_red_base and verdict.results.failed):
                verdict = await self.checker.run(self.check, head, confirm=True)
            if not self._is_fitted:
                await self.checker.fit_to(verdict)
                self._is_fitted = True
                verdict = await self.checker.run(self.check, head)
            self.note_head(verdict.tree)
            if not (verdict.passed or self._allow_red_base):
                outside = await outside_paths.explain(self._repo, head)
                self._red_base = _red_base(verdict, outside, resumed=resumed)
                raise self._red_base

    def note_head(self, tree: str) -> None:
        """Take note of the head's tree, after it has been checked."""
        verdict = self.checker.cached(self.check, tree)
        if verdict and verdict.passed:
            self.green, self.checker.keep_going = True, False
            self._kept.store(tree, verdict.results)

    async def objection(
        self, commit: str, head: str, *, confirm: bool, resumed: bool
    ) -> Objection | None:
        """Say why a commit may not follow the head. With `confirm`, rule out a flaky failure."""
        if not self.check:
            return None
        objection = await self._judge(await self.checker.run(self.check, commit), head, resumed)
        if objection and confirm and not await self.reproducing(objection, commit, head):
            verdict = await self.checker.run(self.check, commit, confirm=True)
            return await self._judge(verdict, head, resumed)
        return objection

    def probes(self, objection: Objection) -> list[Probe]:
        """List the cheap ways in which a failure might be reproduced."""
        probes = []
        if self._quick_check and self._quick_check != self.check:
            probes.append(Probe(self.checker, self._quick_check))
        return probes + [Probe(self.checker, self.check, some) for some in samples(objection.tests)]

    async def reproducing(self, objection: Objection, commit: str, head: str) -> Probe | None:
        for probe in self.probes(objection):
            if await probe.tells_apart(head, commit):
                return probe
        return None

    async def audit(self, head: str, commits: Sequence[str], *, protected: bool) -> list[Audit]:
        """Find how each of the commits, which are about to land, weakens the tests."""
        if self.check:
            after = (await self.checker.run(self.check, commits[-1])).results
            before = await self._results_on(head, after)
            if before.ran:
                batch = Batch(self.checker, self.check, head, commits, before, after, protected)
                return await audit_batch(batch)
        return [Audit() for _ in commits]

    async def _judge(self, verdict: Verdict, head: str, resumed: bool) -> Objection | None:
        async with self._head_check_lock:  # wait for the base's verdict, if it is being checked
            if self._red_base:
                raise self._red_base
        if not verdict.passed:
            await self.check_head(head, resumed=resumed)  # which can change how the check runs
            verdict = await self.checker.run(self.check, verdict.commit)
        if verdict.passed:
            return judging.no_tests_ran(verdict, await self._results_on(head, verdict.results))
        if self.green:
            return Objection.to(verdict)
        return judging.regression(verdict, await self.checker.run(self.check, head))

    async def _results_on(self, head: str, after: Results) -> Results:
        """Get the head's results to compare with `after`, running the check only if need be."""
        tree = await self._repo.tree_of(head)
        if verdict := self.checker.cached(self.check, tree):
            return verdict.results
        kept = self._kept.load(tree)
        if kept and bool(kept.ran) == bool(after.ran) and kept.ran.keys() <= after.ran.keys():
            return kept  # otherwise a task would be blamed for what may be a change in the machine
        report = self.checker.test_report
        if after.cases or report or (report is None and await may_have_tests(self._repo, head)):
            verdict = await self.checker.run(self.check, head)
            self.note_head(tree)
            return verdict.results
        return Results()


def _red_base(verdict: Verdict, outside: str, *, resumed: bool) -> RedBase:
    if verdict.setup_failed:
        hint = "The check has not run. Fix the setup command, or give another with --setup."
        return RedBase(verdict.output, hint=hint)
    when = "on the run's branch as it stands" if resumed else "before any task had merged"
    details, hint = (
        Objection.to(verdict).details,
        "If the goal is to make it pass, add --allow-red-base.",
    )
    if verdict.results.failed:
        hint = "Or add --allow-red-base: these tests may then fail, and no others."
    elif verdict.exited_ok:
        hint = 'To go by its exit code alone, add --test-report "".'
    return RedBase(
        f"The check `{verdict.command}` {verdict.ending} {when}:\n{details}\n{outside}",
        hint=f"Fix the check or the setup. {hint}",
    )
