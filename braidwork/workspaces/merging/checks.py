"""Runs a check on a commit, in a slot that matches a fresh clone after setup."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio

from braidwork.core.text import few, tail
from braidwork.workspaces.git import GitError
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import SetupFailed
from braidwork.workspaces.slots.slot import Vanished

OUTPUT_CHARACTERS = 6_000
NOT_SET_UP = "could not be set up"
CANNOT_RUN = (126, 127)
"""The shell's exit codes for a command that is not executable or not found."""


@dataclass(frozen=True)
class Verdict:
    command: str
    commit: str
    tree: str
    passed: bool
    ending: str
    """How the command ended, as a phrase that follows its name, such as "timed out after 5 s"."""
    output: str
    seconds: float
    conclusive: bool
    """Whether the result is final, so that a retry could tell nothing new."""
    task: str | None = None
    """The task that this check belongs to. None for the run's check."""
    changed: tuple[str, ...] = ()
    """The tracked files that the check modified, and so did not check as committed."""


def rewrite_warning(command: str, changed: Sequence[str]) -> str:
    return (
        f"The check `{command}` changed {few(changed)}, so it has not checked them as they "
        "are committed. Use a check that only reads tracked files."
    )


class Checker:
    """Runs checks, and caches the verdicts by tree so that no tree is checked twice."""

    def __init__(self, pool: Pool, timeout: float, on_verdict: Callable[[Verdict], None]) -> None:
        self._pool, self._timeout, self._on_verdict = pool, timeout, on_verdict
        self._verdicts: dict[tuple[str, str, str | None], Verdict] = {}
        self._locks: dict[object, anyio.Lock] = defaultdict(anyio.Lock)
        self._start_lock = anyio.Lock()
        self._overlapped: dict[anyio.Event, bool] = {}
        """Maps each running check's end event to whether another check has overlapped with it."""

    async def run(
        self, command: str, commit: str, *, confirm: bool = False, task: str | None = None
    ) -> Verdict:
        """Check a commit, or return the cached verdict.

        Checks can be flaky or interfere, so `confirm` retries an inconclusive failure on its own.
        """
        tree = await self._pool.repo.tree_of(commit)
        key = tree, command, task
        async with self._locks[key]:
            if key not in self._verdicts:
                self._verdicts[key] = await self._run_concurrently(command, commit, tree, task)
            if confirm and not self._verdicts[key].conclusive:
                self._verdicts[key] = await self._run_alone(command, commit, tree, task)
        return self._verdicts[key]

    async def ensure_setup_works(self, failure: Verdict, head: str) -> None:
        """Raise SetupFailed if setup also fails without the change, as when the network is down."""
        if failure.ending == NOT_SET_UP:
            async with self._pool.lease(head, role="check"):
                pass

    async def _run_concurrently(
        self, command: str, commit: str, tree: str, task: str | None
    ) -> Verdict:
        async with self._start_lock:
            running = [*self._overlapped, ended := anyio.Event()]
            self._overlapped = dict.fromkeys(running, len(running) > 1)
        try:
            verdict = await self._run_once(command, commit, tree, task)
            overlapped = self._overlapped[ended]
            return replace(verdict, conclusive=verdict.passed) if overlapped else verdict
        finally:
            del self._overlapped[ended]
            ended.set()

    async def _run_alone(self, command: str, commit: str, tree: str, task: str | None) -> Verdict:
        async with self._start_lock:
            for ended in list(self._overlapped):
                await ended.wait()
            return replace(await self._run_once(command, commit, tree, task), conclusive=True)

    async def _run_once(self, command: str, commit: str, tree: str, task: str | None) -> Verdict:
        started, changed = time.monotonic(), tuple[str, ...]()
        try:
            async with self._pool.lease(commit, role="check", task=task) as slot:
                before = await slot.tracked_files() if self._pool.provision.setup else tree
                ran = await slot.run(command, timeout=self._timeout)
                with suppress(GitError):  # the check left a file that git cannot read
                    if (after := await slot.tracked_files()) != before:
                        changed = await self._pool.repo.changed(before, after)
        except SetupFailed as error:  # the change is at fault if it broke setup, say in a manifest
            passed, ending, output, conclusive = False, NOT_SET_UP, str(error), False
        except Vanished as error:
            passed, ending, output, conclusive = False, "lost its worktree", str(error), False
        else:
            passed, output = ran.ok, tail(ran.output, OUTPUT_CHARACTERS)
            ending = f"timed out after {self._timeout:g} s" if ran.timed_out else ran.ending
            conclusive = ran.ok or ran.timed_out or ran.code in CANNOT_RUN
        seconds = time.monotonic() - started
        verdict = Verdict(
            command, commit, tree, passed, ending, output, seconds, conclusive, task, changed
        )
        self._on_verdict(verdict)
        return verdict
