"""The options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from braidwork.cli.terminal.console import warn
from braidwork.core.model import Effort
from braidwork.orchestrator.config.settings import Settings, from_flags
from braidwork.orchestrator.run import Run
from braidwork.workspaces.repository import Repository

Cmd = Annotated[str | None, Parameter(metavar="CMD", allow_leading_hyphen=True)]
Count = Annotated[int | None, Parameter(metavar="N")]
Seconds = Annotated[float | None, Parameter(metavar="SECONDS")]
Model = Annotated[str | None, Parameter(metavar="PROVIDER:NAME")]
Address = Annotated[str | None, Parameter(metavar="ADDRESS")]
RunName = Annotated[str | None, Parameter(help="Its id, or a part of that. Default: the latest.")]
Base = Annotated[str | None, Parameter(metavar="REF", help="Where to start. Default: HEAD.")]


@Parameter(name="*", group=Group("Place and output", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Common:
    directory: Annotated[Path, Parameter(name="-C", metavar="DIR")] = Path()
    """Act on the repository around this folder."""
    output_format: Literal["text", "json", "stream-json"] = "text"
    """How to print the result."""
    json: bool = False
    """Short for --output-format json."""

    @property
    def as_json(self) -> bool:
        return self.json or self.output_format != "text"

    async def repository(self) -> Repository:
        return await Repository.discover(self.directory)

    async def open_run(self, name: str | None) -> Run:
        return Run.load(await self.repository(), name, warn)

    def locate(self, path: str | Path) -> Path:
        """A path that was typed: from the current folder, or failing that, from -C."""
        return Path(path) if Path(path).exists() else self.directory / path


@Parameter(name="*", group=Group("Settings", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Flags:
    check: Cmd = None
    """Must pass before the branch moves. "" means none."""
    quick_check: Cmd = None
    """What workers are told to run, where the check is slow."""
    test_report: Annotated[str | None, Parameter(metavar="GLOB")] = None
    """The JUnit XML files that the check writes, if its test runner is not recognised."""
    check_timeout: Seconds = None
    """How long a check may take."""
    allow_red_base: bool | None = None
    """Start even though the check fails. Only the tests that fail already may go on failing."""
    protect: Annotated[list[str] | None, Parameter(metavar="GLOB", negative=())] = None
    """Reject a task that changes or deletes an existing file that matches. It can be repeated."""
    setup: Cmd = None
    """Prepares a worktree."""
    fix: Cmd = None
    """Runs on each task's work before the check, such as a formatter. "" means none."""
    jobs: Count = None
    """How many tasks run at once. Default: 4."""
    model: Model = None
    """The workers' model, and by default the planner's."""
    planner_model: Model = None
    """The planner's model."""
    effort: Effort | None = None
    """How hard the models think."""
    max_output_tokens: Count = None
    """For one model call, thinking included."""
    context_window: Count = None
    """The models' window in tokens, if it is not known or to use less of it."""
    worker: Annotated[str | None, Parameter(metavar="NAME")] = None
    """Who does a task that names nobody: claude-code, codex, opencode, or a named worker."""
    planner: Annotated[str | None, Parameter(metavar="NAME")] = None
    """Which of those agents plans, read-only."""
    verify: Literal["auto", "tasks", "off"] | None = None
    """What a verifier judges. auto: a goal, and tasks with `done_when`. tasks: every prompt too."""
    verifier: Annotated[str | None, Parameter(metavar="NAME")] = None
    """A worker's name or PROVIDER:NAME. Default: whoever plans."""
    max_turns: Count = None
    """For each agent."""
    max_tokens: Count = None
    """For the whole run."""
    max_budget_usd: Annotated[float | None, Parameter(metavar="DOLLARS")] = None
    """For the whole run."""
    timeout: Seconds = None
    """For the whole run."""
    sandbox: Literal["auto", "on", "off"] | None = None
    """Keep commands' writes to their worktree. `on` refuses to start without a sandbox."""
    notify: Cmd = None
    """Gets the JSON report on stdin when the run ends, or starts to wait for you."""
    otel: bool | None = None
    """Send spans to the OpenTelemetry collector at OTEL_EXPORTER_OTLP_ENDPOINT."""

    def settings(self) -> Settings:
        return from_flags({key: value for key, value in asdict(self).items() if value is not None})


COMMON, FLAGS = Common(), Flags()
