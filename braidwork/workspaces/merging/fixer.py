"""The `fix` setting: a command, such as a formatter, whose changes go into a task's commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from braidwork.core.processes.run import Completed
from braidwork.core.text import tail
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging import protect
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import SetupFailed
from braidwork.workspaces.slots.slot import Vanished
from braidwork.workspaces.staged import ABSENT, changes_between

LONGEST_SECONDS = 600
"""The queue waits for the command, so it may not take as long as a check."""


@dataclass(frozen=True)
class Fixer:
    pool: Pool
    command: str | None
    check_timeout: float
    protected: Sequence[str] = ()

    async def apply(self, head: str, tree: str) -> tuple[str, tuple[str, ...]]:
        """Fix the work that `tree` adds to `head`. Returns the new tree, and any warning.

        A failure holds no task. It is for the check to say whether the work may land.
        """
        if not self.command or tree == await self.pool.repo.tree_of(head):
            return tree, ()
        try:
            fixed, ran = await self.run(head, tree)
            warnings = () if ran.ok else (self._warning(ran.ending, ran.output),)
            if not finished(ran):  # it may have left a file half written
                return tree, warnings
            return await self._for_the_work(head, tree, fixed), warnings
        except (SetupFailed, Vanished, GitError) as error:
            return tree, (self._warning("could not be run", str(error)),)

    async def run(self, head: str, tree: str) -> tuple[str, Completed]:
        """Run the command with the work staged, as a commit hook would find it."""
        command, seconds = self.command or "", min(self.check_timeout, LONGEST_SECONDS)
        async with self.pool.lease(head, start=tree) as slot:
            ran = await slot.run(command, timeout=seconds)
            fixed = await slot.snapshot(keep_index=True)
            # Some formatters fail whenever they change a file. Only a second failure is real.
            if not (ran.ok or ran.timed_out) and fixed != tree:
                ran = await slot.run(command, timeout=seconds)
                fixed = await slot.snapshot()
        return fixed, ran

    async def _for_the_work(self, head: str, tree: str, fixed: str) -> str:
        """Leave out changes to protected files, and to files that needed fixing already."""
        repo = self.pool.repo
        if fixed == tree:
            return tree
        changes = await changes_between(repo.git, tree, fixed)
        own = {one.path for one in await changes_between(repo.git, head, tree)}
        left_out = set(await protect.changed(repo, self.protected, head, fixed))
        if others := {one.path for one in changes if one.old.mode != ABSENT} - own - left_out:
            anyway, _ = await self.run(head, await repo.tree_of(head))
            left_out |= others & {one.path for one in await changes_between(repo.git, head, anyway)}
        kept = {one.path: Version(*one.new) for one in changes if one.path not in left_out}
        return await with_files(repo, tree, kept)

    def _warning(self, ending: str, output: str) -> str:
        return f"The fix command `{self.command}` {ending}.\n{tail(output, 600)}".strip()


def finished(ran: Completed) -> bool:
    """Whether a fix command did its work. Linters exit 1 for what they find and cannot fix."""
    return not ran.timed_out and ran.code in (0, 1)
