"""Isolated copies of a worker on one task, and a choice among their results."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, overload

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import describe, stop_for
from braidwork.core.text import clip
from braidwork.core.worker import Result, Task, Worker, as_text, require_worker, settled
from braidwork.core.workspace import Workspace
from braidwork.patterns.choosing import pick
from braidwork.patterns.worker_tools import description_of

T = TypeVar("T")
Choose = Callable[[list[Result[T]]], Result[T] | Awaitable[Result[T]]] | Worker | Literal["first"]
JUDGED_TOKENS = 8_000
"""How much of each output a judge reads."""


@overload
def fork(
    worker: Worker[T], n: int = 2, *, choose: Literal["all"], name: str | None = None
) -> Worker[list[Result[T]]]: ...
@overload
def fork(
    worker: Worker[T], n: int = 2, *, choose: Choose[T] | None = None, name: str | None = None
) -> Worker[T]: ...
def fork(
    worker: Worker,
    n: int = 2,
    *,
    choose: Choose[Any] | Literal["all"] | None = None,
    name: str | None = None,
) -> Worker:
    """Make a worker that runs `n` copies of `worker` at once, and returns the chosen result.

    `choose` is "first" (the default: the first success, which cancels the rest), a function from
    the list of results to one of them, a worker that judges the successes, or "all", which makes
    that list the output. In a workspace each copy has a worktree; the chosen one's files are kept.
    """
    require_worker(worker)
    if not isinstance(n, int) or n < 1:
        raise ValueError(f"n is how many copies to run, so it must be 1 or more, not {n!r}.")
    choose = "first" if choose is None else choose
    if not (choose in ("first", "all") or callable(choose) or hasattr(choose, "run")):
        raise TypeError(f'choose must be "first", "all", a function or a worker, not {choose!r}.')
    return Fork(name or worker.name, description_of(worker), worker, n, choose)


@dataclass(frozen=True, eq=False)
class _Copy:
    result: Result
    branch: Workspace | None = None


@dataclass(frozen=True, eq=False)
class Fork:
    name: str
    description: str
    worker: Worker
    n: int
    choose: Choose[Any] | Literal["all"]

    async def run(self, task: Task, ctx: Context) -> Result:
        copies = await self._race(task, ctx)
        if not (successes := [copy for copy in copies if copy.result.ok]):
            chosen = _best_failure(copies)
        elif self.choose == "all":
            chosen = _Copy(successes[0].result)  # no single branch has all the work
        else:
            try:
                chosen = await self._choose(copies, successes, task, ctx)
            except Exception as error:  # report the error, but keep a successful copy's work
                cause = f"No copy was chosen, so this is the first success. {describe(error)}"
                result = replace(successes[0].result, stop=stop_for(error), error=cause)
                chosen = replace(successes[0], result=result)
        # If it had ended before a pause, the workspace has the files, and maybe newer work.
        if ctx.workspace and chosen.branch and ctx.step.restored() != "ended":
            await ctx.workspace.adopt(chosen.branch)
        ctx.step.state = None if chosen.result.stop == "blocked" else "ended"

        result = chosen.result
        if self.choose == "all":
            results = [copy.result for copy in copies]
            return Result(results, result.stop, result.error, history=result.history)
        # Unless there was a handoff, the conversation continues with the fork, not with one copy.
        return replace(result, last_worker=None) if result.last_worker is self.worker else result

    async def _race(self, task: Task, ctx: Context) -> list[_Copy]:
        """Run the copies. Returns those that were not cancelled, in the order started."""
        ended: dict[int, _Copy] = {}

        async def run_one(index: int) -> None:
            with ctx.tree.steps.enter("copy", index) as step:
                copy = await self._run_copy(task, ctx, files=step.restored())
                step.state = copy.branch.saved if copy.branch else None
            if not race.cancel_scope.cancel_called:
                ended[index] = copy
                if copy.result.ok and not ctx.so_far:
                    ctx.so_far = copy.result
                if copy.result.ok and self.choose == "first":
                    race.cancel_scope.cancel()

        async with anyio.create_task_group() as race:
            for index in range(self.n):
                race.start_soon(run_one, index)
        return [ended[index] for index in sorted(ended)]

    async def _run_copy(self, task: Task, ctx: Context, files: str | None) -> _Copy:
        task = replace(task, history=tuple(task.history))
        try:
            async with ctx.workspace.branch(files) if ctx.workspace else nullcontext() as branch:
                result = await ctx.delegate(self.worker, task, workspace=branch)
        except Exception as error:  # a failed worktree must not cancel the other copies
            return _Copy(Result(None, stop_for(error), describe(error)))
        return _Copy(result, branch)

    async def _choose(
        self, copies: list[_Copy], successes: list[_Copy], task: Task, ctx: Context
    ) -> _Copy:
        if isinstance(self.choose, str):
            return successes[0]
        if not callable(self.choose):
            return await _judged(self.choose, successes, task, ctx)
        result = await settled(self.choose([copy.result for copy in copies]))
        for copy in copies:
            if copy.result is result:
                return copy
        raise TypeError(f"choose must return one of the results that it gets, not {result!r}.")


async def _judged(judge: Worker, copies: list[_Copy], task: Task, ctx: Context) -> _Copy:
    if len(copies) == 1:
        return copies[0]
    numbered = {str(number): copy for number, copy in enumerate(copies, 1)}
    answers = {n: clip(as_text(copy.result.output), JUDGED_TOKENS) for n, copy in numbered.items()}
    question = f"Which of the answers in the input does this task best?\n\n{task.text}"
    return numbered[
        await pick(ctx, judge, Task(question, answers, images=task.images), list(numbered))
    ]


def _best_failure(copies: list[_Copy]) -> _Copy:
    """Pick a blocked copy, which the user must act on, or else the one that used most tokens."""
    chosen = max(
        copies,
        key=lambda c: (c.result.stop == "blocked", c.branch is not None, c.result.usage.tokens),
    )
    causes = dict.fromkeys(c.result.error or f"({c.result.stop})" for c in (chosen, *copies))
    error = f"No copy of {len(copies)} succeeded. {' | '.join(list(causes)[:3])}"
    return replace(chosen, result=replace(chosen.result, error=error))
