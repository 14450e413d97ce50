"""A worker's own clones, one for each remote, and its copy of each run's log."""

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path, PurePosixPath
from socket import gethostname

import anyio
import platformdirs

from braidwork.core.files import try_lock
from braidwork.core.text import utf8
from braidwork.orchestrator.temporal.payloads import ActivityInput, RunLocation
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.workspaces.remote import Remote, RemoteError
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision

CACHED_LOGS = 16
PARKED = "refs/braidwork-unsent"


@contextmanager
def own_folder() -> Iterator[Path]:
    """Lock a folder that no other worker on this machine has. An earlier worker's is reused."""
    for number in itertools.count():
        folder = platformdirs.user_cache_path("braidwork-workers").resolve() / str(number)
        if lock := try_lock(folder / "lock"):
            try:
                yield folder
            finally:
                lock.release()
            return


@dataclass
class Clones:
    folder: Path
    _remotes: dict[str, Remote] = field(default_factory=dict)
    _logs: dict[RunLocation, RunLog] = field(default_factory=dict)
    _all_sent: set[str] = field(default_factory=set)
    _turns: dict[object, anyio.Lock] = field(default_factory=lambda: defaultdict(anyio.Lock))

    async def log(self, place: RunLocation) -> RunLog:
        async with self._turns[place.remote]:
            if not (log := self._logs.pop(place, None)):
                remote = self._remotes.get(place.remote) or await self._clone(place.remote)
                await remote.fetch_history()
                self._remotes[place.remote], log = remote, RunLog(remote, place.run)
            self._logs[place] = log
            for unused in list(self._logs)[:-CACHED_LOGS]:
                del self._logs[unused]
            return log

    @asynccontextmanager
    async def exclusive(self, activity: ActivityInput) -> AsyncIterator[None]:
        """An activity that was given up for lost may still be running here, on the same refs."""
        async with self._turns[activity.place, activity.duty, activity.task]:
            yield

    def opening(self, place: RunLocation) -> anyio.Lock:
        """The lock to hold while the run's branch is read or set in the clone."""
        return self._turns[place]

    async def _clone(self, url: str) -> Remote:
        # Some tools take a project's name from its folder.
        name = PurePosixPath(url.replace(":", "/").removesuffix("/.git")).stem.lstrip(".")
        root = self.folder / sha256(utf8(url)).hexdigest()[:10] / (name or "project")
        remote = await Remote.cloned(url, root)
        remote.repo.unlock(["refs", "reftable"])
        await self.park(remote, await _rescued(remote.repo))
        return remote

    async def park(self, remote: Remote, refs: Mapping[str, str]) -> str | None:
        """Keep commits that could not be pushed to these refs, and return where they are."""
        self._all_sent.discard(remote.url)
        for ref, commit in refs.items():
            await remote.repo.put(f"{PARKED}/{ref}", commit)
        return f"{gethostname()}, in {remote.repo.root}, under {PARKED}/" if refs else None

    async def send_parked(self, remote: Remote) -> None:
        if remote.url not in self._all_sent:
            self._all_sent.add(remote.url)
            for ref, commit in (await remote.repo.refs(PARKED)).items():
                with suppress(RemoteError):  # it stays, for when this worker next starts
                    await remote.push({ref.removeprefix(f"{PARKED}/"): commit})
                    await remote.repo.delete([ref])


async def _rescued(repo: Repository) -> dict[str, str]:
    """What a worker that died here left in its worktrees, each with a ref for it."""
    before = await repo.refs("refs/braidwork")
    await Pool(repo, await Provision.read(repo, None), "rescue").rescue()
    return {
        f"{ref.replace('/braidwork/', '/braidwork-attempts/', 1)}/rescued-{commit[:8]}": commit
        for ref, commit in (await repo.refs("refs/braidwork")).items()
        if before.get(ref) != commit
    }
