"""Asking the person at the terminal: about a run's commands, its plan, and its tasks' requests."""

import json
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from braidwork.agents.external.worker import ExternalAgent
from braidwork.cli.terminal.console import agree, ask, complain, forget_typing, line, show
from braidwork.cli.terminal.screen import aside
from braidwork.cli.views.report import plan_lines, settings_lines
from braidwork.core.errors import FatalError, UserError
from braidwork.orchestrator.config.plan import Plan, Tasks, write_plan
from braidwork.orchestrator.config.settings import FILE_NAME
from braidwork.orchestrator.preflight import Consent, Launch
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.header import LateCheck
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Question

CHOICES = {True: "Y/n/e", False: "n/E"}


@dataclass(frozen=True)
class AtTerminal(Consent):
    asking: bool
    """If not, it only shows what it would have asked about."""
    ask_to_start: bool = False
    model: str | None = None
    """Shown in place of the model's name."""

    async def choose_agent(self, installed: Sequence[ExternalAgent]) -> str | None:
        for agent in installed:
            offer = f"There is no API key. Plan and work with {agent.name}, {agent.account}?"
            if self.asking and await agree(offer):
                return agent.name
        return None

    async def confirm_commands(self, commands: Mapping[str, object]) -> bool:
        show(f"This repository's {FILE_NAME} has braidwork execute:", stderr=True)
        for name, value in commands.items():
            show(f"  {name} = {json.dumps(value, ensure_ascii=False)}", stderr=True)
        if self.asking and not await agree("Allow that, now and from now on?"):
            hint = f"Change {FILE_NAME}, or override it by flags."
            raise UserError("Nothing was run.", hint=hint)
        return self.asking

    async def confirm_start(self, launch: Launch) -> None:
        show(*settings_lines(launch, self.model), *plan_lines(launch.tasks), stderr=True)
        if self.asking and self.ask_to_start and not await agree("Go ahead?"):
            raise FatalError("Nothing was run.")


async def interview(question: str) -> str | None:
    forget_typing()
    show("", line(("The planner asks: ", "bold"), question), stderr=True)
    return await ask(">")


async def confirm_check(proposal: LateCheck) -> bool:
    async with aside():
        forget_typing()
        show("", "The project has tests now. This is proposed:", stderr=True)
        for name, command in (("Setup", proposal.setup), ("Check", proposal.check)):
            if command:
                show(line((f"{name:<8}", "bold"), command), stderr=True)
        return await agree("Use that? If not, the branch stays unchecked.")


async def confirm_plan(run: Run, tasks: Tasks) -> Tasks | None:
    """The plan as the user wants it, or None if they decline it."""
    async with aside(), anyio.TemporaryDirectory(prefix="braidwork-") as folder:
        forget_typing()
        draft = Path(folder, "plan.toml")
        write_plan(Plan(tasks=tasks), draft)
        show("", *plan_lines(tasks, whole=True), "", stderr=True)
        valid = True
        while (typed := await ask(f"Run this plan? [{CHOICES[valid]}(dit)]")) is not None:
            choice = typed[:1].lower() or ("y" if valid else "e")
            if choice == "n" or (choice == "y" and valid):
                return tasks if choice == "y" else None
            if choice == "e":
                await _edit(draft)
                try:
                    tasks, valid = await run.read_edited_plan(draft), True
                    show("", *plan_lines(tasks, whole=True), "", stderr=True)
                except UserError as error:  # the draft stays as they left it, to be fixed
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


async def put_questions(run: Run) -> None:
    """Ask the tasks' questions one at a time. One that is answered elsewhere is withdrawn."""
    journal = run.stored.journal
    while True:
        for question in journal.open_questions()[:1]:
            async with aside(), anyio.create_task_group() as group:
                group.start_soon(_put, run, question)
                while question in journal.open_questions():
                    await anyio.sleep(POLL_SECONDS)
                group.cancel_scope.cancel()
        await anyio.sleep(POLL_SECONDS)


async def _put(run: Run, question: Question) -> None:
    forget_typing()
    show(line((question.task, "bold"), " asks to run:\n  ", question.command), stderr=True)
    # No default, because a stray Enter must not approve anything.
    while (typed := await ask("Allow it? [y/n]")) is not None:
        if typed.lower() in ("y", "yes", "n", "no"):
            run.answer(question, typed.lower().startswith("y"))
            return
