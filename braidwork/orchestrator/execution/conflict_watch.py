"""Early warning: test-merges what running workers have so far, and tells those who will collide."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import combinations

import anyio

from braidwork.core.context import Context
from braidwork.core.events import Notice
from braidwork.orchestrator.execution.prompts import hunk_warning
from braidwork.workspaces.git import GitError
from braidwork.workspaces.merging.conflicts import combine
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.slot import Slot

LEAST_PAUSE = 1.0
SHARE_OF_TIME = 0.05
"""In a large repository looks come less often, so that they do not slow the workers."""


@dataclass(eq=False)
class Watched:
    id: str
    inbox: list[str] = field(default_factory=list)
    slot: Slot | None = None
    tree: str | None = None
    commit: str = ""
    files: frozenset[str] = frozenset()


class ConflictWatch:
    def __init__(self, repo: Repository, *, checked: bool) -> None:
        self._repo, self._checked = repo, checked
        self._watched: list[Watched] = []
        self._warned: set[tuple[str, str, str]] = set()

    @contextmanager
    def watching(self, id: str) -> Iterator[Watched]:
        self._watched.append(watched := Watched(id))
        try:
            yield watched
        finally:
            self._watched.remove(watched)

    async def keep_watch(self, ctx: Context) -> None:
        pause = LEAST_PAUSE
        while True:
            await anyio.sleep(pause)
            started = time.monotonic()
            if len(self._watched) > 1:
                await self._look(ctx)
            pause = max(LEAST_PAUSE, (time.monotonic() - started) / SHARE_OF_TIME)

    async def _look(self, ctx: Context) -> None:
        for watched in list(self._watched):
            with suppress(GitError, OSError):  # its files change under our hands; try next time
                await self._refresh(watched)
        for one, other in combinations(sorted(self._watched, key=lambda one: one.id), 2):
            shared = one.files & other.files
            if any((one.id, other.id, path) not in self._warned for path in shared):
                await self._compare(one, other, ctx)

    async def _refresh(self, watched: Watched) -> None:
        if not (slot := watched.slot):
            return
        tree = await slot.snapshot()
        if watched.slot and tree != watched.tree:  # else the slot may be another task's by now
            watched.commit = await self._repo.commit(tree, [slot.base], "Work in progress")
            watched.tree, watched.files = tree, frozenset(await self._repo.changed(slot.base, tree))

    async def _compare(self, one: Watched, other: Watched, ctx: Context) -> None:
        combined = await combine(self._repo, one.commit, other.commit, checked=self._checked)
        paths = [
            path
            for path in combined.unresolved
            if path in one.files & other.files and (one.id, other.id, path) not in self._warned
        ]
        if not paths:
            return
        self._warned.update((one.id, other.id, path) for path in paths)
        text = f"{one.id} and {other.id} are heading for a conflict in {', '.join(paths)}."
        ctx.emit(Notice(ctx.span, text))
        for reader, writer in ((one, other), (other, one)):
            hunk = await self._repo.diff(f"{writer.commit}^", writer.commit, paths)
            reader.inbox.append(hunk_warning(writer.id, paths, hunk))
