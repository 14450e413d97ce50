"""One run's part of a repository: its refs, its pool of worktrees, and its merge queue."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from braidwork.core.errors import UserError
from braidwork.workspaces.merging.checks import Checker, Verdict
from braidwork.workspaces.merging.fixer import Fixer
from braidwork.workspaces.merging.gate import Gate
from braidwork.workspaces.merging.generated import Generated
from braidwork.workspaces.merging.queue import MergeQueue
from braidwork.workspaces.refs import RunRefs
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision
from braidwork.workspaces.slots.slot import Slot

DEFAULT_CHECK_SECONDS = 1800.0


@dataclass(frozen=True)
class RunWorkspace:
    repo: Repository
    names: RunRefs
    pool: Pool
    checker: Checker
    queue: MergeQueue

    @classmethod
    async def open(
        cls,
        repo: Repository,
        run: str,
        base: str,
        *,
        check: str | None,
        setup: str | None,
        quick_check: str | None = None,
        test_report: str | None = None,
        check_timeout: float = DEFAULT_CHECK_SECONDS,
        allow_red_base: bool = False,
        protect: Sequence[str] = (),
        fix: str | None = None,
        generated: Generated | None = None,
        sandbox: Sandbox | None = None,
        on_verdict: Callable[[Verdict], None] = lambda verdict: None,
        on_partial_run: Callable[[str, int], None] = lambda commit, tests: None,
    ) -> "RunWorkspace":
        await ensure_room_for_branches(repo)
        names = RunRefs(run)
        pool = Pool(repo, await Provision.read(repo, setup), run, sandbox)
        checker = Checker(
            pool,
            check_timeout,
            on_verdict,
            test_report=test_report,
            keep_going=allow_red_base,
            on_partial_run=on_partial_run,
        )
        gate = Gate(checker, check, quick_check, allow_red_base)
        fixer = Fixer(pool, fix, check_timeout, protect)
        queue = MergeQueue(gate, names, protect, fixer, generated or {})
        await queue.open(base)
        return cls(repo, names, pool, checker, queue)

    def slot_for(
        self, task: str, base: str, start: str | None = None
    ) -> AbstractAsyncContextManager[Slot]:
        """Lease a worktree whose files are saved to the task's ref on exit, even if cancelled."""
        target = self.names.save_target(task, base)
        return self.pool.lease(base, save_to=target, start=start, task=task)


async def ensure_room_for_branches(repo: Repository) -> None:
    if await repo.resolve("refs/heads/braidwork"):
        cause = "There is a branch named braidwork, so git cannot make braidwork/<run>."
        raise UserError(cause, hint="Rename it: `git branch -m braidwork NEW_NAME`.")
