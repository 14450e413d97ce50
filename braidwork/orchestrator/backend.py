"""What a `Run` asks of the backend that does its work: this machine, or Temporal."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Event
from braidwork.core.worker import Result
from braidwork.orchestrator.config.plan import Tasks
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution.late_check import ConfirmCheck
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.preflight import Consent, Launch
from braidwork.orchestrator.storage.runs import StoredRun

Warn = Callable[[str], None]
log_warning: Warn = logging.getLogger("braidwork").warning


@dataclass(frozen=True)
class Observer:
    """Whoever executes a run. The defaults suit a program, where nobody is there to ask."""

    on_event: Callable[[Event], None] = lambda event: None
    on_start: Callable[[], None] = lambda: None
    """Called once other processes can see that the run is going, and can stop it."""
    on_plan: Callable[[Tasks], None] = lambda tasks: None
    """Is shown the planner's first plan, if there is no `confirm`."""
    confirm: Callable[[Tasks], Awaitable[Tasks | None]] | None = None
    """Gets the planner's first plan, and returns the one to run, if any."""
    confirm_check: ConfirmCheck | None = None
    """Gets the check that is proposed during a run that started with no commits."""
    interview: Callable[[str], Awaitable[str | None]] | None = None
    """Answers the planner's questions."""
    attended: bool = False
    """Whether someone will answer the tasks' questions. If not, a run that can only wait ends."""
    interrupt: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancel it to stop the run and save its work."""
    is_leaving: Callable[[], bool] = lambda: False
    """Asked after an interrupt: whether a run that needs no process here is to go on."""
    warn: Warn = log_warning
    parent: Context | None = None
    """A worker under whose budget, deadline and trace the run is to nest."""


class Backend(Protocol):
    @property
    def defaults(self) -> Settings:
        """The settings whose defaults are different on this backend."""

    async def inspect(self, launch: Launch) -> Launch:
        """Add the sandbox and warnings, and refuse all that needs no key or program to find."""

    async def prepare(self, launch: Launch, consent: Consent) -> Launch:
        """Raises UserError if a key, a program or a worker that the tasks need is missing."""

    async def execute(
        self, run: StoredRun, objects: PythonObjects, observer: Observer, *, retry_failed: bool
    ) -> Result:
        """Take a run on from where its journal ends, and wait for it."""

    async def detach(
        self, run: StoredRun, program: Sequence[str], warn: Warn, *, retry_failed: bool
    ) -> dict[str, object]:
        """Start a run that outlives this process, with `program` if one is needed on this machine.

        Returns details for the user, such as the process id.
        """

    def connected(self, run: StoredRun, warn: Warn | None) -> AbstractAsyncContextManager[None]:
        """In the block, the journal stays current and the commands put in it reach the run.

        With `warn`, a run that cannot be reached is no error, and its last known state will do.
        """

    async def stop(self, run: StoredRun) -> None:
        """Stop the whole run, if it is going, and wait until it has saved its work."""
