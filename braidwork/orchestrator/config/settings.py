"""A run's settings. In order of precedence: flags, environment, plan, braidwork.toml."""

import glob as globs
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from braidwork.agents.agent import DEFAULT_MAX_TURNS
from braidwork.agents.compaction import SMALLEST_WINDOW
from braidwork.agents.external.template import split_command
from braidwork.agents.prices import Price
from braidwork.agents.providers import split_model
from braidwork.core.budget import DEFAULT_BUDGET, Budget
from braidwork.core.errors import UserError
from braidwork.core.model import Effort
from braidwork.orchestrator.config.agent_files import read_agent_files
from braidwork.orchestrator.config.loader import Strict, read_document, validate
from braidwork.workspaces.run_workspace import DEFAULT_CHECK_SECONDS
from braidwork.workspaces.sandbox.policy import Mode, Policy

FILE_NAME = "braidwork.toml"
DEFAULT_MODEL = "anthropic:claude-sonnet-5-5"
"""A Sonnet with a listed price, so that costs and dollar limits work by default."""
DEFAULT_WORKER = "coder"
MODEL_OPTIONS = ("effort", "max_output_tokens", "context_window")
MAX_MODEL_CALLS = 10_000_000


def _model_name(spec: str) -> str:
    split_model(spec)
    return spec


def _worker_or_model(name: str) -> str:
    return _model_name(name) if ":" in name else name


def _shell_command(command: str) -> str:
    if "\0" in command:
        raise ValueError("a command cannot hold a NUL character")
    return command if command.strip() else ""


def _not_empty(command: str) -> str:
    if not command:
        raise ValueError("write the command that makes those files")
    return command


def _glob(glob: str) -> str:
    if not glob.strip() or glob.startswith("/") or ".." in glob.split("/"):
        raise ValueError("write a glob from the repository's root, such as tests/**")
    return glob


def _report_glob(glob: str) -> str:
    if any("**" in part and part != "**" for part in glob.split("/")) or (
        not glob.strip("./") and glob
    ):
        raise ValueError("write a glob for files, with ** only for whole folders: out/**/*.xml")
    return glob and _glob(glob)


def _command_line(command: str) -> str:
    split_command(_shell_command(command))
    return command


Verify = Literal["auto", "tasks", "off"]
CommandLine = Annotated[str, AfterValidator(_command_line)]
ModelName = Annotated[str, AfterValidator(_model_name)]
Window = Annotated[int, Field(ge=SMALLEST_WINDOW)]
ShellCommand = Annotated[str, AfterValidator(_shell_command)]
Rules = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Paths = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v.split(os.pathsep) if isinstance(v, str) else v)
]
Glob = Annotated[str, AfterValidator(_glob)]
Globs = Annotated[
    tuple[Glob, ...],
    BeforeValidator(lambda v: v.split(os.pathsep) if isinstance(v, str) else v),
]


class NamedWorker(Strict):
    """A coder with its own instructions. Tasks can name it, and other coders can hand off to it."""

    description: str = ""
    instructions: str = ""
    model: ModelName | None = None
    effort: Effort | None = None
    max_output_tokens: PositiveInt | None = None
    context_window: Window | None = None
    max_turns: PositiveInt | None = None
    tools: tuple[Literal["read", "write", "edit", "search", "bash", "delegate"], ...] | None = None
    allow: Rules = ()
    ask: Rules = ()
    deny: Rules = ()
    agent: Literal["claude-code", "codex", "opencode"] | None = None
    """An external agent that works instead of our coder. `acp` and `command` also name one."""
    acp: CommandLine | None = None
    """The command that starts an agent that speaks the Agent Client Protocol."""
    command: CommandLine | None = None
    """Any other program. The prompt replaces {prompt}, or else is sent on stdin."""
    keys: Rules = ()
    """The environment variables with model keys that the program is given."""
    state: Paths = ()
    """Folders that it may write to in the sandbox."""
    file: str | None = None
    """The agent file that it was read from."""

    @property
    def is_external(self) -> bool:
        return bool(self.agent or self.acp or self.command)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if sum(map(bool, (self.agent, self.acp, self.command))) > 1:
            raise ValueError("it may have only one of `agent`, `acp` and `command`")
        if any(not folder.startswith(("/", "~")) for folder in self.state):
            raise ValueError("each folder in `state` must start with / or ~")
        return self


class Settings(Strict):
    check: ShellCommand | None = None
    """Must pass before the branch moves. An empty string means no check, and none is proposed."""
    quick_check: ShellCommand | None = None
    """A faster check that workers are told to run, if `check` is slow."""
    test_report: Annotated[str, AfterValidator(_report_glob)] | None = None
    """A glob of JUnit XML files that the check writes. If empty, no results by test are read."""
    check_timeout: PositiveFloat = DEFAULT_CHECK_SECONDS
    allow_red_base: bool = False
    protect: Globs = ()
    """Existing files that no task may change or delete."""
    setup: ShellCommand | None = None
    fix: ShellCommand | None = None
    """Runs on each task's work before the check. An empty string means that none is proposed."""
    jobs: Annotated[int, Field(ge=1, le=1024)] = 4
    model: ModelName | None = None
    planner_model: ModelName | None = None
    effort: Effort | None = None
    max_output_tokens: PositiveInt | None = None
    context_window: Window | None = None
    worker: str = DEFAULT_WORKER
    planner: str | None = None
    """An external agent that plans instead of our planner."""
    verify: Verify = "auto"
    verifier: Annotated[str, AfterValidator(_worker_or_model)] | None = None
    """A worker's name or a model. By default, whoever plans."""
    max_turns: PositiveInt = DEFAULT_MAX_TURNS
    """The limit for each agent."""
    max_tokens: PositiveInt | None = DEFAULT_BUDGET.tokens
    max_budget_usd: PositiveFloat | None = None
    timeout: PositiveFloat | None = DEFAULT_BUDGET.seconds
    task_timeout: PositiveFloat = 3600
    """The default for tasks that set no timeout."""
    max_replans: NonNegativeInt = 2
    max_repairs: NonNegativeInt = 2
    sandbox: Mode = "auto"
    sandbox_writable: Paths = ()
    """Paths to allow in addition to the worktree, its temporary folder and the package caches."""
    sandbox_network: bool = True
    notify: ShellCommand | None = None
    """Gets the JSON report on stdin when a run ends, or starts to wait for a person."""
    otel: bool = False
    """Whether to send spans to an OpenTelemetry collector."""
    generated: dict[Glob, Annotated[ShellCommand, AfterValidator(_not_empty)]] = Field(
        default_factory=dict
    )
    """For each glob, the command that makes those files again if they conflict."""
    prices: dict[str, Price] = Field(default_factory=dict)
    workers: dict[str, NamedWorker] = Field(default_factory=dict)

    @property
    def budget(self) -> Budget:
        return Budget(self.max_tokens, self.max_budget_usd, MAX_MODEL_CALLS, self.timeout)

    @property
    def policy(self) -> Policy:
        return Policy(self.sandbox, self.sandbox_writable, self.sandbox_network)

    def model_options(self, *overrides: object) -> dict[str, Any]:
        """Return each model option from the first task or worker that sets it, else the run's."""
        sources = (*overrides, self)
        return {
            name: next(filter(None, (getattr(one, name, None) for one in sources)), None)
            for name in MODEL_OPTIONS
        }

    def given(self) -> dict[str, Any]:
        """Return the settings that were set explicitly, leaving out defaults."""
        names = [name for name in Settings.model_fields if name in self.model_fields_set]
        return {name: getattr(self, name) for name in names}

    def under(self, above: "Settings") -> "Settings":
        """Return these settings overridden by `above`. Tables are merged entry by entry."""
        mine, theirs = self.given(), above.given()
        tables = {name: mine[name] | theirs[name] for name in TABLES & mine.keys() & theirs.keys()}
        return Settings(**(mine | theirs | tables))


TABLES = {"generated", "prices", "workers"}


def from_file(root: Path, folder: Path = Path()) -> Settings:
    """Read the root's file, overridden by that of each folder on the way down to `folder`."""
    settings = Settings()
    for place in (*reversed(folder.parents), folder):
        if (path := root / place / FILE_NAME).exists():
            found = validate(Settings, read_document(path), str(path))
            found = from_root(found, place)
            if settings.protect:  # a subfolder adds to what is protected
                found = found.under(Settings(protect=(*settings.protect, *found.protect)))
            settings = settings.under(found)
    return settings


def from_root(settings: Settings, folder: Path) -> Settings:
    """Rewrite a subfolder's commands and globs, since all are used from the repository's root."""
    if not folder.parts:
        return settings
    given, prefix = settings.given(), globs.escape(str(folder))
    enter = f"cd {shlex.quote(f'./{folder}')} || exit; "
    for name in ("check", "quick_check", "setup", "fix"):
        if given.get(name):
            given[name] = enter + given[name]
    if table := settings.generated:
        given["generated"] = {f"{prefix}/{glob}": enter + table[glob] for glob in table}
    if settings.test_report:
        given["test_report"] = f"{prefix}/{settings.test_report}"
    if settings.protect:
        given["protect"] = tuple(f"{prefix}/{glob}" for glob in settings.protect)
    return Settings(**given)


def from_environment(environment: Mapping[str, str] = os.environ) -> Settings:
    settings = Settings()
    for name in Settings.model_fields.keys() - TABLES:
        if value := environment.get(variable := f"BRAIDWORK_{name.upper()}"):
            settings = settings.under(validate(Settings, {name: value}, variable))
    return settings


def from_flags(flags: Mapping[str, Any]) -> Settings:
    settings = Settings()
    for name, value in flags.items():
        settings = settings.under(validate(Settings, {name: value}, f"--{name.replace('_', '-')}"))
    return settings


def resolve_settings(
    root: Path, flags: Settings, plan: Settings | None = None, *, folder: Path = Path()
) -> Settings:
    file = from_file(root, folder)
    from_user = (plan or Settings()).under(from_environment()).under(flags)
    if file.sandbox == "off" and "sandbox" not in from_user.given():
        paths = (root / place / FILE_NAME for place in (folder, *folder.parents))
        path = next(one for one in paths if one.exists() and "sandbox" in read_document(one))
        raise UserError(
            f"{path} turns the sandbox off, and a repository cannot decide that.",
            hint="If you agree, pass `--sandbox off` or set BRAIDWORK_SANDBOX=off.",
        )
    settings = file.under(from_user)
    return _from_agent_files(root, settings).under(settings)


def _from_agent_files(root: Path, settings: Settings) -> Settings:
    claude = (settings.model or DEFAULT_MODEL).startswith("anthropic:")
    workers = {
        name: validate(NamedWorker, keys | {"file": str(path.relative_to(root))}, str(path))
        for name, (path, keys) in read_agent_files(root, claude=claude).items()
    }
    return Settings(workers=workers) if workers else Settings()
