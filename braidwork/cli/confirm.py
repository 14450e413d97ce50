"""Asking the person at the terminal before a run starts: about its commands, and about its plan."""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

import anyio

from braidwork.cli.terminal.console import agree, ask, complain, forget_typing, line, show
from braidwork.cli.terminal.screen import aside
from braidwork.cli.views.report import plan_lines
from braidwork.core.errors import UserError
from braidwork.orchestrator.config import trust
from braidwork.orchestrator.config.plan import Plan, PlanTask, write_plan
from braidwork.orchestrator.config.settings import FILE_NAME
from braidwork.orchestrator.preflight import Launch, amended
from braidwork.orchestrator.storage.approvals import POLL_SECONDS
from braidwork.orchestrator.storage.journal import Journal, Question
from braidwork.orchestrator.storage.runs import StoredRun

Tasks = tuple[PlanTask, ...]


async def confirm_commands(launch: Launch, *, asking: bool) -> None:
    """Show what the repository's files would execute. Raises UserError if the user says no."""
    if not (new := trust.unconfirmed(launch.repo, launch.header.settings)):
        return
    settings = (
        f"  {name} = {json.dumps(value, ensure_ascii=False)}" for name, value in new.items()
    )
    show(f"This repository's {FILE_NAME} has braidwork execute:", *settings, stderr=True)
    if asking:
        if not await agree("Allow that, now and from now on?"):
            raise UserError(
                "Nothing was run.", hint=f"Change {FILE_NAME}, or override it by flags."
            )
        trust.confirm(launch.repo, new)


async def interview(question: str) -> str | None:
    forget_typing()
    show("", line(("The planner asks: ", "bold"), question), stderr=True)
    return await ask(">")


async def confirm_plan(run: StoredRun, tasks: Tasks) -> Tasks | None:
    """The plan as the user wants it, or None if they do not."""
    forget_typing()
    with tempfile.TemporaryDirectory(prefix="braidwork-") as folder:
        draft = Path(folder, "plan.toml")
        write_plan(Plan(tasks=tasks), draft)
        show("", *plan_lines(tasks, whole=True), "", stderr=True)
        valid = True
        while (
            typed := await ask(f"Run this plan? [{'Y/n/e' if valid else 'n/E'}(dit)]")
        ) is not None:
            choice = typed[:1].lower() or ("y" if valid else "e")
            if choice == "n" or (choice == "y" and valid):
                return tasks if choice == "y" else None
            if choice == "e":
                await _edit(draft)
                try:
                    tasks, valid = await amended(run, draft), True
                    show("", *plan_lines(tasks, whole=True), "", stderr=True)
                except UserError as error:  # the draft stays as they left it, to be mended
                    complain(str(error))
                    valid = False
    return None


async def _edit(path: Path) -> None:
    """The one program that gets the user's terminal, and so does not go through `run_process`."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    command = f"{editor} {shlex.quote(str(path))}"
    edited = await anyio.run_process(
        command, stdin=sys.stdin, stdout=sys.stderr, stderr=None, check=False
    )
    if edited.returncode:
        complain(f"`{editor}` exited {edited.returncode}. Set EDITOR to the editor that you use.")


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
