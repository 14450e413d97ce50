"""The one loop: ask the model, run its tool calls, and go on until there is a reason to stop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from braidwork.agents.answers import Answers
from braidwork.agents.watchdog import Watchdog
from braidwork.core.context import Context
from braidwork.core.errors import FatalError, OutOfTurns, ToolError
from braidwork.core.messages import Message, answered, calls_of, text_of, user
from braidwork.core.model import Response
from braidwork.core.steps import Diverged
from braidwork.core.tool import Finish
from braidwork.core.toolbox import Toolbox
from braidwork.core.worker import Handoff, Task, holds_bytes, message_of

BYTES = (
    "A model cannot read the bytes in this task's input. "
    "Decode text first, and pass pictures as Task(prompt, images=[...])."
)
APPROVAL_OPEN = "Your last call needed approval, which can be given now. Make it again, and go on."


class Turns(Protocol):
    async def prepare(self) -> Toolbox:
        """Settle the instructions and the tools of the next turn."""

    async def ask(self, history: Sequence[Message]) -> Response: ...


def open_conversation(task: Task, ctx: Context) -> None:
    """Put the task in `ctx.history`, after the conversation that it continues."""
    if task.input is not None and holds_bytes(task.input):
        ctx.tree.on_misuse(error := TypeError(BYTES))
        raise error
    ctx.history.extend(answered(task.history))
    if task.text.strip() or task.images:
        ctx.remember(message_of(task))
    if not ctx.history:
        raise FatalError(f"{ctx.span.worker} was given an empty task.")


def continued(task: Task, ctx: Context) -> Task:
    """After a pause, a task that continues the conversation in the step's state.

    It is for a worker whose loop is not ours, and so cannot be entered in the middle of a turn.
    """
    if not (history := ctx.step.restored()):
        return task
    ctx.step.checkpoint(None)
    return replace(task, prompt=APPROVAL_OPEN, input=None, images=(), history=history)


async def run_loop(ctx: Context, turns: Turns, answers: Answers, max_turns: int) -> Finish:
    """Continue `ctx.history` to its end.

    Limits raise, and a timeout or an interruption cancels. Either way `Context.delegate` makes a
    result of the history so far.
    """
    watchdog, response = Watchdog(), _restore(ctx)
    for _ in range(max_turns):
        tools = await turns.prepare()
        if response is None:
            _read_messages(ctx)
            _checkpoint(ctx, history := tuple(ctx.history), None)
            _checkpoint(ctx, history, response := await turns.ask(history))
        ctx.remember(response.message)
        if response.stop_reason == "refusal":
            why = f" ({response.refusal.rstrip('.')})" if response.refusal else ""
            return Finish(text_of(response.message), "refused", f"The model refused the task{why}.")

        finish = nudge = None
        if calls := calls_of(response.message):
            results, finish = await tools.run(calls)
            nudge = None if finish else watchdog.after_calls(calls, results)
        else:
            try:
                finish = Finish(await answers.read(response, ctx))
            except ToolError as error:
                nudge = watchdog.after_bad_answer(str(error))
        if finish and not _is_outdated(finish, ctx):
            ctx.step.state["ended"] = finish.stop != "blocked"
            return finish
        if nudge:
            ctx.inbox.append(nudge)
        response = None
    raise OutOfTurns(max_turns)


def _read_messages(ctx: Context) -> None:
    while ctx.inbox:
        ctx.remember(user(ctx.inbox.pop(0)))
    for text in ctx.mailbox.take() if ctx.mailbox else ():
        ctx.remember(user(text))


def _is_outdated(finish: Finish, ctx: Context) -> bool:
    """Whether the user has sent a message that this answer could not take into account."""
    is_answer = finish.stop == "done" and not isinstance(finish.output, Handoff)
    has_unread = ctx.mailbox is not None and ctx.mailbox.has_unread
    return is_answer and has_unread and not ctx.step.state["ended"]


def _checkpoint(ctx: Context, history: Sequence[Message], response: Response | None) -> None:
    read = ctx.mailbox.read if ctx.mailbox else 0
    ctx.step.checkpoint({"history": history, "response": response, "read": read, "ended": False})


def _restore(ctx: Context) -> Response | None:
    """Go back to the turn in which the run paused, and return the model's part of it."""
    if not (state := ctx.step.restored()):
        if ctx.step.was_waiting and ctx.step.unclaimed:
            raise Diverged(f"{ctx.span.worker} was a pattern before.")
        return None
    ctx.history[:] = state["history"]
    if ctx.mailbox:
        ctx.mailbox.read = state["read"]
    response: Response | None = state["response"]
    ctx.turn_number += response is not None
    return response
