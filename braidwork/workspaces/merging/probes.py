"""Cheap stand-ins for the whole check, to find the change that broke it."""

from collections.abc import Sequence
from dataclasses import dataclass

from braidwork.workspaces.merging import blame
from braidwork.workspaces.merging.checks import Checker
from braidwork.workspaces.runners.results import Case

MOST_TESTS = 20
"""How many of the failing tests a probe runs. More would seldom point at another change."""


@dataclass(frozen=True)
class Probe:
    checker: Checker
    command: str
    tests: tuple[Case, ...] | None = None
    """The only tests to run and to look at. With None, the command's own verdict counts."""

    async def passes(self, commit: str, *, confirm: bool = False) -> bool:
        verdict = await self.checker.run(self.command, commit, confirm=confirm, only=self.tests)
        if self.tests is None:
            return verdict.passed
        return verdict.results.failed.keys().isdisjoint(test.name for test in self.tests)

    async def first_failure(self, head: str, commits: Sequence[str]) -> int | None:
        """Find the commit at which it starts to fail. None if it ends green, or starts red."""
        if await self.passes(commits[-1]):
            return None
        index = await blame.first_failure(len(commits), lambda at: self.passes(commits[at]))
        return index if index or await self.passes(head) else None

    async def tells_apart(self, good: str, bad: str) -> bool:
        """Check that it fails on `bad` alone. A test that needs others fails on both."""
        return not await self.passes(bad, confirm=True) and await self.passes(good)
