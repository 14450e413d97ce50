"""Questions for a person. They go through the journal, so any terminal can answer, at any time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import anyio

from braidwork.core.context import Context
from braidwork.core.errors import UserError
from braidwork.core.messages import ToolCall
from braidwork.core.text import few
from braidwork.core.worker import as_text
from braidwork.orchestrator.scheduling.commands import Answer
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Journal, Question


@dataclass(frozen=True)
class JournalApprover:
    journal: Journal
    paused: Callable[[str, str], AbstractContextManager[None]]
    """Marks the task with this id as waiting, for the reason given, and stops its clock."""

    async def __call__(self, call: ToolCall, ctx: Context) -> bool:
        task = ctx.span.task_id or ""
        command = as_text(call["arguments"].get("command") or {call["name"]: call["arguments"]})
        number = self.journal.ask(task, command)
        if (answer := self.journal.take_answer(number)) is None:
            with self.paused(task, f"It asks to run: {command}"):
                while (answer := self.journal.take_answer(number)) is None:
                    number = self.journal.ask(task, command)  # anew, if a fork took the approval
                    await anyio.sleep(POLL_SECONDS)
        return answer


def answer(journal: Journal, question: Question, approved: bool) -> None:
    """An answer needs no scheduler, so it is applied as it is stored."""
    with journal.transaction():
        journal.mark_applied(journal.add_command(Answer(question.number, approved)))
        journal.answer(question.number, approved)


def choose_questions(journal: Journal, task: str | None, *, every: bool) -> list[Question]:
    """A task's open questions; with no task, the only one; or with `every`, all of them."""
    waiting = journal.open_questions()
    chosen = [question for question in waiting if task in (None, question.task)]
    askers = few(list(dict.fromkeys(question.task for question in waiting)))
    if not chosen:
        hint = f"These are: {askers}." if waiting else "See `braidwork status`."
        raise UserError(f"{f'Task {task!r} is not' if task else 'No task is'} waiting.", hint=hint)
    if len(chosen) > 1 and not (task or every):
        raise UserError(f"Several tasks are waiting: {askers}.", hint="Give --task ID, or --all.")
    return chosen
