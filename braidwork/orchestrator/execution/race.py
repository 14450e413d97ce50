"""A task's `attempts`: forks race, and the first whose work passes the checks wins."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import BraidworkError
from braidwork.core.messages import calls_of
from braidwork.core.worker import Result, Task, Worker
from braidwork.core.workspace import require_workspace
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.patterns.fork import fork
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
    name: str = field(default="race", init=False)

    async def run(self, task: Task, ctx: Context) -> Result:
        runner = _Checked(self.worker, self.spec, self.workspace, self.check)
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
    worker: Worker
    spec: PlanTask
    workspace: RunWorkspace
    check: str | None
    ended: dict[Slot, Result] = field(default_factory=dict, compare=False)
    """Each attempt's result, even if it was cancelled."""

    @property
    def name(self) -> str:
        return f"{self.worker.name}, checked"

    async def run(self, task: Task, ctx: Context) -> Result:
        assert isinstance(ctx.workspace, Slot)
        result = None
        try:
            result = await ctx.delegate(self.worker, task)
        finally:
            self.ended[ctx.workspace] = result or ctx.cancelled()
        if result.ok and not (self.spec.read_only or await self._passes(ctx.workspace)):
            error = "Its work is empty, or does not pass the checks."
            return replace(result, output=_Lost(result.output), stop="failed", error=error)
        return result

    async def _passes(self, slot: Slot) -> bool:
        repo, tree = self.workspace.repo, await slot.snapshot()
        if tree == await repo.tree_of(slot.base):
            return False
        commit = await repo.commit(tree, [slot.base], "An attempt, to be checked")
        checker = self.workspace.checker
        for command, owner in ((self.check, None), (self.spec.check, self.spec.id)):
            if command and not (await checker.run(command, commit, task=owner)).passed:
                return False
        return True
