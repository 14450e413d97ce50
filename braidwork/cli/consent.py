"""Asking the person at the terminal before a run starts: about its commands, and about its plan."""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

import anyio

from braidwork.cli.terminal import agree, ask, complain, forget_typing, line, show
from braidwork.cli.views import plan_lines
from braidwork.core.errors import UserError
from braidwork.orchestrator.launch import Launch, amended
from braidwork.orchestrator.plans import trust
from braidwork.orchestrator.plans.plan import Plan, PlanTask, write_plan
from braidwork.orchestrator.plans.settings import FILE_NAME
from braidwork.orchestrator.records.runs import Run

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


async def confirm_plan(run: Run, tasks: Tasks) -> Tasks | None:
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
