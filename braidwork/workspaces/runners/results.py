"""What a run of a check says about each test. The check's own code can write any of it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from braidwork.core.text import utf8

Outcome = Literal["passed", "failed", "skipped"]
MOST_NAMES = 5_000
"""How many failing tests are stored by name."""
LONGEST_NAME = 1_000
LONGEST_MESSAGE = 1_500
LONGEST_PATTERN = 20_000


@dataclass(frozen=True)
class Case:
    """One test's result."""

    name: str
    outcome: Outcome
    title: str = ""
    """What the source calls it: the name without its file, class or parameters."""
    file: str = ""
    """From the repository's root, if the runner says."""
    selector: str = ""
    """What the runner needs to run it alone. Empty stands for its whole file."""
    message: str = ""
    prefix: str = ""
    """For a file or class that failed as a whole: how the names of its tests start."""
    runner: str = ""
    start: int = 0
    """Which of the check's starts of a runner gave it."""

    def cleaned(self, runner: str, root: Path) -> "Case":
        """Bound and escape its texts, and drop the worktree's path, which differs between runs."""

        def clean(text: str) -> str:
            text = text.replace(f"{root}/", "")[:LONGEST_NAME]
            return text if text.isprintable() else repr(text)[1:-1]

        message = utf8(self.message.replace(f"{root}/", "").strip()).decode()
        if len(message) > LONGEST_MESSAGE:
            half = LONGEST_MESSAGE // 2
            message = f"{message[:half]}\n[cut]\n{message[-half:]}"
        return replace(
            self,
            name=clean(self.name),
            title=clean(self.title),
            file=clean(self.file),
            selector=clean(self.selector),
            prefix=clean(self.prefix),
            message=message if self.outcome == "failed" else "",
            runner=runner,
        )


@dataclass(frozen=True)
class Report:
    """What one start of one runner gave."""

    cases: Sequence[Case]
    finished: bool = True


@dataclass(frozen=True)
class Results:
    """The results of all the runners that a check started. Empty if it started none."""

    cases: Mapping[str, Case] = field(default_factory=dict)
    finished: bool = True
    """False if a runner started, and ended before its tests did."""
    recovered: Mapping[str, Case] = field(default_factory=dict)
    """The failures of tests that passed in a later start of a runner. `cases` has them too."""

    def after_retries(self) -> "Results":
        """Take each later pass for a retry, which makes up for the failure."""
        passes = {n: replace(c, outcome="passed", message="") for n, c in self.recovered.items()}
        return replace(self, cases={**self.cases, **passes})

    def namesakes(self, name: str) -> int:
        """Count the tests that `numbered` has told apart from this one, and itself."""
        shared, count = re.sub(r" #\d+$", "", name), 1
        while shared in self.cases and f"{shared} #{count + 1}" in self.cases:
            count += 1
        return count

    def named(self, *outcomes: Outcome) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if case.outcome in outcomes}

    @cached_property
    def failed(self) -> dict[str, Case]:
        return self.named("failed")

    @cached_property
    def ran(self) -> dict[str, Case]:
        return self.named("passed", "failed")


def by_name(cases: Iterable[Case]) -> dict[str, Case]:
    """Index cases. Of two with one name, a failure counts over a pass, and that over a skip."""
    weight = {"skipped": 0, "passed": 1, "failed": 2}
    found: dict[str, Case] = {}
    for case in cases:
        if weight[case.outcome] > weight[found.setdefault(case.name, case).outcome]:
            found[case.name] = case
    return found


def numbered(cases: Iterable[Case]) -> list[Case]:
    """Tell different tests with one name apart by their order, so that none hides another."""
    seen, found = Counter[str](), []
    for case in cases:
        seen[case.name] += 1
        number = seen[case.name]
        found.append(replace(case, name=f"{case.name} #{number}") if number > 1 else case)
    return found


def pattern_for(cases: Sequence[Case]) -> str:
    """Make a regular expression for the cases' selectors, or for all tests if that is too long."""
    escaped = {re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", case.selector) for case in cases}
    pattern = f"^({'|'.join(sorted(escaped))})$"
    return pattern if len(pattern) <= LONGEST_PATTERN else "."


@dataclass(frozen=True)
class Adapter:
    parse: Callable[[str], Report]
    """Reads what the runner's hook wrote. Raises ValueError if that is malformed."""
    select: Callable[[Sequence[Case]], str]
    """Makes the text that tells the hook to run only these tests."""
