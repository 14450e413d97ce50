"""The merge queue: stack what is ready, check the top once, and bisect if it is red.

The branch only ever moves to a commit on which the check has passed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging import blame
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.conflicts import Combined, Conflict, combine
from braidwork.workspaces.merging.landing import Candidate, Landing, landed_on
from braidwork.workspaces.merging.lock_files import LockFailed, relock
from braidwork.workspaces.merging.trees import files_with_new_markers
from braidwork.workspaces.refs import RunRefs, trailer_value
from braidwork.workspaces.slots.pool import Pool


class RedBase(UserError):
    pass


@dataclass(frozen=True)
class _Step:
    """A candidate, merged onto the step before it."""

    candidate: Candidate
    commit: str
    conflicts: tuple[Conflict, ...]


@dataclass(eq=False)
class _Batch:
    waiting: list[Candidate]
    """Those whose fate is not known yet."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancel it to have the batch start again, less what was withdrawn."""


class MergeQueue:
    def __init__(
        self, pool: Pool, checker: Checker, names: RunRefs, check: str | None, allow_red_base: bool
    ) -> None:
        self.head = ""
        self.green = False
        """Whether the check is known to pass on the head."""
        self._pool, self._repo, self._checker, self._names = pool, pool.repo, checker, names
        self._check, self._allow_red_base = check, allow_red_base
        self._ref = names.branch_ref
        self._landed: dict[str, str] = {}
        self._checking_head = anyio.Lock()
        self._red_base: RedBase | None = None
        self._line: list[_Batch] = []
        self._withdrawn: set[str] = set()
        self._heads: set[str] = set()
        """Where the branch has been since it was opened."""
        self._steps: dict[tuple[Candidate, str], _Step] = {}
        self._merging = anyio.Lock()

    async def open(self, base: str) -> None:
        """Make the branch, or take it up where it was left."""
        if head := await self._repo.resolve(self._ref):
            self._landed = await landed_on(self._repo, self._names.run, base, head)
        else:
            await self._repo.move(self._ref, old=None, new=base)
        self.head = head or base
        self._heads.add(self.head)

    async def check_head(self) -> None:
        """Raises RedBase if the check fails before any task can be to blame for it."""
        async with self._checking_head:
            if self._check and not self.green:
                verdict = await self._checker.run(self._check, self.head, confirm=True)
                self.green = verdict.passed
                if not (verdict.passed or self._allow_red_base):
                    self._red_base = _red_base(verdict, resumed=bool(self._landed))
                    raise self._red_base

    async def land(self, batch: Sequence[Candidate], tell: Callable[[Landing], None]) -> None:
        """Land all that can be, in order, and tell of each as soon as its fate is known.

        A batch that comes while others are landing is checked at once, and lands after them.
        """
        own, ahead = _Batch(list(batch)), list(self._line)

        def settle(landing: Landing) -> None:
            own.waiting = [one for one in own.waiting if one.id != landing.id]
            self._withdrawn.discard(landing.id)
            tell(landing)

        def settle_known() -> None:
            for one in own.waiting:
                if commit := self._commit_of(one):  # it landed just before a crash
                    settle(Landing(one.id, "merged", commit))
                elif one.id in self._withdrawn:
                    settle(Landing(one.id, "stopped", reason="It was stopped."))

        self._line.append(own)
        try:
            settle_known()
            while own.waiting:
                with anyio.CancelScope() as own.scope:
                    if any(earlier in self._line for earlier in ahead):
                        await self._check_whole_line()
                        for earlier in ahead:
                            await earlier.ended.wait()
                    await self._land_stack(await self._stack(own.waiting, settle), settle)
                settle_known()
        finally:
            self._line.remove(own)
            own.ended.set()
            if not self._line:
                self._steps.clear()

    def withdraw(self, id: str) -> None:
        """Have a candidate end as stopped, and the others of its batch go on without it."""
        self._withdrawn.add(id)
        is_affected = False  # those behind it are being checked on top of it
        for batch in self._line:
            if is_affected := is_affected or any(one.id == id for one in batch.waiting):
                batch.scope.cancel()

    def _commit_of(self, candidate: Candidate) -> str | None:
        return self._landed.get(trailer_value(candidate.id))

    async def _check_whole_line(self) -> None:
        """Decides nothing. If all that is ahead lands, the steps and the verdict are used again."""
        waiting = (one for batch in self._line for one in batch.waiting)
        line = [one for one in waiting if one.id not in self._withdrawn]
        if (stack := await self._stack(line, lambda landing: None)) and self._check:
            await self._checker.run(self._check, stack[-1].commit)

    async def _stack(
        self, waiting: list[Candidate], tell: Callable[[Landing], None]
    ) -> list[_Step]:
        """Merge each onto the last, and tell of those that cannot land even on the head."""
        stack: list[_Step] = []
        onto = self.head
        for candidate in waiting:
            async with self._merging:
                step = self._steps.get((candidate, onto)) or await self._step(candidate, onto)
                if isinstance(step, _Step):
                    self._steps[candidate, onto] = step
                    stack.append(step)
                    onto = step.commit
                elif not stack:  # otherwise the fault may lie with something that will not land
                    tell(step)
        return stack

    async def _land_stack(self, stack: list[_Step], tell: Callable[[Landing], None]) -> None:
        """Land the steps up to the first that turns the check red, and hold that one."""
        landed = 0

        async def lands(index: int, confirm: bool = False) -> bool:
            nonlocal landed
            if not await self._may_land(stack[index].commit, confirm):
                return False
            await self._advance(stack[landed : index + 1], tell)
            landed = index + 1
            return True

        if stack and not await lands(len(stack) - 1):
            culprit = await blame.first_failure(len(stack), lands)
            if not await lands(culprit, confirm=True):
                tell(await self._hold_red(stack[culprit]))

    async def _may_land(self, commit: str, confirm: bool) -> bool:
        """Whether the check lets a commit through. The first one that passes makes us green."""
        if not self._check:
            return True
        verdict = await self._checker.run(self._check, commit, confirm=confirm)
        async with self._checking_head:  # wait for the base's verdict, if one is on its way
            if self._red_base:
                raise self._red_base
        if verdict.passed:
            self.green = True
            return True
        await self.check_head()
        return not self.green  # from a red start, no task is blamed until the first green

    async def _advance(self, steps: Sequence[_Step], tell: Callable[[Landing], None]) -> None:
        new = steps[-1].commit
        await anyio.lowlevel.checkpoint_if_cancelled()  # one of them may just have been withdrawn
        with anyio.CancelScope(shield=True):  # what has moved must be told
            try:
                await self._repo.move(self._ref, old=self.head, new=new)
            except GitError as error:
                hint = f"The checked work is safe at {new[:12]}."
                raise FatalError(
                    f"Could not move {self._names.branch}: {error}", hint=hint
                ) from None
        self.head = new
        self._heads.add(new)
        for step in steps:
            self._landed[trailer_value(step.candidate.id)] = step.commit
            tell(Landing(step.candidate.id, "merged", step.commit, conflicts=step.conflicts))

    async def _step(self, candidate: Candidate, onto: str) -> _Step | Landing:
        repo, id = self._repo, candidate.id
        combined = await self._combine(onto, candidate)
        held = Landing(id, "conflict", conflicts=combined.conflicts)
        if paths := combined.unresolved:
            if candidate.own_history and await blame.was_squashed(repo, candidate.commit, onto):
                return Landing(id, "empty")
            others = await self._opponents(candidate, paths)
            who = ", ".join(others) or "the branch"
            return replace(held, against=others, reason=f"It conflicts with {who} in {few(paths)}.")
        tree = combined.tree
        if paths := await files_with_new_markers(repo, onto, tree):
            return replace(held, reason=f"It leaves conflict markers in {few(paths)}.")
        if lock_files := sorted({*combined.lock_files, *candidate.lock_files}):
            try:
                tree = await relock(self._pool, onto, tree, lock_files)
            except LockFailed as error:
                reason = f"Its lock file conflicts, and could not be made again: {few(lock_files)}."
                return replace(held, reason=reason, output=str(error), repairable=False)

        commit = onto
        if tree != await repo.tree_of(onto):
            parents = [onto, candidate.commit] if candidate.own_history else [onto]
            commit = await repo.commit(tree, parents, candidate.message)
        if candidate.check:
            verdict = await self._checker.run(
                candidate.check, commit, confirm=onto == self.head, task=id
            )
            if not verdict.passed:
                await self._checker.ensure_fair(verdict, self.head)
                return _check_failed(id, "Its own check", verdict, combined.conflicts)
        return (
            Landing(id, "empty") if commit == onto else _Step(candidate, commit, combined.conflicts)
        )

    async def _combine(self, onto: str, candidate: Candidate) -> Combined:
        # Only work from before the branch was opened can rest on a commit that was taken off it.
        since = None if candidate.base in self._heads else candidate.base
        checked = bool(self._check)
        return await combine(self._repo, onto, candidate.commit, checked=checked, since=since)

    async def _opponents(self, candidate: Candidate, paths: list[str]) -> tuple[str, ...]:
        async def conflicts_on(head: str) -> list[str]:
            return (await self._combine(head, candidate)).unresolved

        landed = dict(self._landed)  # an earlier batch may add to it meanwhile
        return await blame.conflicts_with(self._repo, landed, candidate.commit, paths, conflicts_on)

    async def _hold_red(self, step: _Step) -> Landing:
        check = self._check or ""
        verdict = await self._checker.run(check, step.commit)
        await self._checker.ensure_fair(verdict, self.head)
        landing = _check_failed(step.candidate.id, "The check", verdict, step.conflicts)

        async def passes_on(head: str) -> bool:
            combined = await self._combine(head, step.candidate)
            commit = await self._repo.commit(combined.tree, [head], step.candidate.message)
            return (await self._checker.run(check, commit)).passed

        if other := await blame.fails_with(
            self._repo, self._landed, step.candidate.commit, passes_on
        ):
            reason = f"It passes alone but not with {other}. {landing.reason}"
            return replace(landing, reason=reason, against=(other,))
        return landing


def _check_failed(id: str, what: str, verdict: Verdict, conflicts: tuple[Conflict, ...]) -> Landing:
    reason = f"{what} `{verdict.command}` {verdict.ending}."
    return Landing(id, "check_failed", reason=reason, output=verdict.output, conflicts=conflicts)


def _red_base(verdict: Verdict, *, resumed: bool) -> RedBase:
    when = "on the run's branch as it stands" if resumed else "before any task had merged"
    return RedBase(
        f"The check `{verdict.command}` {verdict.ending} {when}:\n{verdict.output}\n",
        hint="Mend the check or the setup. If the goal is to make it pass, add --allow-red-base.",
    )
