"""Which sandbox this machine has."""

from dataclasses import dataclass

from braidwork.workspaces.sandbox.backend import Backend
from braidwork.workspaces.sandbox.bubblewrap import Bubblewrap
from braidwork.workspaces.sandbox.landlock import Landlock


@dataclass(frozen=True)
class Survey:
    backend: Backend | None
    """The best that works here."""
    faults: dict[str, str]
    """By name, why each better one does not."""

    @property
    def why_not(self) -> str:
        return "; ".join(f"{name}: {fault}" for name, fault in self.faults.items())


async def survey(*, network: bool = True) -> Survey:
    """Try each back end in turn. Turning the network off asks more of them."""
    faults: dict[str, str] = {}
    for backend in (Bubblewrap(), Landlock()):
        if not (fault := await backend.fault(network=network)):
            return Survey(backend, faults)
        faults[backend.name] = fault
    return Survey(None, faults)
