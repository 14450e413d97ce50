"""The top of a tree: run a worker from ordinary code."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

import anyio

from braidwork.core.budget import Budget, Limits
from braidwork.core.context import Approver, RunScope
from braidwork.core.events import Event
from braidwork.core.messages import Message
from braidwork.core.store import MemoryStore, Store
from braidwork.core.worker import Result, Task, Worker
from braidwork.core.wrapper import Wrapper


class Options(TypedDict, total=False):
    budget: Budget
    history: Sequence[Message]
    """A conversation to continue, such as an earlier `result.history`."""
    deps: Any
    """Anything that tools need, as `ctx.deps`. Models never see it."""
    limits: Limits
    wrappers: Sequence[Wrapper]
    """Around the model calls and tool calls of every agent in the tree."""
    approve: Approver
    """Decides on calls to tools that need approval."""
    store: Store
    on_event: Callable[[Event], None]


async def run(worker: Worker, task: Task | str, **options: Unpack[Options]) -> Result:
    """Run a worker to its end. A failure is a result too: look at its `stop`."""
    require_known(options, "run")
    return await run_within(anyio.CancelScope(), worker, task, options)


def run_sync(worker: Worker, task: Task | str, **options: Unpack[Options]) -> Result:
    """`run`, for code that has no event loop."""
    return anyio.run(partial(run, worker, task, **options))


async def run_within(
    scope: anyio.CancelScope, worker: Worker, task: Task | str, options: Options
) -> Result:
    """What `run` and `start` share. Cancelling the scope gives an `interrupted` result."""
    task = Task(task) if isinstance(task, str) else task
    if history := options.get("history"):
        task = replace(task, history=history)
    async with RunScope(
        on_event=options.get("on_event", lambda event: None),
        limits=options.get("limits", Limits()),
        store=options.get("store", MemoryStore()),
        wrappers=options.get("wrappers", ()),
        approver=options.get("approve"),
        deps=options.get("deps"),
    ) as tree:
        return await tree.root().delegate(worker, task, budget=options.get("budget"), scope=scope)


def require_known(options: Options, function: str) -> None:
    if inspect.iscoroutinefunction(options.get("on_event")):
        raise TypeError("`on_event` cannot be async. To await between events, use `start`.")
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"{function}() takes no {', '.join(sorted(unknown))}. It takes: {known}.")
