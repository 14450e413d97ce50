"""Runs a check on a commit, in a slot that matches a fresh clone after setup."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio

from braidwork.core.processes.run import Completed
from braidwork.core.text import few, tail
from braidwork.workspaces.git import GitError
from braidwork.workspaces.runners.recording import record
from braidwork.workspaces.runners.results import Case, Results
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import SetupFailed
from braidwork.workspaces.slots.shell import run_shell
from braidwork.workspaces.slots.slot import Slot, Vanished

OUTPUT_CHARACTERS = 6_000
MOST_CASES, FEWEST_RESULTS = 200_000, 12
"""The cache holds this many tests' results, but at least this many verdicts."""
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
    results: Results = field(default_factory=Results)
    exited_ok: bool = False
    """Whether it exited 0. It can have failed even so, by its results."""
    unhooked: bool = False
    """Whether it ran without the hooks that read results, because they make it fail."""

    @property
    def setup_failed(self) -> bool:
        """Whether the check never ran. `output` then says how the setup command ended."""
        return self.ending == NOT_SET_UP


@dataclass(frozen=True)
class _Request:
    command: str
    tree: str
    task: str | None
    only: tuple[Case, ...] | None
    commit: str = field(compare=False)
    keep_going: bool
    unhooked: bool


def rewrite_warning(command: str, changed: Sequence[str]) -> str:
    return (
        f"The check `{command}` changed {few(changed)}, so it has not checked them as they "
        "are committed. Use a check that only reads tracked files."
    )


def unhooked_warning(command: str) -> str:
    return (
        f"The check `{command}` failed with the hooks that read each test's result, and passed "
        "without them, so only its exit code counts. It may depend on PYTHONPATH or NODE_OPTIONS, "
        "or on its runner's exact output."
    )


class Checker:
    """Runs checks, and caches the verdicts by tree so that no tree is checked twice."""

    def __init__(
        self,
        pool: Pool,
        timeout: float,
        on_verdict: Callable[[Verdict], None],
        *,
        test_report: str | None = None,
        keep_going: bool = False,
        on_partial_run: Callable[[str, int], None] = lambda commit, tests: None,
    ) -> None:
        """With `keep_going`, failing tests do not keep the rest of a command from running."""
        self.pool, self.keep_going, self._test_report = pool, keep_going, test_report
        self._unhooked = False
        self._timeout, self._on_verdict, self._on_partial_run = timeout, on_verdict, on_partial_run
        self._verdicts: dict[_Request, Verdict] = {}
        self._sizes: dict[_Request, int] = {}
        """The number of tests in each cached verdict that has any, in order of last use."""
        self._locks: dict[_Request, anyio.Lock] = defaultdict(anyio.Lock)
        self._start_lock = anyio.Lock()
        self._overlapped: dict[anyio.Event, bool] = {}
        """Maps each running check's end event to whether another check has overlapped with it."""

    @property
    def test_report(self) -> str | None:
        return "" if self._unhooked else self._test_report

    async def run(
        self,
        command: str,
        commit: str,
        *,
        confirm: bool = False,
        task: str | None = None,
        only: Iterable[Case] | None = None,
    ) -> Verdict:
        """Check a commit, or return the cached verdict.

        Checks can be flaky or interfere, so `confirm` retries an inconclusive failure on its own.
        `only` leaves out other tests if the runner can. `on_verdict` does not hear of such a run.
        """
        tests = None if only is None or self.test_report is not None else tuple(only)
        tree = await self.pool.repo.tree_of(commit)
        keep_going = task is None and (self.keep_going or tests is not None)
        request = _Request(command, tree, task, tests, commit, keep_going, self._unhooked)
        return await self._answer(request, confirm=confirm)

    async def fit_to(self, head: Verdict) -> None:
        """Stop changing how the check runs, where that is needless or is what fails the head.

        Later calls of `run` can then give other verdicts.
        """
        if head.passed:
            self.keep_going = False  # no failure is known, and it cuts off a check's own retry
            return
        was_made_to_pass = self.keep_going and bool(head.results.failed)
        if self.test_report is not None or (head.exited_ok and not was_made_to_pass):
            return
        if head.ending in (NOT_SET_UP, self._timed_out):
            return
        plain = _Request(head.command, head.tree, None, None, head.commit, False, unhooked=True)
        if not (by_hand := await self._answer(plain)).passed:
            return
        hooked = await self._answer(replace(plain, unhooked=False), confirm=True)
        if hooked.exited_ok:  # it was flaky, or the command itself retries or ignores failures
            self.keep_going &= not hooked.passed
            return
        self._unhooked, self.keep_going = True, False
        self._on_verdict(by_hand)

    async def _answer(self, request: _Request, *, confirm: bool = False) -> Verdict:
        async with self._locks[request]:
            verdict = self._cached(request) or await self._run_concurrently(request)
            self._remember(request, verdict)
            if confirm and not verdict.conclusive:
                self._remember(request, verdict := await self._run_alone(request))
        return verdict

    def cached(self, command: str, tree: str) -> Verdict | None:
        request = _Request(command, tree, None, None, "", self.keep_going, self._unhooked)
        return self._cached(request)

    def _cached(self, request: _Request) -> Verdict | None:
        lenient = self._verdicts.get(replace(request, keep_going=True))  # alike if no test fails
        return self._verdicts.get(request) or (lenient if lenient and lenient.passed else None)

    async def ensure_setup_works(self, failure: Verdict, head: str) -> None:
        """Raise SetupFailed if setup also fails without the change, as when the network is down."""
        if failure.setup_failed:
            async with self.pool.lease(head, role="check"):
                pass

    def _remember(self, request: _Request, verdict: Verdict) -> None:
        """Cache a verdict. Results by test are large, so the longest unused ones are dropped."""
        self._verdicts[request] = verdict
        if verdict.results.cases:
            self._sizes.pop(request, None)
            self._sizes[request] = len(verdict.results.cases)
        while len(self._sizes) > FEWEST_RESULTS and sum(self._sizes.values()) > MOST_CASES:
            oldest = next(iter(self._sizes))
            del self._sizes[oldest], self._verdicts[oldest]

    async def _run_concurrently(self, request: _Request) -> Verdict:
        async with self._start_lock:
            running = [*self._overlapped, ended := anyio.Event()]
            self._overlapped = dict.fromkeys(running, len(running) > 1)
        try:
            verdict = await self._run_once(request)
            overlapped = self._overlapped[ended]
            return replace(verdict, conclusive=verdict.passed) if overlapped else verdict
        finally:
            del self._overlapped[ended]
            ended.set()

    async def _run_alone(self, request: _Request) -> Verdict:
        async with self._start_lock:
            for ended in list(self._overlapped):
                await ended.wait()
            return replace(await self._run_once(request), conclusive=True)

    async def _run_once(self, request: _Request) -> Verdict:
        started, changed = time.monotonic(), tuple[str, ...]()
        verdict = Verdict(
            request.command, request.commit, request.tree, False, "", "", 0, False, request.task
        )
        if request.only is not None:
            self._on_partial_run(request.commit, len(request.only))
        try:
            async with self.pool.lease(request.commit, role="check", task=request.task) as slot:
                before = await slot.tracked_files() if self.pool.provision.setup else request.tree
                ran, results = await self._record(slot, request)
                with suppress(GitError):  # the check left a file that git cannot read
                    if (after := await slot.tracked_files()) != before:
                        changed = await self.pool.repo.changed(before, after)
            if results.recovered and await self._was_retry(request):
                results = results.after_retries()
        except SetupFailed as error:  # the change is at fault if it broke setup, say in a manifest
            verdict = replace(verdict, ending=NOT_SET_UP, output=error.cause)
        except Vanished as error:
            verdict = replace(verdict, ending="lost its worktree", output=str(error))
        else:
            # A task's own check may be that a new test fails, as with `! pytest`.
            has_failures = bool(results.failed) and request.task is None
            passed = ran.ok and results.finished and not has_failures
            is_retry = request.only is not None
            verdict = replace(
                verdict,
                passed=passed,
                ending=self._ending(ran, results),
                output=tail(ran.output, OUTPUT_CHARACTERS),
                conclusive=passed or is_retry or ran.timed_out or ran.code in CANNOT_RUN,
                changed=changed,
                results=results,
                exited_ok=ran.ok,
            )
        verdict = replace(verdict, seconds=time.monotonic() - started, unhooked=request.unhooked)
        if request.only is None and (self._unhooked or not request.unhooked):  # not a mere trial
            self._on_verdict(verdict)
        return verdict

    async def _was_retry(self, request: _Request) -> bool:
        """Tell a command's retry of failed tests from a run of them in another configuration.

        A retry does not take place if the runner before it exits 0, and the other run does.
        """
        if request.keep_going or request.task is not None:
            return not request.keep_going
        async with self.pool.lease(request.commit, role="check") as slot:
            ran, results = await self._record(slot, replace(request, keep_going=True))
        return not (results.recovered or ran.timed_out)

    async def _record(self, slot: Slot, request: _Request) -> tuple[Completed, Results]:
        with record(
            slot.root,
            slot.state.temporary,
            test_report="" if request.unhooked else self._test_report,
            only=request.only,
            keep_going=request.keep_going,
        ) as recording:
            command = recording.command(request.command)
            ran = await run_shell(slot, command, self._timeout, adjust=recording.environment)
            return ran, await anyio.to_thread.run_sync(recording.read)

    @property
    def _timed_out(self) -> str:
        return f"timed out after {self._timeout:g} s"

    def _ending(self, ran: Completed, results: Results) -> str:
        if ran.timed_out:
            return self._timed_out
        if ran.ok and not results.finished:
            return "exited 0 without a result for all of its tests"
        return "failed" if ran.ok and results.failed else ran.ending
