"""`External`: another vendor's agent as a worker, for use from Python."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from braidwork.agents.agent import DEFAULT_MAX_TURNS, require_model_options
from braidwork.agents.external import VENDORS, adapter_for
from braidwork.agents.external.adapter import AgentOptions, PlainFolder
from braidwork.agents.external.template import split_command
from braidwork.agents.external.worker import ExternalAgent, briefing
from braidwork.agents.loop import continued
from braidwork.agents.permissions import Permissions
from braidwork.agents.providers import split_model
from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.model import Effort
from braidwork.core.worker import Result, Task, refuse_images

ANSWER_ONLY = "Change no files: your answer is your whole result. Nobody can answer questions."


@dataclass(frozen=True)
class External:
    """Runs Claude Code, Codex, OpenCode or an ACP agent as a worker.

    In a workspace it edits that workspace's files. With no workspace it only answers: the three
    named agents run read-only in the current folder, and an ACP agent runs in an empty one.
    The options other than `name` are those of a `[workers.NAME]` table in braidwork.toml.
    """

    agent: str | None = None
    _: KW_ONLY
    acp: str | None = None
    """In place of `agent`: a command that starts an agent with the Agent Client Protocol."""
    name: str = ""
    """Defaults to `agent`, or to the name of the ACP program."""
    description: str = ""
    instructions: str = ""
    model: str | None = None
    effort: Effort | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None
    max_turns: int | None = None
    allow: Sequence[str] = ()
    ask: Sequence[str] = ()
    deny: Sequence[str] = ()
    keys: Sequence[str] = ()
    state: Sequence[str | Path] = ()

    def __post_init__(self) -> None:
        if bool(self.agent) == bool(self.acp) or (self.agent and self.agent not in VENDORS):
            raise ValueError(
                f"External cannot run agent={self.agent!r} with acp={self.acp!r}. Name one of "
                f"{', '.join(map(repr, VENDORS))}, or pass only acp='COMMAND' for an ACP agent."
            )
        program = self.agent or Path(split_command(self.acp or "")[0]).name
        object.__setattr__(self, "name", self.name or program)
        for key in ("allow", "ask", "deny", "keys", "state"):
            given = getattr(self, key)
            items = [given] if isinstance(given, str | Path) else given
            object.__setattr__(self, key, tuple(map(str, items)))
        if not all(str(folder).startswith(("/", "~")) for folder in self.state):
            raise ValueError("Each folder in `state` must start with / or ~.")
        if self.model:
            split_model(self.model)
        require_positive({"max_turns": self.max_turns})
        require_model_options(self.effort, self.max_output_tokens, self.context_window)

    def as_table(self) -> dict[str, Any]:
        """Return the options that were given, as the keys of a `[workers.NAME]` table."""
        given = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "name"}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in given.items() if v}

    async def run(self, task: Task, ctx: Context) -> Result[str]:
        refuse_images(task, self.name)
        result = await self._run(continued(task, ctx), ctx)
        ctx.step.state = result.history
        return result

    async def _run(self, task: Task, ctx: Context) -> Result:
        options = AgentOptions(
            self.model,
            self.max_turns or DEFAULT_MAX_TURNS,
            read_only=ctx.workspace is None,
            rules=[Permissions(self.allow, self.ask, self.deny)],
            keys=self.keys,
            state=list(map(str, self.state)),
            effort=self.effort,
            max_output_tokens=self.max_output_tokens,
            context_window=self.context_window,
        )
        agent = ExternalAgent(self.name, adapter_for(self.agent, self.acp), options)
        if ctx.workspace:
            instructions = briefing(options, self.instructions)
            return await replace(agent, instructions=instructions).run(task, ctx)
        agent = replace(agent, instructions=f"{self.instructions}\n\n{ANSWER_ONLY}".strip())
        if self.agent:
            return await replace(agent, folder=PlainFolder(Path.cwd())).run(task, ctx)
        # ACP has no read-only mode, and an agent may edit without asking for permission.
        with TemporaryDirectory(prefix="braidwork-") as empty:
            return await replace(agent, folder=PlainFolder(Path(empty))).run(task, ctx)
