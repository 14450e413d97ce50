"""The top of a tree: run a worker from ordinary code."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypedDict, TypeVar, Unpack

import anyio
import sniffio

from braidwork.core.budget import Budget, Limits
from braidwork.core.context import Approver, Context, RunScope
from braidwork.core.errors import BraidworkError, FatalError, require_type
from braidwork.core.events import Event
from braidwork.core.mail import Mail, Mailbox
from braidwork.core.messages import Message, ToolCall
from braidwork.core.pausing import Paused
from braidwork.core.storable import snapshot
from braidwork.core.store import MemoryStore, Store
from braidwork.core.worker import Result, Task, Worker, as_task, require_worker, settled
from braidwork.core.wrapper import Wrapper, require_wrappers

T = TypeVar("T")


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
    partial_output: bool
    """Whether to send `PartialOutput` events."""
    resume: Mapping[str, Any] | None
    """An earlier `result.paused`, to go on from. It holds the task."""


async def run(
    worker: Worker[T], task: Task | str | None = None, **options: Unpack[Options]
) -> Result[T]:
    """Run a worker to its end. A failure is a result too: look at its `stop`."""
    return await Execution(worker, task, options, "run").run()


def run_sync(
    worker: Worker[T], task: Task | str | None = None, **options: Unpack[Options]
) -> Result[T]:
    """`run`, for code that has no event loop."""
    with suppress(sniffio.AsyncLibraryNotFoundError):
        raise RuntimeError(
            f"run_sync cannot be called while {sniffio.current_async_library()} is running, as it "
            "is in a notebook or an async function. Write `await run(...)` there."
        )
    return anyio.run(partial(run, worker, task, **options))


class Execution(Generic[T]):
    """What `run` and `start` share. Making one checks the arguments."""

    def __init__(
        self, worker: Worker[T], task: Task | str | None, options: Options, function: str
    ) -> None:
        require_worker(worker)
        self._worker, self.options = worker, _checked(options, function)
        self._progress = _starting_point(worker, task, options)
        self._task = self._progress.task
        with suppress(RecursionError):  # a worker may change its input
            self._progress.task = replace(self._task, input=snapshot(self._task.input))
        self.mail = Mail(self._progress.messages)
        self._misuse: Exception | None = None

    async def run(self, scope: anyio.CancelScope | None = None) -> Result[T]:
        """Cancelling the scope gives an `interrupted` result."""
        options, progress, store = self.options, self._progress, MemoryStore()
        store.texts = progress.texts
        self._scope = scope or anyio.CancelScope()
        async with RunScope(
            on_event=options.get("on_event", lambda event: None),
            limits=options.get("limits", Limits()),
            store=options.get("store", store),
            wrappers=options["wrappers"],
            approver=self._approve if options.get("approve") else None,
            deps=options.get("deps"),
            partial_output=options.get("partial_output", False),
            on_misuse=self._abort,
        ) as tree:
            tree.steps.root, root = progress.steps, tree.root()
            root.mailbox = Mailbox(self.mail)
            result = await root.delegate(
                self._worker, self._task, budget=options.get("budget"), scope=self._scope
            )
        if self._misuse:
            raise self._misuse
        return replace(result, paused=progress.dump()) if result.stop == "blocked" else result

    async def _approve(self, call: ToolCall, ctx: Context) -> bool:
        try:
            return await settled(self.options["approve"](call, ctx))
        except BraidworkError:
            raise
        except Exception as error:  # it is for the caller to see, and not for the model
            self._abort(error)
            raise FatalError("The approver failed, so the call was not run.") from error

    def _abort(self, misuse: Exception) -> None:
        self._misuse = self._misuse or misuse
        self._scope.cancel()


def _starting_point(worker: Worker, given: Task | str | None, options: Options) -> Paused:
    task, history = None if given is None else as_task(given), options.get("history")
    if task and history:
        task = replace(task, history=history)
    if (stored := options.get("resume")) is not None:
        return Paused.load(stored, worker, task)
    if task is None and history:
        task = Task("", history=history)
    if task is None:
        raise TypeError(
            "There is no task. Pass one, or resume=result.paused. "
            "A result has `paused` only if it is blocked on an approval."
        )
    return Paused(task)


def _checked(options: Options, function: str) -> Options:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"{function}() takes no {', '.join(sorted(unknown))}. It takes: {known}.")
    if inspect.iscoroutinefunction(options.get("on_event")):
        raise TypeError("`on_event` cannot be async. To await between events, use `start`.")
    require_type("budget", options.get("budget"), Budget, "Budget(tokens=100_000)")
    require_type("limits", options.get("limits"), Limits, "Limits(depth=4)")
    require_type("history", options.get("history"), Sequence, "result.history")
    for name, function_of in (("approve", "call, ctx"), ("on_event", "event")):
        if not (callable(given := options.get(name)) or given is None):
            raise TypeError(f"`{name}` must be a function of ({function_of}), not {given!r}.")
    if not all(isinstance(one, Mapping) and "parts" in one for one in options.get("history") or ()):
        raise TypeError(
            "`history` takes a `result.history`, whose messages look like "
            '{"role": "user", "parts": [{"type": "text", "text": "Hello."}]}.'
        )
    require_wrappers(wrappers := tuple(options.get("wrappers", ())))
    return {**options, "wrappers": wrappers}
