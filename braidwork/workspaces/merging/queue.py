"""The merge queue: stack what is ready, check the top once, and bisect if it is red.

The branch only ever moves to a commit on which the check has passed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import anyio

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging import blame
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.conflicts import Conflict, combine
from braidwork.workspaces.merging.landing import Candidate, Landing, landed_on
from braidwork.workspaces.merging.lock_files import LockFailed, relock
from braidwork.workspaces.merging.trees import files_with_new_markers
from braidwork.workspaces.names import Names, trailer_value
from braidwork.workspaces.slots.pool import Pool


class RedBase(UserError):
    pass


@dataclass(frozen=True)
class _Step:
    """A candidate, merged onto the step before it."""

    candidate: Candidate
    commit: str
    conflicts: tuple[Conflict, ...]


class MergeQueue:
    def __init__(
        self, pool: Pool, checker: Checker, names: Names, check: str | None, allow_red_base: bool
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
        self._line: dict[anyio.Event, list[Candidate]] = {}
        """What is left of each batch that is landing, by the event of its end."""
        self._steps: dict[tuple[Candidate, str], _Step] = {}
        self._merging = anyio.Lock()

    async def open(self, base: str) -> None:
        """Make the branch, or take it up where it was left."""
        if head := await self._repo.resolve(self._ref):
            self._landed = await landed_on(self._repo, self._names.run, base, head)
        else:
            await self._repo.move(self._ref, old=None, new=base)
        self.head = head or base

    async def check_head(self) -> None:
        """Raises RedBase if the check fails before any task can be to blame for it."""
        async with self._checking_head:
            if self._check and not self.green:
                verdict = await self._checker.run(self._check, self.head, confirm=True)
                self.green = verdict.passed
                if not (verdict.passed or self._allow_red_base):
                    self._red_base = _red_base(verdict)
                    raise self._red_base

    async def land(self, batch: Sequence[Candidate], tell: Callable[[Landing], None]) -> None:
        """Land all that can be, in order, and tell of each as soon as its fate is known.

        A batch that comes while others are landing is checked at once, and lands after them.
        """
        waiting = []
        for candidate in batch:
            if commit := self._commit_of(candidate):
                tell(Landing(candidate.id, "merged", commit))  # just before a crash
            else:
                waiting.append(candidate)
        ahead, ended = list(self._line), anyio.Event()
        self._line[ended] = waiting
        try:
            if ahead:
                await self._check_whole_line()
            for earlier in ahead:
                await earlier.wait()
            while waiting:
                settled = await self._land_stack(await self._stack(waiting, tell), tell)
                waiting[:] = [candidate for candidate in waiting if candidate.id not in settled]
        finally:
            del self._line[ended]
            ended.set()
            if not self._line:
                self._steps.clear()

    def _commit_of(self, candidate: Candidate) -> str | None:
        return self._landed.get(trailer_value(candidate.id))

    async def _check_whole_line(self) -> None:
        """Decides nothing. If all that is ahead lands, the steps and the verdict are used again."""
        batches = self._line.values()
        line = [one for batch in batches for one in batch if not self._commit_of(one)]
        if (stack := await self._stack(line, lambda landing: None)) and self._check:
            await self._checker.run(self._check, stack[-1].commit)

    async def _stack(
        self, waiting: list[Candidate], tell: Callable[[Landing], None]
    ) -> list[_Step]:
        """Merge each onto the last. Those that cannot land even on the head leave `waiting`."""
        stack: list[_Step] = []
        onto = self.head
        for candidate in list(waiting):
            async with self._merging:
                step = self._steps.get((candidate, onto)) or await self._step(candidate, onto)
                if isinstance(step, _Step):
                    self._steps[candidate, onto] = step
                    stack.append(step)
                    onto = step.commit
                elif not stack:  # otherwise the fault may lie with something that will not land
                    waiting.remove(candidate)
                    tell(step)
        return stack

    async def _land_stack(self, stack: list[_Step], tell: Callable[[Landing], None]) -> set[str]:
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
                landed += 1
        return {step.candidate.id for step in stack[:landed]}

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
        with anyio.CancelScope(shield=True):  # what has moved must be told
            try:
                await self._repo.move(self._ref, old=self.head, new=new)
            except GitError as error:
                hint = f"The checked work is safe at {new[:12]}."
                raise FatalError(
                    f"Could not move {self._names.branch}: {error}", hint=hint
                ) from None
        self.head = new
        for step in steps:
            self._landed[trailer_value(step.candidate.id)] = step.commit
            tell(Landing(step.candidate.id, "merged", step.commit, conflicts=step.conflicts))

    async def _step(self, candidate: Candidate, onto: str) -> _Step | Landing:
        repo, id = self._repo, candidate.id
        combined = await combine(repo, onto, candidate.commit, checked=bool(self._check))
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
                return _check_failed(id, "Its own check", verdict, combined.conflicts)
        return (
            Landing(id, "empty") if commit == onto else _Step(candidate, commit, combined.conflicts)
        )

    async def _opponents(self, candidate: Candidate, paths: list[str]) -> tuple[str, ...]:
        async def conflicts_on(head: str) -> list[str]:
            combined = await combine(self._repo, head, candidate.commit, checked=bool(self._check))
            return combined.unresolved

        landed = dict(self._landed)  # an earlier batch may add to it meanwhile
        return await blame.opponents(self._repo, landed, candidate.commit, paths, conflicts_on)

    async def _hold_red(self, step: _Step) -> Landing:
        check = self._check or ""
        verdict = await self._checker.run(check, step.commit)
        landing = _check_failed(step.candidate.id, "The check", verdict, step.conflicts)

        async def passes_on(head: str) -> bool:
            combined = await combine(self._repo, head, step.candidate.commit, checked=True)
            commit = await self._repo.commit(combined.tree, [head], step.candidate.message)
            return (await self._checker.run(check, commit)).passed

        if other := await blame.partner(self._repo, self._landed, step.candidate.commit, passes_on):
            reason = f"It passes alone but not with {other}. {landing.reason}"
            return replace(landing, reason=reason, against=(other,))
        return landing


def _check_failed(id: str, what: str, verdict: Verdict, conflicts: tuple[Conflict, ...]) -> Landing:
    reason = f"{what} `{verdict.command}` {verdict.ending}."
    return Landing(id, "check_failed", reason=reason, output=verdict.output, conflicts=conflicts)


def _red_base(verdict: Verdict) -> RedBase:
    return RedBase(
        f"The check `{verdict.command}` {verdict.ending} before any task had merged:\n"
        f"{verdict.output}\n",
        hint="Mend the check or the setup. If the goal is to make it pass, add --allow-red-base.",
    )
