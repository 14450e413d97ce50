"""Running a check on a commit, in a clean slot."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import anyio

from braidwork.core.text import tail
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import SetupFailed

OUTPUT_CHARACTERS = 6_000
CANNOT_RUN = (126, 127)
"""The shell's codes for a command that is not there."""


@dataclass(frozen=True)
class Verdict:
    command: str
    commit: str
    tree: str
    passed: bool
    ending: str
    """As the rest of a sentence about the command."""
    output: str
    seconds: float
    sure: bool
    """Whether running it again could tell us nothing new."""


class Checker:
    """Remembers its verdicts by tree, so that the same files are not checked twice."""

    def __init__(self, pool: Pool, timeout: float, on_verdict: Callable[[Verdict], None]) -> None:
        self._pool, self._timeout, self._on_verdict = pool, timeout, on_verdict
        self._verdicts: dict[tuple[str, str, str | None], Verdict] = {}
        self._turns: dict[object, anyio.Lock] = defaultdict(anyio.Lock)
        self._door = anyio.Lock()
        self._crowded: dict[anyio.Event, bool] = {}
        """For each check that is running, by the event of its end: whether it has had company."""

    async def run(
        self, command: str, commit: str, *, confirm: bool = False, task: str | None = None
    ) -> Verdict:
        """With `confirm`, a failure counts only if it happens again with no other check running.

        Checks can be flaky, and can get in each other's way.
        """
        tree = await self._pool.repo.tree_of(commit)
        key = tree, command, task
        async with self._turns[key]:
            if key not in self._verdicts:
                self._verdicts[key] = await self._among_others(command, commit, tree, task)
            if confirm and not self._verdicts[key].sure:
                self._verdicts[key] = await self._alone(command, commit, tree, task)
        return self._verdicts[key]

    async def _among_others(
        self, command: str, commit: str, tree: str, task: str | None
    ) -> Verdict:
        async with self._door:
            running = [*self._crowded, ended := anyio.Event()]
            self._crowded = dict.fromkeys(running, len(running) > 1)
        try:
            verdict = await self._once(command, commit, tree, task)
            return replace(verdict, sure=verdict.passed) if self._crowded[ended] else verdict
        finally:
            del self._crowded[ended]
            ended.set()

    async def _alone(self, command: str, commit: str, tree: str, task: str | None) -> Verdict:
        async with self._door:
            for ended in list(self._crowded):
                await ended.wait()
            return replace(await self._once(command, commit, tree, task), sure=True)

    async def _once(self, command: str, commit: str, tree: str, task: str | None) -> Verdict:
        started = time.monotonic()
        try:
            async with self._pool.lease(commit, role="check", task=task) as slot:
                ran = await slot.run(command, timeout=self._timeout)
        except SetupFailed as error:  # a change to a manifest can break setup, and is then to blame
            passed, ending, output, sure = False, "could not be set up", str(error), False
        else:
            passed, output = ran.ok, tail(ran.output, OUTPUT_CHARACTERS)
            ending = f"timed out after {self._timeout:g} s" if ran.timed_out else ran.ending
            sure = ran.ok or ran.timed_out or ran.code in CANNOT_RUN
        verdict = Verdict(
            command, commit, tree, passed, ending, output, time.monotonic() - started, sure
        )
        self._on_verdict(verdict)
        return verdict
