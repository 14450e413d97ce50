"""Conflict warnings: test-merges the files of running tasks, and warns those that will conflict."""

import time
from contextlib import suppress
from itertools import combinations

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Notice
from braidwork.orchestrator.execution.attempts import Attempts
from braidwork.orchestrator.execution.prompts import hunk_warning
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging.conflicts import combine

LEAST_PAUSE = 1.0
SHARE_OF_TIME = 0.05
"""In a large repository it looks less often, so that it does not slow the workers."""


async def watch_for_conflicts(attempts: Attempts, ctx: Context) -> None:
    """Runs until it is cancelled. Each pair of tasks is warned once about each file."""
    pause, warned = LEAST_PAUSE, set[tuple[str, str, str]]()
    while True:
        await anyio.sleep(pause)
        started = time.monotonic()
        if len(attempts.running) > 1:
            await _look(attempts, warned, ctx)
        pause = max(LEAST_PAUSE, (time.monotonic() - started) / SHARE_OF_TIME)


async def _look(attempts: Attempts, warned: set[tuple[str, str, str]], ctx: Context) -> None:
    repo, checked = attempts.workspace.repo, bool(attempts.registry.settings.check)
    for attempt in list(attempts.running.values()):
        with suppress(GitError, OSError):  # its files are changing; try again next time
            await attempt.commit_progress()
    for (id, one), (other_id, other) in combinations(sorted(attempts.running.items()), 2):
        shared = {path for path in one.files & other.files if (id, other_id, path) not in warned}
        if not (shared and one.commit and other.commit):
            continue
        combined = await combine(repo, one.commit, other.commit, checked=checked)
        if not (paths := [path for path in combined.unresolved if path in shared]):
            continue
        warned.update((id, other_id, path) for path in paths)
        text = f"{id} and {other_id} are heading for a conflict in {', '.join(paths)}."
        ctx.emit(Notice(ctx.span, text))
        for reader, name, commit in ((one, other_id, other.commit), (other, id, one.commit)):
            hunk = await repo.diff(f"{commit}^", commit, paths)
            reader.inbox.append(hunk_warning(name, paths, hunk))
