"""The user's sandbox settings, and the sandbox they give for one repository on this machine."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from braidwork.core.errors import UserError
from braidwork.core.processes.run import Completed
from braidwork.workspaces.environment import child_environment, slots_folder
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.backend import Backend, Confinement, Rules
from braidwork.workspaces.sandbox.bubblewrap import Bubblewrap
from braidwork.workspaces.sandbox.caches import caches
from braidwork.workspaces.sandbox.landlock import Landlock

Mode = Literal["auto", "on", "off"]
SHARED_MEMORY = Path("/dev/shm")
DENIED = re.compile(
    rb"(?i)[:\]] (read-only file system|permission denied)|\b(EROFS|EACCES)\b"
    rb"|cannot lock references|reftable: .*I/O error"  # reftable does not say why
)
OFFLINE = re.compile(rb"(?i)unreachable|resol(ve|ution)|connect|EAI_AGAIN|ENOTFOUND|denied")


@dataclass(frozen=True)
class Policy:
    mode: Mode = "auto"
    writable: Sequence[str | Path] = ()
    """Paths to allow in addition to the worktree, its temporary folder and the package caches."""
    network: bool = True

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise ValueError(f"The sandbox is 'auto', 'on' or 'off', and not {self.mode!r}.")
        if isinstance(self.writable, str):
            raise TypeError(f"`writable` is a list of paths, as in [{self.writable!r}].")


@dataclass(frozen=True)
class Sandbox:
    policy: Policy = Policy("off")
    backend: Backend | None = None
    why_not: str = ""
    """The reason why there is no backend, if one was wanted."""
    extra: tuple[Path, ...] = ()
    protected: tuple[Path, ...] = ()

    @classmethod
    async def choose(cls, repo: Repository, policy: Policy) -> "Sandbox":
        """Pick a backend, creating nothing yet. Raises UserError if the policy cannot be met."""
        if policy.mode == "off":
            if not policy.network:
                cause = "Only the sandbox can turn the network off, but the sandbox is off."
                raise UserError(cause, hint="Set sandbox to auto, or sandbox_network to true.")
            # An agent's own sandbox is still told which folders to allow.
            extra = tuple(Path(os.path.expanduser(path)) for path in policy.writable)  # noqa: PTH111
            return cls(policy, extra=extra, protected=(repo.root, repo.common_dir, slots_folder()))
        protected = await _protected(repo)
        extra = tuple(_require_unprotected(path, protected) for path in policy.writable)
        found = await detect_backend(network=policy.network)
        if not found.backend and (policy.mode == "on" or not policy.network):
            setting = "sandbox is on" if policy.mode == "on" else "sandbox_network is false"
            raise UserError(
                f"The setting {setting}, and this machine has no sandbox. {found.why_not}.",
                hint="Fix one of those, or change the setting to run without a sandbox.",
            )
        return cls(policy, found.backend, "" if found.backend else found.why_not, extra, protected)

    @property
    def summary(self) -> str:
        if not self.backend:
            return f"none on this machine ({self.why_not})" if self.why_not else "off"
        parts = [self.backend.name, f"network {'on' if self.policy.network else 'off'}"]
        return ", ".join([*parts, *(f"may write to {path}" for path in self.extra)])

    def confine(
        self, own: Sequence[Path], frozen: Sequence[Path]
    ) -> AbstractContextManager[Confinement]:
        """Let a command write only to its `own` paths and to those that all commands share."""
        assert self.backend
        # Skip symlinks: a command may have replaced a path with one, to make its target writable.
        paths = [path for path in (*self.shared, *own) if path.resolve() == path]
        return self.backend.confine(Rules(paths, frozen, self.policy.network))

    def prepare_state_dirs(self, state: Sequence[Path]) -> list[Path]:
        """Resolve and create an agent's state folders, so that they can be passed to `confine`."""
        paths = [Path(os.path.realpath(os.path.expanduser(path))) for path in state]  # noqa: PTH111
        for path in paths:
            if other := _overlap(path, self.protected):
                cause = f"An agent's state folder, {path}, would let it change {other}."
                raise UserError(cause, hint="Keep its state outside the checkout and its cache.")
            if not path.exists():
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return paths

    @cached_property
    def shared(self) -> list[Path]:
        """The paths that all commands may write to."""
        wanted = {path.resolve() for path in (*caches(child_environment()), SHARED_MEMORY)}
        allowed = sorted(path for path in wanted if not _overlap(path, self.protected))
        for path in allowed:
            with suppress(OSError):  # its tool could not use it without a sandbox either
                path.mkdir(parents=True, exist_ok=True)
        return [*allowed, *self.extra]

    def explain(self, command: str, ran: Completed) -> str:
        """Return notes to append to the output of a command that the sandbox seems to have hit."""
        notes = []
        if not ran.ok and re.search(r"\bgit stash\b", command):  # it can fail silently
            notes.append("`git stash` is refused, because all worktrees share the stash.")
        if DENIED.search(ran.stdout):
            notes.append(
                "Commands may write only to their worktree, $TMPDIR and package caches. "
                "The setting sandbox_writable allows more, but never the user's checkout or "
                "the repository's refs, hooks and config."
            )
        if not (ran.ok or self.policy.network) and OFFLINE.search(ran.stdout):
            notes.append("The network is off. The setting sandbox_network turns it on.")
        return "".join(f"\n[sandbox] {note}" for note in notes)


async def _protected(repo: Repository) -> tuple[Path, ...]:
    """List the paths that no setting can make writable, including our unsandboxed git's config."""
    listed = await repo.git.records("worktree", "list", "--porcelain", "-z")
    checkouts = [line.removeprefix("worktree ") for line in listed if line.startswith("worktree ")]
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config")
    configs = (config, os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig")
    paths = (repo.root, repo.common_dir, slots_folder(), *checkouts, *configs)
    return tuple(Path(path).resolve() for path in paths)


def _overlap(path: Path, protected: Sequence[Path]) -> Path | None:
    return next((p for p in protected if p.is_relative_to(path) or path.is_relative_to(p)), None)


def _require_unprotected(given: str | Path, protected: Sequence[Path]) -> Path:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not path.is_absolute():
        cause = f"sandbox_writable: {str(given)!r} is not an absolute path."
        raise UserError(cause, hint="Start it with / or ~. The worktree is writable already.")
    if other := _overlap(Path(os.path.realpath(path)), protected):
        hint = "Name a narrower folder, outside the checkout and its git directory."
        raise UserError(f"sandbox_writable: {given} would let commands change {other}.", hint=hint)
    if not path.exists():
        raise UserError(f"sandbox_writable: there is no {given}.", hint="Make it first.")
    return path.resolve()


@dataclass(frozen=True)
class Detection:
    backend: Backend | None
    """The best backend that works on this machine."""
    faults: dict[str, str]
    """For each better backend, by name, the reason why it does not work."""

    @property
    def why_not(self) -> str:
        return "; ".join(f"{name}: {fault}" for name, fault in self.faults.items())


async def detect_backend(*, network: bool = True) -> Detection:
    """Find the first backend that works. Turning the network off has extra requirements."""
    faults: dict[str, str] = {}
    for backend in (Bubblewrap(), Landlock()):
        if not (fault := await backend.fault(network=network)):
            return Detection(backend, faults)
        faults[backend.name] = fault
    return Detection(None, faults)
