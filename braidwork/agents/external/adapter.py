"""What we must know about a program in order to give it a task."""

import json
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from braidwork.agents.external.transcript import Transcript
from braidwork.agents.permissions import Permissions, commands_in
from braidwork.core.processes.run import Completed, Input, run_process
from braidwork.core.workspace import Program, Workspace

log = logging.getLogger("braidwork")
EVERY_TOOL = frozenset({"read", "search", "edit", "write", "bash"})
EDITING = frozenset({"edit", "write"})
MODEL_KEY = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|CLAUDE_CODE|CODEX)_\w*(KEY|TOKEN|SECRET|HEADERS)"
)


@dataclass(frozen=True)
class AgentOptions:
    """What an agent may do, and with what."""

    model: str | None = None
    """PROVIDER:NAME. By default the agent chooses."""
    max_turns: int = 100
    read_only: bool = False
    checks: Sequence[str] = ()
    rules: Sequence[Permissions] = ()
    """Its own come last. The others are those of the workers that called it."""
    keys: Sequence[str] = ()
    """Variables that it gets even though it has a login."""
    state: Sequence[str] = ()
    """More folders that it may write to."""
    tools: frozenset[str] = EVERY_TOOL
    """The kinds that it may have."""

    @property
    def enabled_tools(self) -> frozenset[str]:
        """For an agent whose tools we choose."""
        return self.tools & {"read", "search"} if self.read_only else self.tools

    @property
    def allowed(self) -> list[str]:
        """Globs for the commands that it may run: the checks, and what its rules add."""
        if "bash" not in self.enabled_tools:
            return []
        parts = [part for check in self.checks for part in (check, *commands_in(check))]
        own = self.rules[-1].allow if self.rules else ()
        globs = dict.fromkeys([*parts, *(f"{part} *" for part in parts), *own])
        return [glob for glob in globs if all(c.rule_on(glob) == "allow" for c in self.ceilings)]

    @property
    def ceilings(self) -> list[Permissions]:
        """Its own `allow` list adds commands. Another's is all that it may run."""
        return [Permissions(rules.allow) for rules in self.rules[:-1] if rules.allow]

    @property
    def forbidden(self) -> list[str]:
        """For an agent that has no way to ask, a rule that asks can only refuse."""
        return [glob for rules in self.rules for glob in (*rules.ask, *rules.deny)]


@dataclass(frozen=True)
class PlainFolder:
    """Runs a program outside any workspace: no sandbox, and only the model keys that it names."""

    root: Path
    sandboxed = False

    async def execute(
        self,
        program: Program,
        *,
        stdin: Input = None,
        on_line: Callable[[bytes], None] | None = None,
    ) -> Completed:
        env = {name: value for name, value in os.environ.items() if not MODEL_KEY.fullmatch(name)}
        env |= {"PWD": str(self.root), **program.env}
        return await run_process(
            program.argv, cwd=self.root, env=env, stdin=stdin, on_line=on_line, keep=200_000
        )


@dataclass(frozen=True)
class Job:
    """One start of the program."""

    prompt: str
    terms: AgentOptions
    workspace: Workspace | PlainFolder
    session: str | None
    usd_left: float | None


class Adapter(ABC):
    program: str
    remedy = "Log in to it, or name its key under `keys` in braidwork.toml."
    keys: Sequence[str] = ()
    """The variables with which it pays when it has no login."""
    providers: Sequence[str] = ()
    """Those whose models it can be told to use."""
    reports_cost = False
    takes_rules = False
    reads_guide = False
    """Whether it finds AGENTS.md by itself."""
    sessions_move = False
    """Whether a session can go on in another folder than it began in."""

    @abstractmethod
    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        """Run the program, and put all that it reports in the transcript."""

    def keeps_to_tools(self, terms: AgentOptions) -> bool:
        """Whether it can be left with no more tools than the terms give."""
        return terms.tools >= (EVERY_TOOL - EDITING if terms.read_only else EVERY_TOOL)

    def logged_in(self) -> bool:
        return False

    def credentials(self, terms: AgentOptions) -> dict[str, str]:
        """A key would win over a login, and bill an account that the user did not expect."""
        names = [*terms.keys, *(() if self.logged_in() else self.keys)]
        return {name: os.environ[name] for name in names if os.environ.get(name)}

    def account(self, terms: AgentOptions) -> str:
        """Who pays, in a few words."""
        if given := self.credentials(terms):
            return f"billed to {' or '.join(given)}"
        withheld = [name for name in self.keys if os.environ.get(name)]
        return "billed to its own login" + f", not to {' or '.join(withheld)}" * bool(withheld)

    def prepared(self, program: Program, terms: AgentOptions) -> Program:
        state = [*program.state, *map(Path, terms.state)]
        env = {**program.env, **self.credentials(terms)}
        return Program(program.argv, env, state, program.frozen, terms.read_only)


class JsonLines(Adapter):
    """A program that takes its prompt on stdin, and prints a JSON object for each event."""

    @abstractmethod
    def command(self, job: Job) -> Program: ...

    @abstractmethod
    def read(self, event: dict[str, Any], job: Job, transcript: Transcript) -> None: ...

    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        def on_line(line: bytes) -> None:
            try:
                if event := json_object(line):
                    self.read(event, job, transcript)
            except (LookupError, TypeError, ValueError, AttributeError):
                # Formats drift. If this was its last word, the run fails for want of one.
                log.debug("%s printed an event of an unknown shape", self.program, exc_info=True)

        program = self.prepared(self.command(job), job.terms)
        prompt = job.prompt.encode(errors="replace")
        return await job.workspace.execute(program, stdin=prompt, on_line=on_line)


def json_object(data: bytes) -> dict[str, Any]:
    """Empty, if the data is anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict):
            return value
    return {}


def json_file(path: Path) -> dict[str, Any]:
    try:
        return json_object(path.read_bytes())
    except OSError:
        return {}


def folder(variable: str, under_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / under_home)
