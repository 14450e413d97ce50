"""Named workers, and edges that say which runs after which."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.worker import Result, Task, Worker, settled
from braidwork.patterns.named_workers import NamedWorkers

Edge = str | Callable[[Result], str | Awaitable[str | None] | None] | None


class Outputs(dict[str, object]):
    """Each worker's latest output. A distinct type, which `worktree` does not mistake for tasks."""


def graph(
    workers: Sequence[Worker] | Mapping[str, Worker],
    edges: Mapping[str, Edge],
    *,
    answer: str | None = None,
    max_steps: int = 25,
    name: str = "graph",
) -> Worker:
    """Make a worker that starts at the first of `workers`, and follows `edges` to the end.

    An edge is the next name, or a function from the result, done or failed, to a name or None.
    Every worker gets the task. After the first step its input is a dict of each worker's latest
    output. The result is that of the last step, or the latest of the worker named by `answer`.
    """
    require_positive({"max_steps": max_steps})
    nodes = NamedWorkers(workers)
    if "input" in nodes:
        raise ValueError("A graph reserves the name 'input' for its task's input. Use another.")
    for named in (*edges, *edges.values(), answer):
        if named is not None and not callable(named):
            nodes.require(named)
    return Graph(name, nodes, dict(edges), answer, max_steps)


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    workers: NamedWorkers
    edges: Mapping[str, Edge]
    answer: str | None
    max_steps: int

    async def run(self, task: Task, ctx: Context) -> Result:
        latest: dict[str, Result] = {}
        given = {} if task.input is None else {"input": task.input}
        step = task
        at: str | None = next(iter(self.workers))
        for _ in range(self.max_steps):
            assert at is not None
            last = latest[at] = await ctx.delegate(self.workers[at], step)
            ctx.so_far = latest.get(self.answer or "", last)
            if (at := await self._next_worker(at, last)) is None:
                break
            outputs = {name: result.output for name, result in latest.items()}
            step = replace(task, input=Outputs(given | outputs))
        else:
            error = f"The graph had not ended after {self.max_steps:,} steps."
            last = replace(last, stop="max_turns", error=error)
        result = latest.get(self.answer or "", last)
        ending = result if last.ok else last
        return replace(result, stop=ending.stop, error=ending.error, last_worker=None)

    async def _next_worker(self, name: str, result: Result) -> str | None:
        edge = self.edges.get(name)
        if not callable(edge):
            return edge if result.ok else None
        if result.stop not in ("done", "failed"):  # a limit or block would stop any route
            return None
        following = await settled(edge(result))
        return None if following is None else self.workers.require(following)
