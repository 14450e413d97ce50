"""The seam between a worker and the files that it works on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from braidwork.core.errors import FatalError
from braidwork.core.processes.run import Completed, Input

if TYPE_CHECKING:
    from braidwork.core.context import Context


@dataclass(frozen=True)
class Program:
    """A command that needs more than a shell command gets, as another vendor's agent does."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """On top of what every command has."""
    state: Sequence[Path] = ()
    """Folders of its own that it must be able to write to."""
    frozen: Sequence[Path] = ()
    """Inside those, what decides which commands it runs when the user next starts it."""
    read_only: bool = False


class Workspace(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def number(self) -> int:
        """Tells it from the others that are in use at the same time."""

    async def run(
        self, command: str, *, timeout: float | None = None, keep_whole: bool = False
    ) -> Completed:
        """Run a shell command at the root, with its two output streams as one.

        With `keep_whole`, output that is cut is also written to a file, which the cut names.
        """

    @property
    def sandboxed(self) -> bool: ...

    @property
    def writable(self) -> Sequence[Path]:
        """The folders outside the root that commands need to write to, such as package caches."""

    async def execute(
        self,
        program: Program,
        *,
        stdin: Input = None,
        on_line: Callable[[bytes], None] | None = None,
    ) -> Completed:
        """Run a program at the root, with no shell. `on_line` gets its stdout as it comes."""

    async def search(self, pattern: str, glob: str | None = None) -> Completed:
        """List the lines that match a regular expression. Exit codes are those of grep."""

    def branch(self, files: str | None = None) -> AbstractAsyncContextManager[Workspace]:
        """A copy of the files as they are now. What is written there is kept when it closes.

        With `files`, the `saved` of an earlier branch, it goes on from those.
        """

    @property
    def saved(self) -> str:
        """The commit that has the files of a branch that has closed."""

    async def adopt(self, branch: Workspace) -> None:
        """Bring in what was written in a branch that has closed."""


def require_workspace(ctx: Context) -> Workspace:
    if ctx.workspace is None:
        hint = "Run it inside the `worktree` pattern."
        raise FatalError(f"{ctx.span.worker} works on files, and has no workspace.", hint=hint)
    return ctx.workspace
