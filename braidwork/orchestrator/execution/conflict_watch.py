"""Conflict warnings: test-merges the files of running tasks, and warns those that will conflict."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Notice
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.execution.prompts import hunk_warning
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging.conflict_hunks import ConflictHunk, conflict_hunks

LEAST_PAUSE = 1.0
SHARE_OF_TIME = 0.05
"""In a large repository it looks less often, so that it does not slow the workers."""


async def watch_for_conflicts(attempts: Attempts, ctx: Context) -> None:
    """Runs until it is cancelled."""
    pause, watch = LEAST_PAUSE, _Watch(attempts, ctx)
    while True:
        await anyio.sleep(pause)
        started = time.monotonic()
        if len(attempts.running) > 1:
            await watch.look()
        pause = max(LEAST_PAUSE, (time.monotonic() - started) / SHARE_OF_TIME)


@dataclass
class _Watch:
    attempts: Attempts
    ctx: Context
    _tried: set[tuple[str, str]] = field(default_factory=set)
    """The pairs of commits that have been merged."""
    _warned: dict[object, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each place in a file, the tasks that have been warned of it."""

    async def look(self) -> None:
        running = self.attempts.running
        for attempt in list(running.values()):
            with suppress(GitError, OSError):  # its files are changing; try again next time
                await attempt.commit_progress()
        for (id, one), (other_id, other) in combinations(sorted(running.items()), 2):
            if one.commit and other.commit and one.files & other.files:
                for path, hunk in await self._conflicts(one.commit, other.commit):
                    self._warn(path, hunk, id, other_id)

    async def _conflicts(self, ours: str, theirs: str) -> list[tuple[str, ConflictHunk | None]]:
        """The places that neither git nor a rule can merge, unless they were looked for before."""
        if (ours, theirs) in self._tried:
            return []
        self._tried.add((ours, theirs))
        workspace = self.attempts.workspace
        merged = await workspace.queue.combine(ours, theirs)
        unresolved = (one for one in merged.conflicts if not one.resolved_by)
        found = await conflict_hunks(workspace.repo, dict.fromkeys(unresolved))
        return [(one.path, hunk) for one, hunks in found.items() for hunk in hunks or [None]]

    def _warn(self, path: str, hunk: ConflictHunk | None, id: str, other: str) -> None:
        running = self.attempts.running
        if not all(task in running and path in running[task].files for task in (id, other)):
            return  # one has just ended, or the conflict is with what landed between their bases
        warned = self._warned[path, hunk and (hunk.before, hunk.after)]
        if not warned:
            text = f"{id} and {other} are heading for a conflict in {path}."
            self.ctx.emit(Notice(self.ctx.span, text))
        mirrored = hunk and replace(hunk, theirs=hunk.ours)
        for reader, writer, side in ((id, other, hunk), (other, id, mirrored)):
            if reader not in warned:
                warned.add(reader)
                running[reader].inbox.append(hunk_warning(writer, path, side))
