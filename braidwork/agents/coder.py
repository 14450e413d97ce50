"""The built-in coding worker: an agent, the coding tools and a short prompt."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.agents.agent import Agent
from braidwork.agents.coding_tools import BASH, EDIT, GIVE_UP, READ, SEARCH, WRITE
from braidwork.core.context import Context
from braidwork.core.text import clip
from braidwork.core.worker import Result, Task
from braidwork.core.workspace import require_workspace

DUTIES = """\
You are a software engineer with one task, in a git worktree of your own. Others work on other \
tasks at the same time, so change only what your task needs. Nobody can answer questions.

Read the code before you change it, and follow its conventions. Leave your changes in the files: \
they are committed and merged for you. Do not switch branches or use `git stash`; every worktree \
shares them. Never delete, skip or weaken a test to make it pass.

When you are done, answer with a few sentences on what you did and what those who build on it \
must know. If the task cannot be done, {giving_up}"""
PROMPT = DUTIES.format(giving_up="call give_up.")
CHECK = "Your work is merged only if it passes the checks. Run this before you finish:\n{check}"
TASK_CHECK = "This task has a check of its own to pass. Run it before you finish:\n{check}"
READ_ONLY = "This task is read-only: your answer is its whole result, and no change is merged."
GUIDES = ("AGENTS.md", "CLAUDE.md")
MAX_GUIDE_TOKENS = 12_000


@dataclass(frozen=True)
class Coder:
    """Gives an agent what it needs to work on the repository in its context's workspace."""

    agent: Agent
    check: str | None = None
    """The command that it is told to run."""
    read_only: bool = False
    tools: Collection[str] | None = None
    """Which of read, write, edit, search and bash it has. By default, all."""
    task_check: str | None = None
    """A command for this task alone. It is told with the task and not in the system prompt, which
    a provider's cache can share among coders only while it is the same for all."""

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def description(self) -> str:
        return self.agent.description

    async def run(self, task: Task, ctx: Context) -> Result:
        parts = [
            PROMPT,
            self.agent.instructions,
            read_guide(require_workspace(ctx).root),
            READ_ONLY if self.read_only else self.check and CHECK.format(check=self.check),
        ]
        own = [READ, SEARCH, BASH] if self.read_only else [READ, WRITE, EDIT, SEARCH, BASH]
        allowed = [one for one in own if self.tools is None or one.name in self.tools]
        agent = replace(
            self.agent,
            instructions="\n\n".join(filter(None, parts)),
            tools=[*allowed, GIVE_UP, *self.agent.tools],
        )
        # A task with no text only continues a conversation, which has been told already.
        if self.task_check and not self.read_only and task.text.strip():
            told = TASK_CHECK.format(check=self.task_check)
            task = replace(task, note=f"{task.note}\n\n{told}".strip())
        return await agent.run(task, ctx)


def read_guide(root: Path) -> str:
    """The repository's own notes for agents, ready for a prompt."""
    for name in GUIDES:
        file = root / name
        # A link out of the repository would send some other file of the user's to the model.
        if file.is_file() and file.resolve().is_relative_to(root.resolve()):
            text = file.read_text("utf-8-sig", errors="replace").strip()
            return f"The repository's {name}:\n\n{clip(text, MAX_GUIDE_TOKENS)}"
    return ""
