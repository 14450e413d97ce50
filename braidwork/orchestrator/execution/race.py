"""A task's `attempts`: forks race, and the first to pass the checks and any verifier wins."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError
from braidwork.core.messages import calls_of
from braidwork.core.worker import Result, Task, Worker
from braidwork.core.workspace import require_workspace
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.execution.verifier import verdict_of
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Verification
from braidwork.patterns.fork import fork
from braidwork.patterns.reporting import summary_of
from braidwork.workspaces.merging import protect
from braidwork.workspaces.run_workspace import RunWorkspace
from braidwork.workspaces.slots.slot import Slot


@dataclass(frozen=True)
class _Lost:
    """The output of an attempt that finished, but whose work is empty or does not pass."""

    output: object


@dataclass(frozen=True)
class Race:
    worker: Worker
    spec: PlanTask
    workspace: RunWorkspace
    check: str | None
    asked: Callable[[], Collection[str]]
    """The commands that its attempts wait to have approved."""
    verify: Callable[[AttemptEnded, Context], Awaitable[Result]] | None
    name: str = field(default="race", init=False)
    verdicts: dict[str, Verification] = field(default_factory=dict, init=False)
    """By tree, or for a read-only task by answer, so that no copy is verified twice."""

    async def verdict_on(self, work: AttemptEnded) -> Verification | None:
        return self.verdicts.get(await self.key_of(work))

    async def key_of(self, work: AttemptEnded) -> str:
        tree = await self.workspace.repo.tree_of(work.commit or work.base)
        return work.summary if self.spec.read_only else tree

    async def run(self, task: Task, ctx: Context) -> Result:
        runner = _Checked(self)
        try:
            result = await ctx.delegate(fork(runner, n=self.spec.attempts), task)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                ctx.so_far = await self._keep_one(runner.ended, ctx)
            raise
        if isinstance(result.output, _Lost):
            # Nobody won. The queue gives this attempt its true status, and its chance of repair.
            return replace(result, output=result.output.output, stop="done", error=None)
        return result

    async def _keep_one(self, ended: Mapping[Slot, Result], ctx: Context) -> Result:
        """After cancellation, keep one attempt's files and conversation.

        Prefer a finished attempt, then one that awaits approval, then the longest.
        """

        def preference(slot: Slot) -> tuple[bool, bool, int]:
            result, asked = ended[slot], self.asked()
            calls = (call for message in result.history[-2:] for call in calls_of(message))
            asks = any(str(call["arguments"].get("command")) in asked for call in calls)
            return result.ok, asks, len(result.history)

        talked = [slot for slot, result in ended.items() if result.history]
        if best := max(talked, key=preference, default=None):
            with suppress(BraidworkError):
                await require_workspace(ctx).adopt(best)
                return ended[best]
        return Result()


@dataclass(frozen=True)
class _Checked:
    race: Race
    ended: dict[Slot, Result] = field(default_factory=dict, compare=False)
    """Each attempt's result, even if it was cancelled."""

    @property
    def name(self) -> str:
        return f"{self.race.worker.name}, checked"

    async def run(self, task: Task, ctx: Context) -> Result:
        assert isinstance(ctx.workspace, Slot)
        result = None
        try:
            result = await ctx.delegate(self.race.worker, task)
        finally:
            self.ended[ctx.workspace] = result or ctx.cancelled()
        if result.ok and not await self._wins(ctx.workspace, summary_of(result), ctx):
            error = "Its work is empty, or does not satisfy the checks or the verifier."
            return replace(result, output=_Lost(result.output), stop="failed", error=error)
        return result

    async def _wins(self, slot: Slot, summary: str, ctx: Context) -> bool:
        race, commit = self.race, None
        if not race.spec.read_only and not (commit := await self._passing_commit(slot)):
            return False
        if not race.verify:
            return True
        work = AttemptEnded(race.spec.id, "done", slot.base, commit, summary)
        result = await race.verify(work, ctx)
        if result.stop == "blocked":  # as by a wrong key: the ordinary verification stops the run
            return True
        verdict = verdict_of(result)
        race.verdicts[await race.key_of(work)] = verdict
        return verdict.met is not False

    async def _passing_commit(self, slot: Slot) -> str | None:
        workspace, spec = self.race.workspace, self.race.spec
        repo, tree = workspace.repo, await slot.snapshot()
        if tree == await repo.tree_of(slot.base):
            return None
        if await protect.violation(repo, workspace.queue.protected, slot.base, tree):
            return None
        fixed, _ = await workspace.queue.fixer.apply(slot.base, tree)
        commit = await repo.commit(fixed, [slot.base], "An attempt, to be checked")
        for command, owner in ((self.race.check, None), (spec.check, spec.id)):
            if command and not (await workspace.checker.run(command, commit, task=owner)).passed:
                return None
        # A verdict is kept by the attempt's own tree.
        return commit if fixed == tree else await repo.commit(tree, [slot.base], "An attempt")
