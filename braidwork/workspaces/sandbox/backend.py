"""What a sandbox asks of the system that enforces it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Rules:
    writable: Sequence[Path]
    """Each exists, and has no link in it."""
    frozen: Sequence[Path] = ()
    """Inside those, but to stay as they are where the back end can make such an exception."""
    network: bool = True


@dataclass(frozen=True)
class Confinement:
    """How to start a command so that rules hold for it."""

    prefix: Sequence[str | Path] = ()
    ruleset: int | None = None


class Backend(Protocol):
    name: str

    async def fault(self, *, network: bool) -> str | None:
        """Why it cannot be used on this machine, and what would mend that."""

    def confine(self, rules: Rules) -> AbstractContextManager[Confinement]: ...
