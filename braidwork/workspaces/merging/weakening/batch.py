"""The commits that are about to land, with the results from before and after them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from braidwork.workspaces.merging.checks import Checker
from braidwork.workspaces.merging.landing import Flag, Landing
from braidwork.workspaces.patches import Patch, patches
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.runners.results import MOST_NAMES, Case, Results


@dataclass(frozen=True)
class Audit:
    flags: list[Flag] = field(default_factory=list)
    accounted_for: set[str] = field(default_factory=set)

    def added_to(self, landing: Landing) -> Landing:
        titles = tuple(sorted(self.accounted_for)[:MOST_NAMES])
        return replace(landing, flags=tuple(self.flags), accounted_for=titles)


@dataclass(frozen=True, eq=False)
class Step:
    """One task's commit."""

    parent: str
    commit: str
    patches: tuple[Patch, ...]
    audit: Audit = field(default_factory=Audit)


@dataclass(frozen=True)
class Batch:
    checker: Checker
    check: str
    head: str
    commits: Sequence[str]
    before: Results
    after: Results
    protected: bool
    """Whether the run protects any files."""
    _texts: dict[tuple[str, str], str] = field(default_factory=dict)

    @property
    def repo(self) -> Repository:
        return self.checker.pool.repo

    @property
    def top(self) -> str:
        return self.commits[-1]

    async def steps(self) -> list[Step]:
        parents = dict(zip(self.commits, [self.head, *self.commits], strict=False))
        diffs = await patches(self.repo, {new: (old, new) for new, old in parents.items()})
        return [Step(parents[commit], commit, diffs[commit]) for commit in self.commits]

    async def run(self, commit: str, only: Iterable[Case] | None) -> Results:
        return (await self.checker.run(self.check, commit, only=only)).results

    async def text(self, commit: str, path: str) -> str:
        if (commit, path) not in self._texts:
            data = await self.repo.read_file(commit, path) or b""
            self._texts[commit, path] = data.decode(errors="replace")
        return self._texts[commit, path]
