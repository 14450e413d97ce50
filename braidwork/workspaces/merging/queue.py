"""The merge queue: stack the ready candidates, check the top once, and bisect if that fails.

The branch only ever moves to a commit on which the check has passed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging import blame, protect
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.conflicts import Combined, Conflict, combine
from braidwork.workspaces.merging.landing import Candidate, Landing, landed_on, note_landing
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
    """The candidates that have neither landed nor been rejected yet."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancelling this restarts the batch without the withdrawn candidates."""


class MergeQueue:
    def __init__(
        self,
        pool: Pool,
        checker: Checker,
        names: RunRefs,
        check: str | None,
        allow_red_base: bool,
        protected: Sequence[str],
    ) -> None:
        self.head = ""
        self.green = False
        """Whether the check is known to pass on the head."""
        self._pool, self._repo, self._checker, self._refs = pool, pool.repo, checker, names
        self._check, self._allow_red_base = check, allow_red_base
        self.protected = protected
        self._ref = names.branch_ref
        self._landed: dict[str, str] = {}
        self._head_check_lock = anyio.Lock()
        self._red_base: RedBase | None = None
        self._batches: list[_Batch] = []
        self._withdrawn: set[str] = set()
        self._heads: set[str] = set()
        """Every commit that the branch has pointed to since `open`."""
        self._steps: dict[tuple[Candidate, str], _Step] = {}
        self._merge_lock = anyio.Lock()

    async def open(self, base: str) -> None:
        """Create the run's branch, or continue from its head if it already exists."""
        if head := await self._repo.resolve(self._ref):
            self._landed = await landed_on(self._repo, self._refs.run, base, head)
        else:
            await self._repo.move(self._ref, old=None, new=base)
        self.head = head or base
        self._heads.add(self.head)

    async def check_head(self) -> None:
        """Check the head. Raises RedBase if it fails before any task could have caused that."""
        async with self._head_check_lock:
            if self._check and not self.green:
                verdict = await self._checker.run(self._check, self.head, confirm=True)
                self.green = verdict.passed
                if not (verdict.passed or self._allow_red_base):
                    self._red_base = _red_base(verdict, resumed=bool(self._landed))
                    raise self._red_base

    async def land(self, batch: Sequence[Candidate], report: Callable[[Landing], None]) -> None:
        """Land candidates in order, and call `report` for each as soon as its outcome is known.

        Later batches are checked speculatively, on top of earlier ones. They still land in order.
        """
        current, ahead = _Batch(list(batch)), list(self._batches)

        def finish(landing: Landing) -> None:
            current.waiting = [one for one in current.waiting if one.id != landing.id]
            self._withdrawn.discard(landing.id)
            report(landing)

        def finish_already_decided() -> None:
            for one in current.waiting:
                if commit := self._commit_of(one):  # it landed just before a crash
                    finish(Landing(one.id, "merged", commit))
                elif one.id in self._withdrawn:
                    finish(Landing(one.id, "stopped", reason="It was stopped."))

        self._batches.append(current)
        try:
            finish_already_decided()
            while current.waiting:
                with anyio.CancelScope() as current.scope:
                    if any(earlier in self._batches for earlier in ahead):
                        await self._check_speculatively()
                        for earlier in ahead:
                            await earlier.ended.wait()
                    await self._land_stack(await self._stack(current.waiting, finish), finish)
                finish_already_decided()
        finally:
            self._batches.remove(current)
            current.ended.set()
            if not self._batches:
                self._steps.clear()

    def withdraw(self, id: str) -> None:
        """End a candidate as stopped. The rest of its batch continues without it."""
        self._withdrawn.add(id)
        is_affected = False  # later batches restart too: they are checked on top of it
        for batch in self._batches:
            if is_affected := is_affected or any(one.id == id for one in batch.waiting):
                batch.scope.cancel()

    def _commit_of(self, candidate: Candidate) -> str | None:
        return self._landed.get(trailer_value(candidate.id))

    async def _check_speculatively(self) -> None:
        """Check all waiting candidates together. If those ahead land, the results are reused."""
        waiting = (one for batch in self._batches for one in batch.waiting)
        candidates = [one for one in waiting if one.id not in self._withdrawn]
        if (stack := await self._stack(candidates, lambda landing: None)) and self._check:
            await self._checker.run(self._check, stack[-1].commit)

    async def _stack(
        self, waiting: list[Candidate], report: Callable[[Landing], None]
    ) -> list[_Step]:
        """Merge each candidate onto the previous one. Report those that fail on the head itself."""
        stack: list[_Step] = []
        onto = self.head
        for candidate in waiting:
            async with self._merge_lock:
                step = self._steps.get((candidate, onto)) or await self._merge(candidate, onto)
                if isinstance(step, _Step):
                    self._steps[candidate, onto] = step
                    stack.append(step)
                    onto = step.commit
                elif not stack:  # otherwise the cause may be a candidate that will not land
                    report(step)
        return stack

    async def _land_stack(self, stack: list[_Step], report: Callable[[Landing], None]) -> None:
        """Land the steps before the first one that fails the check, and reject that one."""
        landed = 0

        async def try_land(index: int, confirm: bool = False) -> bool:
            nonlocal landed
            if not await self._may_land(stack[index].commit, confirm):
                return False
            await self._advance(stack[landed : index + 1], report)
            landed = index + 1
            return True

        if stack and not await try_land(len(stack) - 1):
            culprit = await blame.first_failure(len(stack), try_land)
            if not await try_land(culprit, confirm=True):
                report(await self._reject_failing(stack[culprit]))

    async def _may_land(self, commit: str, confirm: bool) -> bool:
        """Return whether the check allows a commit to land. The first pass sets `green`."""
        if not self._check:
            return True
        verdict = await self._checker.run(self._check, commit, confirm=confirm)
        async with self._head_check_lock:  # wait for the base's verdict, if it is being checked
            if self._red_base:
                raise self._red_base
        if verdict.passed:
            self.green = True
            return True
        await self.check_head()
        return not self.green  # on a failing base, no task is blamed until the check passes

    async def _advance(self, steps: Sequence[_Step], report: Callable[[Landing], None]) -> None:
        new = steps[-1].commit
        await anyio.lowlevel.checkpoint_if_cancelled()  # one of them may just have been withdrawn
        with anyio.CancelScope(shield=True):  # once the branch moves, the landings must be reported
            try:
                await self._repo.move(self._ref, old=self.head, new=new)
            except GitError as error:
                hint = f"The checked work is safe at {new[:12]}."
                raise FatalError(
                    f"Could not move {self._refs.branch}: {error}", hint=hint
                ) from None
        self.head = new
        self._heads.add(new)
        for step in steps:
            note_landing(self._landed, trailer_value(step.candidate.id), step.commit)
            report(Landing(step.candidate.id, "merged", step.commit, conflicts=step.conflicts))

    async def _merge(self, candidate: Candidate, onto: str) -> _Step | Landing:
        repo, id = self._repo, candidate.id
        combined = await self._combine(onto, candidate)
        failed = Landing(id, "conflict", conflicts=combined.conflicts)
        if paths := combined.unresolved:
            if candidate.own_history and await blame.was_squashed(repo, candidate.commit, onto):
                return Landing(id, "empty")
            others = await self._conflicting_tasks(candidate, paths)
            who = ", ".join(others) or "the branch"
            reason = f"It conflicts with {who} in {few(paths)}."
            return replace(failed, against=others, reason=reason)
        tree = combined.tree
        if paths := await files_with_new_markers(repo, onto, tree):
            return replace(failed, reason=f"It leaves conflict markers in {few(paths)}.")
        if lock_files := sorted({*combined.lock_files, *candidate.lock_files}):
            try:
                tree = await relock(self._pool, onto, tree, lock_files)
            except LockFailed as error:
                reason = f"Its lock file conflicts, and could not be made again: {few(lock_files)}."
                return replace(failed, reason=reason, output=str(error), repairable=False)
        protected = () if candidate.exempt else self.protected
        if refusal := await protect.violation(repo, protected, onto, tree):
            return replace(failed, status="rejected", reason=refusal)

        commit = onto
        if tree != await repo.tree_of(onto):
            parents = [onto, candidate.commit] if candidate.own_history else [onto]
            commit = await repo.commit(tree, parents, candidate.message)
        if candidate.check:
            verdict = await self._checker.run(
                candidate.check, commit, confirm=onto == self.head, task=id
            )
            if not verdict.passed:
                await self._checker.ensure_setup_works(verdict, self.head)
                return _check_failed(id, "Its own check", verdict, combined.conflicts)
        return (
            Landing(id, "empty") if commit == onto else _Step(candidate, commit, combined.conflicts)
        )

    async def _combine(self, onto: str, candidate: Candidate) -> Combined:
        # Only work started before `open` can be based on a commit that was since removed.
        since = None if candidate.base in self._heads else candidate.base
        checked = bool(self._check)
        return await combine(self._repo, onto, candidate.commit, checked=checked, since=since)

    async def _conflicting_tasks(self, candidate: Candidate, paths: list[str]) -> tuple[str, ...]:
        async def conflicts_on(head: str) -> list[str]:
            return (await self._combine(head, candidate)).unresolved

        landed = dict(self._landed)  # an earlier batch may add to it meanwhile
        return await blame.conflicts_with(self._repo, landed, candidate.commit, paths, conflicts_on)

    async def _reject_failing(self, step: _Step) -> Landing:
        check = self._check or ""
        verdict = await self._checker.run(check, step.commit)
        await self._checker.ensure_setup_works(verdict, self.head)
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
        hint="Fix the check or the setup. If the goal is to make it pass, add --allow-red-base.",
    )
