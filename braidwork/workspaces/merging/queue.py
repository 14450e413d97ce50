"""The merge queue: stack the ready candidates, check the top once, and bisect if that fails.

The branch only ever moves to a commit on which the whole check has run, and that the gate allows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.errors import FatalError
from braidwork.core.text import few
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging import blame, protect
from braidwork.workspaces.merging.conflicts import Combined, Conflict, combine
from braidwork.workspaces.merging.fixer import Fixer
from braidwork.workspaces.merging.gate import Gate
from braidwork.workspaces.merging.generated import Generated, NotGenerated, regenerate
from braidwork.workspaces.merging.judging import Objection
from braidwork.workspaces.merging.landing import Candidate, Landing, landed_on, note_landing
from braidwork.workspaces.merging.trees import files_with_new_markers
from braidwork.workspaces.refs import RunRefs, trailer_value


@dataclass(frozen=True)
class _Step:
    """A candidate, merged onto the step before it."""

    candidate: Candidate
    commit: str
    conflicts: tuple[Conflict, ...]
    warnings: tuple[str, ...]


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
        gate: Gate,
        names: RunRefs,
        protected: Sequence[str],
        fixer: Fixer,
        generated: Generated,
    ) -> None:
        self.head = ""
        self.gate, self.protected, self._refs = gate, protected, names
        self.fixer, self.generated, self._checker = fixer, generated, gate.checker
        self._pool, self._repo = gate.checker.pool, gate.checker.pool.repo
        self._ref = names.branch_ref
        self._landed: dict[str, str] = {}
        self._batches: list[_Batch] = []
        self._withdrawn: set[str] = set()
        self._heads: set[str] = set()
        """Every commit that the branch has pointed to since `open`."""
        self._steps: dict[tuple[Candidate, str], _Step] = {}
        self._merge_lock = anyio.Lock()

    @property
    def green(self) -> bool:
        """Whether the check is known to pass on the head."""
        return self.gate.green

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
        await self.gate.check_head(self.head, resumed=bool(self._landed))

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

    async def combine(self, ours: str, theirs: str, since: str | None = None) -> Combined:
        """Merge two commits as the queue would."""
        checked, generated = bool(self.gate.check), self.generated
        return await combine(
            self._repo, ours, theirs, checked=checked, generated=generated, since=since
        )

    def _commit_of(self, candidate: Candidate) -> str | None:
        return self._landed.get(trailer_value(candidate.id))

    async def _check_speculatively(self) -> None:
        """Check all waiting candidates together. If those ahead land, the results are reused."""
        waiting = (one for batch in self._batches for one in batch.waiting)
        candidates = [one for one in waiting if one.id not in self._withdrawn]
        if (stack := await self._stack(candidates, lambda landing: None)) and self.gate.check:
            await self._checker.run(self.gate.check, stack[-1].commit)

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
        """Land some of the steps, or reject one. The others keep waiting."""
        landed = 0

        async def try_land(index: int, confirm: bool = False) -> bool:
            nonlocal landed
            if await self._objection(stack[index], confirm):
                return False
            await self._advance(stack[landed : index + 1], report)
            landed = index + 1
            return True

        top = len(stack) - 1
        if not stack or await try_land(top):
            return
        if top and (objection := await self._objection(stack[top])):
            rest = await self._without_suspects(stack, objection)
            if len(rest) < len(stack):
                # A suspect is only put off. It is rejected once the whole check has failed on it.
                await self._land_stack(rest or stack[:1], report)
                return
            if objection.tests and await try_land(top, confirm=True):  # they may be flaky
                return
        culprit = await blame.first_failure(len(stack), try_land)
        if objection := await self._objection(stack[culprit], confirm=True):
            report(await self._reject_failing(stack[culprit], objection))
        else:
            await try_land(culprit)

    async def _objection(self, step: _Step, confirm: bool = False) -> Objection | None:
        resumed = bool(self._landed)
        return await self.gate.objection(step.commit, self.head, confirm=confirm, resumed=resumed)

    async def _without_suspects(self, stack: list[_Step], objection: Objection) -> list[_Step]:
        """Take out each step at which a cheap stand-in for the check starts to fail."""
        for probe in self.gate.probes(objection):
            while stack:
                index = await probe.first_failure(self.head, [step.commit for step in stack])
                if index is None:
                    break
                others = [step.candidate for step in stack if step is not stack[index]]
                stack = await self._stack(others, lambda landing: None)
        return stack

    async def _advance(self, steps: Sequence[_Step], report: Callable[[Landing], None]) -> None:
        new = steps[-1].commit
        tree = await self._repo.tree_of(new)
        commits = [step.commit for step in steps]
        audits = await self.gate.audit(self.head, commits, protected=bool(self.protected))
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
        self.gate.note_head(tree)
        self._heads.add(new)
        for step, audit in zip(steps, audits, strict=True):
            note_landing(self._landed, trailer_value(step.candidate.id), step.commit)
            landing = Landing(step.candidate.id, "merged", step.commit, conflicts=step.conflicts)
            report(audit.added_to(replace(landing, warnings=step.warnings)))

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
        if stale := sorted({*combined.stale, *candidate.stale}):
            try:
                tree = await regenerate(self._pool, onto, tree, stale, self.generated)
            except NotGenerated as error:
                reason = f"It conflicts in {few(stale)}, which could not be made again."
                return replace(failed, reason=reason, output=str(error), repairable=False)
        protected = () if candidate.exempt else self.protected
        if refusal := await protect.violation(repo, protected, onto, tree):
            return replace(failed, status="rejected", reason=refusal)
        tree, warnings = (tree, ()) if candidate.exempt else await self.fixer.apply(onto, tree)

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
                held = Objection.to(verdict).landing(id, "Its own check", combined.conflicts)
                return replace(held, warnings=warnings)
        if commit == onto:
            return Landing(id, "empty")
        return _Step(candidate, commit, combined.conflicts, warnings)

    async def _combine(self, onto: str, candidate: Candidate) -> Combined:
        # Only work started before `open` can be based on a commit that was since removed.
        since = None if candidate.base in self._heads else candidate.base
        return await self.combine(onto, candidate.commit, since)

    async def _conflicting_tasks(self, candidate: Candidate, paths: list[str]) -> tuple[str, ...]:
        async def conflicts_on(head: str) -> list[str]:
            return (await self._combine(head, candidate)).unresolved

        landed = dict(self._landed)  # an earlier batch may add to it meanwhile
        return await blame.conflicts_with(self._repo, landed, candidate.commit, paths, conflicts_on)

    async def _reject_failing(self, step: _Step, objection: Objection) -> Landing:
        await self._checker.ensure_setup_works(objection.verdict, self.head)
        landing = objection.landing(step.candidate.id, "The check", step.conflicts)
        landing = replace(landing, warnings=step.warnings)
        probe = await self.gate.reproducing(objection, step.commit, self.head)

        async def passes_on(head: str) -> bool:
            combined = await self._combine(head, step.candidate)
            tree, _ = await self.fixer.apply(head, combined.tree)
            commit = await self._repo.commit(tree, [head], step.candidate.message)
            if probe:
                return await probe.passes(commit)
            return not objection.applies_to(await self._checker.run(self.gate.check, commit))

        if other := await blame.fails_with(
            self._repo, self._landed, step.candidate.commit, passes_on
        ):
            reason = f"It passes alone but not with {other}. {landing.reason}"
            return replace(landing, reason=reason, against=(other,))
        return landing
