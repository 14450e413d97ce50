"""Puts a run's questions to the person at the terminal."""

import anyio

from braidwork.cli.screen import aside
from braidwork.cli.terminal import ask, forget_typing, line, show
from braidwork.orchestrator.approvals import POLL_SECONDS
from braidwork.orchestrator.records.journal import Journal, Question


async def put_questions(journal: Journal) -> None:
    """One at a time, until cancelled. One that is answered elsewhere is withdrawn."""
    while True:
        for question in journal.open_questions()[:1]:
            async with aside(), anyio.create_task_group() as group:
                group.start_soon(_put, journal, question)
                while question in journal.open_questions():
                    await anyio.sleep(POLL_SECONDS)
                group.cancel_scope.cancel()
        await anyio.sleep(POLL_SECONDS)


async def _put(journal: Journal, question: Question) -> None:
    forget_typing()
    show(line((question.task, "bold"), " asks to run:\n  ", question.command), stderr=True)
    # No default, because a stray Enter must not approve anything.
    while (typed := await ask("Allow it? [y/n]")) is not None:
        if typed.lower() in ("y", "yes", "n", "no"):
            journal.answer(question.number, typed.lower().startswith("y"))
            return
