"""An MCP server through which another agent starts and steers runs. It cannot accept or push."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from braidwork.cli import background
from braidwork.cli.terminal.console import warn
from braidwork.cli.views.review.text import task_lines
from braidwork.core.errors import BraidworkError, UserError
from braidwork.core.text import clip
from braidwork.orchestrator.config import trust
from braidwork.orchestrator.config.settings import FILE_NAME, Settings
from braidwork.orchestrator.execution.prompts import run_summary
from braidwork.orchestrator.preflight import Consent, RunRequest
from braidwork.orchestrator.review.markdown import description
from braidwork.orchestrator.review.review import review_of
from braidwork.orchestrator.run import Run, preview
from braidwork.workspaces.repository import Repository

RESULT_TOKENS = 8_000
INSTRUCTIONS = (
    "braidwork runs coding tasks in parallel, each in its own git worktree, and merges what passes "
    "the project's check onto one branch. Workers see only committed files, and nothing of this "
    "conversation. Only the user can accept or push the result, with `braidwork accept` or `pr`."
)


class NewTask(BaseModel, extra="forbid"):
    id: str = Field(description="Short, of letters, digits and '-'.")
    prompt: str | None = Field(None, description="All that its worker needs to know.")
    command: str | None = Field(None, description="A shell command, in place of a prompt.")
    title: str | None = Field(None, description="The subject of its commit.")
    needs: list[str] = Field([], description="Ids of tasks that must merge before it starts.")
    done_when: list[str] = Field([], description="What a verifier is to try before it merges.")
    read_only: bool = Field(False, description="It reports findings, and changes nothing.")


class _NobodyToAsk(Consent):
    async def confirm_commands(self, commands: Mapping[str, object]) -> bool:
        raise UserError(
            f"The user has not confirmed what this repository's {FILE_NAME} executes: {commands}.",
            hint="Ask them to run `braidwork mcp` once in a terminal.",
        )


@dataclass(frozen=True)
class _Tools:
    repo: Repository
    settings: Settings

    async def run_plan(
        self, tasks: Annotated[list[NewTask], Field(min_length=1)], goal: str = ""
    ) -> str:
        """Start a run in the background, and return at once. Keep its tasks' files apart."""
        plan = {"goal": goal, "tasks": [task.model_dump() for task in tasks]}
        launch = await preview(self.repo, RunRequest(plan=plan, settings=self.settings))
        run = await Run.start(launch, _NobodyToAsk(), warn)
        await run.detach(background.PROGRAM, retry_failed=False)
        unchecked = "" if launch.header.settings.check else "It has no check."
        return " ".join([f"Run {run.id} has started.", unchecked, *launch.warnings]).strip()

    async def status(self, run: str | None = None) -> str:
        """How a run and each of its tasks stand. `run` defaults to the latest, in every tool."""
        opened = self._open(run)
        report = await opened.report()
        asks = [
            f"{one.task} waits for the user to approve: {one.command}" for one in report.questions
        ]
        opening = f"Run {report.run} is {report.status}, and its check is {report.check}."
        closing = "\n".join([report.reason, *asks]).strip()
        # The report knows, as the state does not, that nothing is running in a stopped run.
        state = opened.stored.state()
        tasks = {one.id: replace(state.tasks[one.id], status=one.status) for one in report.tasks}
        summary = run_summary(replace(state, tasks=tasks), closing)
        return opened.stored.redactor(f"{opening} {summary}")

    async def review(self, run: str | None = None, task: str | None = None) -> str:
        """What needs attention, and what merged. With `task`, that task's diff and log."""
        async with self._open(run).connected() as stored:
            found = await review_of(stored, in_full=[] if task is None else [task])
        return (
            "\n".join(line.plain for line in task_lines(found, task))
            if task
            else description(found)
        )

    async def add(
        self,
        task: str,
        prompt: str | None = None,
        command: str | None = None,
        needs: list[str] | None = None,
        run: str | None = None,
    ) -> str:
        """Add a task with this id, and either a prompt or a shell command."""
        return await self._change(
            run, lambda one: one.add(task, prompt=prompt, command=command, needs=needs or ())
        )

    async def tell(self, task: str, message: str, run: str | None = None) -> str:
        """Give a task a message. One that has ended is tried again with it."""
        return await self._change(run, lambda one: one.tell(task, message))

    async def drop(self, task: str, run: str | None = None) -> str:
        """Keep a task from merging, or take it off the run's branch. Those that need it go too."""
        return await self._change(run, lambda one: one.drop(task))

    async def stop(self, run: str | None = None, task: str | None = None) -> str:
        """Stop a run, or only one task, and save its work."""
        return await self.status((await self._open(run).stop(task)).run)

    async def _change(self, name: str | None, change: Callable[[Run], Awaitable[object]]) -> str:
        """A run that has ended goes on in the background, since there is no tool to resume it."""
        run = self._open(name)
        if commands := trust.unconfirmed(self.repo, run.stored.journal.header.settings):
            await _NobodyToAsk().confirm_commands(commands)
        await change(run)
        if not run.stored.live and run.stored.state().unfinished:
            try:
                await run.prepare()
            except UserError as obstacle:  # such as a missing key
                resume = f"The user must then run `braidwork resume {run.id}`."
                return f"That is saved, but the run cannot go on yet. {obstacle} {resume}"
            await run.detach(background.PROGRAM, retry_failed=False)
        return await self.status(run.id)

    def _open(self, name: str | None) -> Run:
        return Run.load(self.repo, name, warn)


async def serve(repo: Repository, settings: Settings) -> None:
    server, tools = (
        MCPServer("braidwork", instructions=INSTRUCTIONS, log_level="ERROR"),
        _Tools(repo, settings),
    )
    for name in ("run_plan", "status", "review", "add", "tell", "drop", "stop"):
        server.add_tool(_bounded(getattr(tools, name)), structured_output=False)
    await server.run_stdio_async()


def _bounded(tool: Callable[..., Awaitable[str]]) -> Callable[..., Awaitable[str]]:
    @wraps(tool)
    async def call(**arguments: Any) -> str:
        try:
            return clip(await tool(**arguments), RESULT_TOKENS)
        except BraidworkError as error:
            raise ToolError(clip(str(error), RESULT_TOKENS)) from None

    return call
