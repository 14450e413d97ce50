"""Decides whether a check's verdict keeps a commit off the branch. Nothing here runs anything."""

import textwrap
from collections import Counter
from dataclasses import dataclass

from braidwork.core.text import few
from braidwork.workspaces.merging.checks import Verdict
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing
from braidwork.workspaces.runners.results import MOST_NAMES, Case, Results

MOST_MESSAGES = 5


@dataclass(frozen=True)
class Objection:
    """Why a commit may not land."""

    verdict: Verdict
    ending: str
    """What went wrong, as a phrase that follows the command's name."""
    tests: tuple[Case, ...] = ()
    """The failing tests that count against it."""

    @classmethod
    def to(cls, verdict: Verdict) -> "Objection":
        return cls(verdict, verdict.ending, tuple(verdict.results.failed.values()))

    @property
    def failures(self) -> str:
        """The failing tests by name, the first few with their messages."""
        lines = []
        for number, test in enumerate(self.tests[:20]):
            lines.append(f"FAILED {test.name}")
            if number < MOST_MESSAGES and test.message:
                lines.append(textwrap.indent(test.message, "    "))
        if len(self.tests) > 20:
            lines.append(f"and {len(self.tests) - 20:,} more")
        return "\n".join(lines)

    @property
    def details(self) -> str:
        return f"{self.failures}\n\n{self.verdict.output}".strip()

    def applies_to(self, other: Verdict) -> bool:
        """Check whether another run of the check has the same kind of fault."""
        if self.tests:
            return not other.results.failed.keys().isdisjoint(test.name for test in self.tests)
        if self.verdict.passed:  # but it ran no tests
            return not other.results.ran
        return not (other.exited_ok and other.results.finished)

    def landing(self, id: str, what: str, conflicts: tuple[Conflict, ...]) -> Landing:
        names = tuple(test.name for test in self.tests[:MOST_NAMES])
        failing = f" Failing: {few(names)}." if names else ""
        reason = f"{what} `{self.verdict.command}` {self.ending}.{failing}"
        return Landing(
            id,
            "check_failed",
            reason="It makes the setup command fail." if self.verdict.setup_failed else reason,
            output=self.verdict.output,
            conflicts=conflicts,
            failing_tests=names,
            failures=self.failures,
        )


def no_tests_ran(verdict: Verdict, before: Results) -> Objection | None:
    if before.ran and not verdict.results.ran:
        had = f"{len(before.ran):,} ran without this change"
        return Objection(verdict, f"{verdict.ending} but ran no tests, and {had}")
    return None


def regression(verdict: Verdict, head: Verdict) -> Objection | None:
    """Compare a failing verdict with that of a failing head, and object only to what is new."""
    if not head.results.cases:  # there is no telling one failure from another
        return None
    if new := _new_failures(verdict, head):
        return Objection(verdict, verdict.ending, new)
    if head.results.finished and not verdict.results.finished:
        return Objection(verdict, f"{verdict.ending}, and its tests did not finish")
    # With a report file, failing tests can explain the exit code: the same code is all there is.
    is_explained = verdict.results.failed or not head.results.failed or _has_hooks(head)
    if not verdict.exited_ok and (verdict.ending != head.ending or not is_explained):
        return Objection(verdict, f"{verdict.ending}, and no known failing test explains that")
    return no_tests_ran(verdict, head.results)


def _has_hooks(verdict: Verdict) -> bool:
    return any(case.runner for case in verdict.results.cases.values())


def _new_failures(verdict: Verdict, head: Verdict) -> tuple[Case, ...]:
    before, after = head.results, verdict.results
    moved = Counter(case.title for name, case in before.failed.items() if name not in after.cases)
    unloadable = tuple(case.prefix for case in before.failed.values() if case.prefix)
    # The head can have missed a test only if this run got past what stopped the head.
    now_finishes = after.finished and not before.finished
    now_goes_on = _has_hooks(head) and verdict.exited_ok and not head.exited_ok
    reached = {case.start for name, case in after.cases.items() if name in before.cases}
    new = []
    for name, case in after.failed.items():
        if name in before.failed and after.namesakes(name) >= before.namesakes(name):
            continue
        if name not in before.cases:
            is_later = now_goes_on and case.start not in reached
            if now_finishes or is_later or name.startswith(unloadable):
                continue  # the head never reached it
            if case.title and moved[case.title]:
                moved[case.title] -= 1
                continue
        new.append(case)
    return tuple(new)
