"""The interface between the sandbox and the system feature that enforces it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Rules:
    writable: Sequence[Path]
    """Paths that exist and contain no symlinks."""
    frozen: Sequence[Path] = ()
    """Paths inside `writable` that stay read-only, if the backend supports such exceptions."""
    network: bool = True


@dataclass(frozen=True)
class Confinement:
    """The command prefix or Landlock ruleset that applies the rules to a command."""

    prefix: Sequence[str | Path] = ()
    ruleset: int | None = None


class Backend(Protocol):
    name: str

    async def fault(self, *, network: bool) -> str | None:
        """Return why this backend cannot be used on this machine and how to fix that, or None."""

    def confine(self, rules: Rules) -> AbstractContextManager[Confinement]: ...
