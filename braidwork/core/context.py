"""A worker's place in the tree, and the one way to start a child."""

from __future__ import annotations

import logging
import math
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Self, cast

import anyio
from typing_extensions import TypeVar  # for `default`

from braidwork.core.budget import Account, Budget, Limits
from braidwork.core.errors import Stop, UserError, describe, is_failure, require_type, stop_for
from braidwork.core.events import Charged, Event, MessageAdded, Span, SpanEnded, SpanStarted, Turn
from braidwork.core.mail import Mailbox
from braidwork.core.messages import Message, ToolCall, answered, last_words
from braidwork.core.steps import Step, Steps
from braidwork.core.store import MemoryStore, Store
from braidwork.core.usage import Usage
from braidwork.core.worker import (
    Handoff,
    Result,
    Task,
    Worker,
    as_task,
    identity,
    require_worker,
    settled,
)
from braidwork.core.workspace import Workspace
from braidwork.core.wrapper import Wrapper

if TYPE_CHECKING:
    from braidwork.core.model import ModelCall

T = TypeVar("T")
Deps = TypeVar("Deps", covariant=True, default=Any)
Approver = Callable[[ToolCall, "Context"], bool | Awaitable[bool]]
CLEANUP_SECONDS = 10
log = logging.getLogger("braidwork")


@dataclass
class RunScope:
    """What all the workers of one run share. Leaving it closes what they opened."""

    on_event: Callable[[Event], None] = lambda event: None
    """Called in the worker's own task, so it must not block."""
    limits: Limits = field(default_factory=Limits)
    store: Store = field(default_factory=MemoryStore)
    wrappers: Sequence[Wrapper] = ()
    approver: Approver | None = None
    may_wait: Callable[[float, Context], bool] = lambda seconds, ctx: (
        anyio.current_time() + seconds < ctx.deadline
    )
    """Whether a worker has so many seconds to wait for a quota to come back."""
    deps: Any = None
    partial_output: bool = False
    on_misuse: Callable[[Exception], None] = lambda error: None
    """Told of a mistake in the caller's program, which `run` raises. It may cancel the run."""
    trace_id: str = field(default_factory=lambda: secrets.token_hex(16))
    steps: Steps = field(default_factory=Steps, init=False)
    workers_started: int = field(default=0, init=False)
    _shared: dict[str, object] = field(default_factory=dict, init=False)
    _cleanup: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)

    def root(self, workspace: Workspace | None = None) -> Context:
        """A context that stands outside every span, to delegate from."""
        return Context(self, Span(self.trace_id, "", None, ""), Account(), workspace)

    def shared(
        self, key: str, make: Callable[[], T], close: Callable[[T], Awaitable[None]] | None = None
    ) -> T:
        """One value for the whole run, such as a connection pool, made on first use."""
        if key not in self._shared:
            value = self._shared[key] = make()
            if close:
                self._cleanup.push_async_callback(close, value)
        return cast(T, self._shared[key])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
            await self._cleanup.aclose()


@dataclass(eq=False, slots=True)
class Context(Generic[Deps]):
    tree: RunScope
    span: Span
    account: Account
    workspace: Workspace | None = None
    depth: int = 0
    deadline: float = math.inf
    """When time is up, here or above, on the clock of `anyio.current_time`."""
    inbox: list[str] = field(default_factory=list)
    """Notes for the worker, which an agent reads before its next turn."""
    mailbox: Mailbox | None = None
    """Messages from `Live.send`. They reach every worker that no tool call started."""
    history: list[Message] = field(default_factory=list)
    """The conversation so far: what is left to return if the worker is stopped from outside."""
    so_far: Result | None = None
    """For a pattern to set: its best result yet, to be returned in place of the conversation."""
    turn_number: int = 0
    """For the trace. A model call advances it, and so must a turn that is made without one."""
    _untraced_tokens: int = 0
    """Charged, and not yet carried by a `Turn`."""
    _inherited: Sequence[Message] = ()
    """The history that came with the task."""
    _below: Result | None = None
    """A child's result, which is the progress of a worker that has none of its own."""

    @property
    def deps(self) -> Deps:
        """What the caller of `run` passed for its tools. Models never see it."""
        return cast(Deps, self.tree.deps)

    @property
    def step(self) -> Step:
        """This span's record for a pause; or inside a tool call, that call's."""
        return self.tree.steps.current

    @property
    def last_words(self) -> str:
        """The last thing said on this task. What was said in its history is no progress."""
        inherited = set(map(id, self._inherited))
        return last_words([message for message in self.history if id(message) not in inherited])

    def emit(self, event: Event) -> None:
        self.tree.on_event(event)

    def remember(self, message: Message) -> None:
        self.history.append(message)
        self.emit(MessageAdded(self.span, message))

    def charge(self, usage: Usage, call: ModelCall | None = None) -> None:
        """Count what a model call used against this budget and all above it."""
        self.account.charge(usage)
        self.turn_number += usage.turns
        self._untraced_tokens += usage.tokens
        self.emit(Charged(self.span, usage, call))

    def trace_turn(
        self,
        stop_reason: str,
        *,
        tool_name: str | None = None,
        input: object = None,
        output: str = "",
        seconds: float = 0,
        **of_call: Any,
    ) -> None:
        """Emit a `Turn` that carries the tokens charged since the last one."""
        tokens, self._untraced_tokens = self._untraced_tokens, 0
        number, ms = self.turn_number, seconds * 1000
        self.emit(
            Turn(self.span, number, tool_name, input, output, ms, tokens, stop_reason, **of_call)
        )

    async def approve(self, call: ToolCall) -> bool:
        """Ask whoever started the run whether a tool call may go ahead.

        Raises ToolError for a denial with a reason, and UserError if there is no answer.
        """
        with self.tree.steps.enter("approval", call["id"], call["name"]) as step:
            if not step.outcomes:
                try:
                    step.end(await self._ask_approver(call))
                except UserError as error:
                    step.question, step.unanswered = (self.span.worker, call), error
                    raise
            return bool(step.outcome)

    async def _ask_approver(self, call: ToolCall) -> bool:
        if self.tree.approver is None:
            raise UserError(
                f"The tool {call['name']} needs approval, and nobody is there to give it.",
                hint="Pass `approve=` to `run`, at once or with `resume=`, or use `start`.",
            )
        answer: object = await settled(self.tree.approver(call, self))
        if answer not in (True, False, None):  # "no" and (False, "why") would count as true
            log.warning("An approver returned %r and not a bool, so the call is denied.", answer)
        return answer in (True,)

    async def delegate(
        self,
        worker: Worker[T],
        task: Task | str,
        *,
        budget: Budget | None = None,
        workspace: Workspace | None = None,
        task_id: str | None = None,
        inbox: list[str] | None = None,
        scope: anyio.CancelScope | None = None,
    ) -> Result[T]:
        """Run a worker as a child, and whoever it hands off to, under one budget.

        However the child ends, the answer is a result. Cancelling `scope` interrupts this child
        alone, and still gives its progress.
        """
        require_worker(worker)
        require_type("budget", budget, Budget, "Budget(tokens=100_000)")
        task = as_task(task)
        if self.depth == 0:
            budget = (budget or Budget()).with_defaults()
        account = Account(budget, self.account)
        scope = scope or anyio.CancelScope()
        if budget and budget.seconds:
            scope.deadline = anyio.current_time() + budget.seconds

        hops, call_id = self.tree.limits.hops, self.step.call_id
        mailbox = Mailbox(self.mailbox.mail) if self.mailbox and not call_id else None
        with scope:
            for _ in range(hops + 1):
                child = Context(
                    self.tree,
                    self._span_for(worker, task_id),
                    Account(parent=account),  # a span counts its own share of the chain's spend
                    workspace or self.workspace,
                    depth=self.depth + 1,
                    deadline=min(self.deadline, scope.deadline),
                    inbox=[] if inbox is None else inbox,
                    mailbox=mailbox,
                    _inherited=task.history,
                )
                with self.tree.steps.enter(*identity(worker, task)) as step:
                    if step.outcomes:  # it ended before a pause
                        result: Result = step.outcome
                    else:
                        result = await child._run_span(worker, task, self, call_id)
                if not isinstance(result.output, Handoff):
                    break
                worker, task = result.output.worker, result.output.task
            else:
                result = child._stopped("failed", f"The task was handed off over {hops} times.")
        if scope.cancelled_caught:
            result = child.cancelled()
        return replace(result, usage=account.spent, last_worker=result.last_worker or worker)

    def _span_for(self, worker: Worker, task_id: str | None) -> Span:
        own, new_id = self.span, secrets.token_hex(8)
        return Span(own.trace_id, new_id, own.span_id or None, worker.name, task_id or own.task_id)

    async def _run_span(
        self, worker: Worker, task: Task, parent: Context, call_id: str | None
    ) -> Result:
        """A span starts, and whatever happens it ends."""
        self.tree.workers_started += 1
        slot = self.workspace.number if self.workspace else None
        self.emit(SpanStarted(self.span, task.prompt, slot, call_id))
        try:
            result = self._over_limit() or await self._result_of(worker, task)
        except BaseException:
            self._end_span(self.cancelled(), parent)
            raise
        if result.last_worker is worker:  # `delegate` fills it in, and a worker cannot be stored
            result = replace(result, last_worker=None)
        self._end_span(result, parent)
        return result

    async def _result_of(self, worker: Worker, task: Task) -> Result:
        """A failure becomes a result. Only a cancellation or an exit is raised."""
        try:
            result = await worker.run(task, self)
            if not isinstance(result, Result):
                raise TypeError(f"{worker.name}.run returned {result!r}, not a Result.")
            if isinstance(result.output, Handoff):
                return replace(result, output=_briefed(result.output, task, result.history))
            return result
        except BaseException as error:
            if not is_failure(error):
                raise
            log.debug("%s raised", worker.name, exc_info=True)
            return self._stopped(stop_for(error), describe(error))

    def _end_span(self, result: Result, parent: Context) -> None:
        if result.ok and self.step.unanswered and self.step.parts is not None:
            log.warning("%s went on past a call that waited for approval.", self.span.worker)
        self.step.end(result, blocked=result.stop == "blocked")
        # A later child's result replaces an earlier one's, unless it has nothing to show.
        if not isinstance(result.output, Handoff) and (result.output or not parent._below):
            parent._below = result
        if self._untraced_tokens:
            self.trace_turn(result.stop)
        self.emit(
            SpanEnded(self.span, result.stop, self.account.spent, result.error, result.output)
        )

    def _over_limit(self) -> Result | None:
        limits = self.tree.limits
        if self.depth > limits.depth:
            return self._stopped("failed", f"Workers are nested over {limits.depth} deep.")
        if self.tree.workers_started > limits.workers:
            return self._stopped("failed", f"The run has started its {limits.workers:,} workers.")
        return None

    def cancelled(self) -> Result:
        """The result of work that was cancelled here or above."""
        if anyio.current_time() >= self.deadline:
            return self._stopped("timeout", "Time ran out.")
        return self._stopped("interrupted", "Interrupted.")

    def _stopped(self, stop: Stop, error: str) -> Result:
        """An early end, with the best progress that there is to show."""
        progress = self.so_far or (None if self.history else self._below)
        if progress:
            return Result(progress.output, stop, error, history=progress.history)
        history = answered(self.history or self._inherited)
        return Result(self.last_words, stop, error, history=history)


def _briefed(handoff: Handoff, before: Task, history: list[Message]) -> Handoff:
    """Whoever takes over answers the same caller, so the caller's note goes along."""
    task = replace(handoff.task, note=handoff.task.note or before.note)
    if handoff.history:
        task = replace(task, history=handoff.history(answered(history)))
    return Handoff(handoff.worker, task)
