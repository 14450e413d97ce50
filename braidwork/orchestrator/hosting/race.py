"""A task's `attempts`: forks race, and the first whose work passes the checks wins."""

from dataclasses import dataclass, field, replace

from braidwork.core.context import Context
from braidwork.core.worker import Result, Task, Worker
from braidwork.orchestrator.plans.plan import PlanTask
from braidwork.patterns.fork import fork
from braidwork.workspaces.braid import Braid
from braidwork.workspaces.slots.slot import Slot


@dataclass(frozen=True)
class _Lost:
    """The output of an attempt that finished, but whose work is empty or does not pass."""

    output: object


@dataclass(frozen=True)
class Race:
    worker: Worker
    spec: PlanTask
    braid: Braid
    check: str | None
    name: str = field(default="race", init=False)

    async def run(self, task: Task, ctx: Context) -> Result:
        runner = _Checked(self.worker, self.spec, self.braid, self.check)
        result = await ctx.delegate(fork(runner, n=self.spec.attempts), task)
        if isinstance(result.output, _Lost):
            # Nobody won. The queue gives this attempt its true status, and its chance of repair.
            return replace(result, output=result.output.output, stop="done", error=None)
        return result


@dataclass(frozen=True)
class _Checked:
    worker: Worker
    spec: PlanTask
    braid: Braid
    check: str | None

    @property
    def name(self) -> str:
        return f"{self.worker.name}, checked"

    async def run(self, task: Task, ctx: Context) -> Result:
        result = await ctx.delegate(self.worker, task)
        assert isinstance(ctx.workspace, Slot)
        if result.ok and not (self.spec.read_only or await self._passes(ctx.workspace)):
            error = "Its work is empty, or does not pass the checks."
            return replace(result, output=_Lost(result.output), stop="failed", error=error)
        return result

    async def _passes(self, slot: Slot) -> bool:
        repo, tree = self.braid.repo, await slot.snapshot()
        if tree == await repo.tree_of(slot.base):
            return False
        commit = await repo.commit(tree, [slot.base], "An attempt, to be checked")
        for command, owner in ((self.check, None), (self.spec.check, self.spec.id)):
            if command and not (await self.braid.checker.run(command, commit, task=owner)).passed:
                return False
        return True
