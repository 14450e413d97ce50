"""The interface that each external program implements, and the options for starting one."""

import json
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from braidwork.agents.external.transcript import Transcript
from braidwork.agents.guides import Loaded
from braidwork.agents.permissions import Permissions, commands_in
from braidwork.core.model import Effort
from braidwork.core.processes.run import Completed, Input, run_process
from braidwork.core.providers import PROVIDERS, environment_without_keys
from braidwork.core.workspace import Program, Workspace

log = logging.getLogger("braidwork")
EVERY_TOOL = frozenset({"read", "search", "edit", "write", "bash"})
EDITING = frozenset({"edit", "write"})
VENDOR_URL = re.compile(r"https://api\.(anthropic|openai)\.com(/|$)")


@dataclass(frozen=True)
class AgentOptions:
    """An external agent's model, limits and permissions."""

    model: str | None = None
    """PROVIDER:NAME. By default the agent chooses."""
    max_turns: int = 100
    read_only: bool = False
    checks: Sequence[str] = ()
    rules: Sequence[Permissions] = ()
    """The rules of the workers that called the agent, followed by its own."""
    keys: Sequence[str] = ()
    """API key variables that the agent gets even if it has a login."""
    state: Sequence[str] = ()
    """More folders that the agent may write to in the sandbox."""
    tools: frozenset[str] = EVERY_TOOL
    effort: Effort | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None

    @property
    def enabled_tools(self) -> frozenset[str]:
        """`tools`, less those that can write if the agent is read-only."""
        return self.tools & {"read", "search"} if self.read_only else self.tools

    @property
    def allowed(self) -> list[str]:
        """Globs for the commands that the agent may run: the checks, and its own `allow` rules."""
        if "bash" not in self.enabled_tools:
            return []
        parts = [part for check in self.checks for part in (check, *commands_in(check))]
        own = self.rules[-1].allow if self.rules else ()
        globs = dict.fromkeys([*parts, *(f"{part} *" for part in parts), *own])
        limits = self.caller_allow_lists
        return [glob for glob in globs if all(one.rule_on(glob) == "allow" for one in limits)]

    @property
    def caller_allow_lists(self) -> list[Permissions]:
        """A caller's `allow` list restricts the agent, whereas its own list adds commands."""
        return [Permissions(rules.allow) for rules in self.rules[:-1] if rules.allow]

    @property
    def forbidden(self) -> list[str]:
        """Globs to refuse. They include `ask` rules, for programs that cannot ask for approval."""
        return [glob for rules in self.rules for glob in (*rules.ask, *rules.deny)]


@dataclass(frozen=True)
class PlainFolder:
    """Runs a program outside any workspace: with no sandbox, and no model key but its own."""

    root: Path
    sandboxed = False
    writable = ()

    async def execute(
        self, program: Program, *, stdin: Input, on_line: Callable[[bytes], None] | None = None
    ) -> Completed:
        env = environment_without_keys() | {"PWD": str(self.root), **program.env}
        return await run_process(
            program.argv, cwd=self.root, env=env, stdin=stdin, on_line=on_line, keep=200_000
        )


@dataclass(frozen=True)
class Job:
    """The input for one start of the program."""

    prompt: str
    options: AgentOptions
    workspace: Workspace | PlainFolder
    session: str | None
    usd: float | None
    """What this start may spend, if there is a dollar limit."""
    inbox: list[str] = field(default_factory=list)
    """Notes that arrive while it runs. An adapter removes those that it has passed on."""
    mailbox: Path | None = None


class Adapter(ABC):
    program: str
    remedy = "Log in to the agent, or list its API key variable in the worker's `keys`."
    keys: Mapping[str, Sequence[str]] = MappingProxyType({})
    """By provider, the API key variables that the program gets if it has no login there."""
    providers: Sequence[str] = ()
    """The providers whose models the program can use."""
    reports_cost = False
    takes_dollar_limit = False
    """Whether the program stops by itself at `Job.usd`."""
    supports_rules = False
    loads_guides: Loaded = "nothing"
    portable_sessions = False
    """Whether a session can be resumed in a different folder."""

    @abstractmethod
    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        """Run the program, and put all that it reports in the transcript."""

    def can_restrict_tools(self, options: AgentOptions) -> bool:
        """Return whether the program can be restricted to `options.tools`."""
        return options.tools >= (EVERY_TOOL - EDITING if options.read_only else EVERY_TOOL)

    def logins(self) -> Collection[str]:
        """Return the providers at which the program has a login of its own."""
        return ()

    def credentials(self, options: AgentOptions) -> dict[str, str]:
        """Return the keys to pass.

        A key overrides a login, so it is withheld where there is one. But a gateway's key always
        goes with its address, or the program would send the login's token there.
        """
        logins = self.logins()
        usable = (provider for provider in self.keys if provider not in logins or gateway(provider))
        return variables(
            *options.keys, *(key for provider in usable for key in self.keys[provider])
        )

    def logins_in_use(self, options: AgentOptions) -> list[str]:
        given = self.credentials(options).keys()
        return [one for one in self.logins() if given.isdisjoint(self.keys.get(one, ()))]

    def exposed_login(self, options: AgentOptions) -> str | None:
        """Return the variable of a gateway that has no key, and so gets a login's token."""
        exposed = (one for one in self.logins_in_use(options) if one in self.keys and gateway(one))
        return next((PROVIDERS[provider].address for provider in exposed), None)

    def account(self, options: AgentOptions) -> str:
        """Describe which account is billed."""
        payers = list(given := self.credentials(options))
        if self.logins_in_use(options) or not given:
            through = self.exposed_login(options)
            payers.append(f"its own login, through {through}" if through else "its own login")
        usual = variables(*(key for keys in self.keys.values() for key in keys))
        withheld = " or ".join(key for key in usual if key not in given)
        return f"billed to {' or '.join(payers)}" + (f", not to {withheld}" if withheld else "")

    def configured(self, program: Program, options: AgentOptions) -> Program:
        state = [*program.state, *map(Path, options.state)]
        env = {**program.env, **self.credentials(options)}
        return Program(program.argv, env, state, program.frozen, options.read_only)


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
                # Formats change. If this was the result event, the task fails with no result.
                log.debug("%s printed an event of an unknown shape", self.program, exc_info=True)

        program = self.configured(self.command(job), job.options)
        prompt = job.prompt.encode(errors="replace")
        return await job.workspace.execute(program, stdin=prompt, on_line=on_line)


def variables(*names: str) -> dict[str, str]:
    """Return those of these environment variables that are set."""
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def gateway(provider: str) -> str | None:
    """Return the base URL that the environment gives in place of the provider's own, if any."""
    url = os.environ.get(PROVIDERS[provider].address)
    return url if url and not VENDOR_URL.match(url) else None


def json_object(data: bytes) -> dict[str, Any]:
    """Parse a JSON object. Returns an empty dict for any other data."""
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
