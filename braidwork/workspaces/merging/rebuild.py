"""Rewrites a run's commits for `accept`: without some tasks, on a newer target, or signed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging.conflicts import Conflict, combine
from braidwork.workspaces.merging.generated import Generated, regenerate
from braidwork.workspaces.merging.trees import sides
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool

FIELDS = "%P%x00%an%x00%ae%x00%ad%x00%s%x00%B"


@dataclass(frozen=True)
class Rebuilder:
    pool: Pool
    checked: bool
    generated: Generated
    sign: bool
    resolved: list[Conflict] = field(default_factory=list)
    """The conflicts that were resolved so far."""

    @classmethod
    async def of(cls, pool: Pool, *, checked: bool, generated: Generated) -> "Rebuilder":
        signs = await pool.repo.git.maybe("config", "--type=bool", "commit.gpgSign")
        return cls(pool, checked, generated, signs == "true")

    async def replay(self, base: str, head: str, tip: str, dropped: Mapping[str, str]) -> str:
        """Replay `base..head` onto `tip`, without the `dropped` commits, signing if configured."""
        if tip == base and not (dropped or self.sign):
            return head
        repo = self.pool.repo
        chain = await repo.git("rev-list", "--first-parent", "--reverse", head, f"^{base}")
        for commit in (commit for commit in chain.split() if commit not in dropped):
            shown = await repo.git("show", "-s", "--date=raw", f"--format=format:{FIELDS}", commit)
            parents, name, email, date, subject, message = shown.split("\0")
            first, *others = parents.split()
            if first == tip and not self.sign:
                tip = commit
                continue
            where = (
                f"without {few(list(dropped.values()))}" if dropped else "to your branch as it is"
            )
            problem = f"{subject!r} does not apply {where}"
            hint = f"Leave that task out, or pick it by hand: `git cherry-pick {commit[:12]}`."
            tree = await self._merge(*await sides(repo, first, commit, onto=tip), problem, hint)
            author = repo.git.with_env(
                GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=date
            )
            tip = await self._commit(replace(repo, git=author), tree, [tip, *others], message)
        return tip

    async def onto(self, target: str, tip: str, message: str, *, squash: bool, hint: str) -> str:
        """Return a commit with the work of `tip`, to which `target` can fast-forward."""
        repo = self.pool.repo
        if not squash and await repo.contains(tip, target):
            return tip
        problem = "The run conflicts with what was committed since it started"
        tree = await self._merge(target, tip, problem, hint)
        if tree == await repo.tree_of(target):
            return target
        return await self._commit(repo, tree, [target] if squash else [target, tip], message)

    async def _merge(self, ours: str, theirs: str, problem: str, hint: str) -> str:
        combined = await combine(
            self.pool.repo, ours, theirs, checked=self.checked, generated=self.generated
        )
        if combined.unresolved:
            raise FatalError(
                f"{problem}: {few(combined.unresolved)}.", hint=f"Nothing was changed. {hint}"
            )
        self.resolved.extend(combined.conflicts)
        if combined.stale:
            return await regenerate(self.pool, ours, combined.tree, combined.stale, self.generated)
        return combined.tree

    async def _commit(
        self, repo: Repository, tree: str, parents: Sequence[str], message: str
    ) -> str:
        try:
            return await repo.commit(tree, parents, message, sign=self.sign)
        except GitError as error:
            if not self.sign:
                raise
            hint = "Unlock your signing key in its agent, then accept again."
            raise UserError(f"The commits could not be signed: {error}", hint=hint) from None
