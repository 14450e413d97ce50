"""What the scheduler asks a backend to do."""

from dataclasses import dataclass

from braidwork.orchestrator.scheduling.state import Status


@dataclass(frozen=True)
class Attempt:
    id: str


@dataclass(frozen=True)
class Land:
    ids: tuple[str, ...]


@dataclass(frozen=True)
class Interrupt:
    id: str


@dataclass(frozen=True)
class Withdraw:
    id: str


@dataclass(frozen=True)
class Deliver:
    """Pass the user's new messages to an attempt under way."""

    id: str


@dataclass(frozen=True)
class Announce:
    id: str
    status: Status
    reason: str


Action = Attempt | Land | Interrupt | Withdraw | Deliver | Announce
