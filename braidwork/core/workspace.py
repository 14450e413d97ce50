"""The seam between a worker and the files that it works on."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from braidwork.core.errors import FatalError
from braidwork.core.process import Completed

if TYPE_CHECKING:
    from braidwork.core.context import Context


class Workspace(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def number(self) -> int:
        """Tells it from the others that are in use at the same time."""

    async def run(self, command: str, *, timeout: float | None = None) -> Completed:
        """Run a shell command at the root, with its two output streams as one."""

    async def search(self, pattern: str, glob: str | None = None) -> Completed:
        """List the lines that match a regular expression. Exit codes are those of grep."""

    def branch(self) -> AbstractAsyncContextManager[Workspace]:
        """A copy of the files as they are now. What is written there is kept when it closes."""

    async def adopt(self, branch: Workspace) -> None:
        """Bring in what was written in a branch that has closed."""


def require_workspace(ctx: Context) -> Workspace:
    if ctx.workspace is None:
        raise FatalError(
            f"{ctx.span.worker} works on files, and has no workspace.",
            hint="Run it inside the `worktree` pattern.",
        )
    return ctx.workspace
