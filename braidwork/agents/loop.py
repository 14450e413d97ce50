"""The one loop: ask the model, run its tool calls, and go on until there is a reason to stop."""

from collections.abc import Awaitable, Callable, Sequence

from braidwork.agents.watchdog import Watchdog
from braidwork.core.context import Context
from braidwork.core.errors import FatalError, OutOfTurns, ToolError
from braidwork.core.messages import Message, answered, calls_of, text_of, user
from braidwork.core.model import Response
from braidwork.core.text import utf8
from braidwork.core.tool import Finish
from braidwork.core.toolbox import Toolbox
from braidwork.core.worker import Task


def open_conversation(task: Task, ctx: Context) -> None:
    """Put the task in `ctx.history`, after the conversation that it continues."""
    ctx.history.extend(answered(task.history))
    if task.text.strip():
        ctx.remember(user(utf8(task.text).decode()))
    if not ctx.history:
        raise FatalError(f"{ctx.span.worker} was given an empty task.")


async def run_loop(
    ctx: Context,
    ask: Callable[[Sequence[Message]], Awaitable[Response]],
    tools: Toolbox,
    read_answer: Callable[[Response, Context], Awaitable[object]],
    max_turns: int,
) -> Finish:
    """Continue `ctx.history` to its end.

    Limits raise, and a timeout or an interruption cancels. Either way `Context.delegate` makes a
    result of the history so far.
    """
    watchdog = Watchdog()
    for _ in range(max_turns):
        while ctx.inbox:
            ctx.remember(user(ctx.inbox.pop(0)))

        response = await ask(tuple(ctx.history))
        ctx.remember(response.message)
        if response.stop_reason == "refusal":
            why = f" ({response.refusal.rstrip('.')})" if response.refusal else ""
            return Finish(text_of(response.message), "refused", f"The model refused the task{why}.")

        if calls := calls_of(response.message):
            results, finish = await tools.run(calls)
            if finish:
                return finish
            nudge = watchdog.after_calls(calls, results)
        else:
            try:
                return Finish(await read_answer(response, ctx))
            except ToolError as error:
                nudge = watchdog.after_bad_answer(str(error))
        if nudge:
            ctx.inbox.append(nudge)
    raise OutOfTurns(max_turns)
