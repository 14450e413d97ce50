"""Several workers on one transcript."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.images import image_of
from braidwork.core.messages import answered, assistant, images_in, text_of
from braidwork.core.worker import Result, Task, Worker, as_text, message_of, require_worker, settled
from braidwork.patterns.choosing import ChildStopped, pick
from braidwork.patterns.named_workers import NamedWorkers
from braidwork.patterns.worker_tools import description_of

END = "NOBODY"


class Said(NamedTuple):
    speaker: str
    output: Any


Speaker = Callable[[list[Said]], str | Awaitable[str | None] | None] | Worker


def conversation(
    workers: Sequence[Worker] | Mapping[str, Worker],
    *,
    speaker: Speaker | None = None,
    until: Callable[[list[Said]], bool | Awaitable[bool]] | None = None,
    max_rounds: int = 10,
    name: str = "conversation",
) -> Worker:
    """Make a worker in which one of `workers` speaks each round, after reading the transcript.

    They speak in turn, unless `speaker` is a manager worker, or a function from what has been
    said to a name, or to None to end. It also ends when `until` holds. The output is the last
    thing said, and the history is the transcript.
    """
    require_positive({"max_rounds": max_rounds})
    if speaker is not None and not callable(speaker):
        require_worker(speaker)
    return Conversation(name, NamedWorkers(workers), speaker, until, max_rounds)


@dataclass(frozen=True, eq=False)
class Conversation:
    name: str
    workers: NamedWorkers
    speaker: Speaker | None
    until: Callable[[list[Said]], bool | Awaitable[bool]] | None
    max_rounds: int

    async def run(self, task: Task, ctx: Context) -> Result:
        ctx.history.extend(answered(task.history))
        ctx.remember(message_of(task))
        images = list(map(image_of, images_in(ctx.history)))
        said: list[Said] = []
        while (name := await self._next(said, ctx)) and len(said) < self.max_rounds:
            note = f"You are {name}, in a conversation of {', '.join(self.workers)}. Say your part."
            turn = Task(_transcript(ctx), note=note, images=images)
            result = await ctx.delegate(self.workers[name], turn)
            if not result.ok:
                raise ChildStopped(name, result)
            said.append(Said(name, result.output))
            ctx.remember(assistant(f"{name}: {as_text(result.output)}"))

        result = Result(said[-1].output if said else None, history=list(ctx.history))
        if name and (self.speaker or self.until):  # otherwise `max_rounds` is the normal end
            error = f"The conversation had not ended after {self.max_rounds:,} rounds."
            return replace(result, stop="max_turns", error=error)
        return result

    async def _next(self, said: list[Said], ctx: Context) -> str | None:
        if said and self.until is not None and await settled(self.until(list(said))):
            return None
        if self.speaker is None:
            return list(self.workers)[len(said) % len(self.workers)]
        if callable(self.speaker):
            name = await settled(self.speaker(list(said)))
            return None if name is None else self.workers.require(name)
        question = f"{_transcript(ctx)}\n\nWho should speak next? {END} if the task is done."
        about = {name: description_of(worker) for name, worker in self.workers.items()}
        name = await pick(ctx, self.speaker, Task(question, about), [*self.workers, END])
        return None if name == END else name


def _transcript(ctx: Context) -> str:
    return "\n\n".join(
        f"user: {text}" if message["role"] == "user" else text
        for message in ctx.history
        if (text := text_of(message))
    )
