"""The built-in coding worker: an agent, the coding tools and a short prompt."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from braidwork.agents.agent import Agent
from braidwork.agents.answers import Validate
from braidwork.agents.coding_tools import BASH, EDIT, GIVE_UP, READ, SEARCH, WRITE
from braidwork.agents.guides import read_guide
from braidwork.agents.offer import ahead_of, between
from braidwork.core.context import Context
from braidwork.core.errors import FatalError, ToolError
from braidwork.core.worker import Result, Task
from braidwork.core.workspace import require_workspace

DUTIES = """\
You are a software engineer with one task, in a git worktree of your own. Others work on other \
tasks at the same time, so change only what your task needs. Nobody can answer questions.

Read the code before you change it, and follow its conventions. Leave your changes in the files: \
they are committed and merged for you. Do not switch branches or use `git stash`; every worktree \
shares them. Never delete, skip or weaken a test to make it pass.

When you are done, answer with a few sentences on what you did and what those who build on it \
must know. An answer says that all of the task is done. If any part of it is not, and you cannot \
do it, {giving_up} Say what is finished and what is missing: your edits are kept, for \
someone to go on from."""
PROMPT = DUTIES.format(giving_up="call give_up.")
TEMPORARY = "You can write only in your worktree and in $TMPDIR. Use that in place of /tmp."
GO_ON = (
    "Your turn ended with no result. If there is more to do, do it now, with your tools. "
    "If the task is done, say what you did."
)
_ANNOUNCEMENT = re.compile(
    r"(?:^|[.!]\s+|\n)(?:(?:now|next|first|then|ok|okay),? )*"
    r"(?:I['\u2019]ll|I will|I['\u2019]m going to|I am going to|I need to|let['\u2019]s|let me)"
    r"(?! know| leave| not)\b(?:[^.!?\n]|\.\S)*[.:!…]*\Z",
    re.IGNORECASE,
)
"""A last sentence that says what the model is about to do."""
CHECK = "Your work is merged only if it passes the checks. Run this before you finish:\n{check}"
TASK_CHECK = "This task has a check of its own to pass. Run it before you finish:\n{check}"
READ_ONLY = "This task is read-only: your answer is its whole result, and no change is merged."


@dataclass(frozen=True)
class Coder:
    """Gives an agent what it needs to work on the repository in its context's workspace."""

    agent: Agent[Any]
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
        workspace = require_workspace(ctx)
        before = f"{PROMPT}\n\n{TEMPORARY}" if workspace.sandboxed else PROMPT
        check = READ_ONLY if self.read_only else self.check and CHECK.format(check=self.check)
        after = "\n\n".join(filter(None, [read_guide(workspace), check]))
        own = [READ, SEARCH, BASH] if self.read_only else [READ, WRITE, EDIT, SEARCH, BASH]
        allowed = [one for one in own if self.tools is None or one.name in self.tools]
        agent = replace(
            self.agent,
            instructions=between(before, self.agent.instructions, after),
            tools=ahead_of([*allowed, GIVE_UP], self.agent.tools),
            validate=_asking_once(self.agent.validate),
        )
        # A task with no text only continues a conversation, which has been told already.
        if self.task_check and not self.read_only and task.text.strip():
            told = TASK_CHECK.format(check=self.task_check)
            task = replace(task, note=f"{task.note}\n\n{told}".strip())
        return await agent.run(task, ctx)


def _asking_once(then: Validate | None) -> Validate:
    """Send back the first answer that is empty, or that only announces work."""
    reminders = [ToolError(GO_ON)]

    def validate(answer: object, ctx: Context) -> object:
        if isinstance(answer, str):
            if reminders and (not answer.strip() or _ANNOUNCEMENT.search(answer.strip()[-500:])):
                raise reminders.pop()
            if not answer.strip():
                raise FatalError("It ended with no answer, even when asked to go on.")
        return then(answer, ctx) if then else answer

    return validate
