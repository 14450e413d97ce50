"""Stderr while a run goes on: it never waits, and at a terminal it can hold a picture.

The picture is on the terminal's alternate screen, so no resize can leave pieces of it behind.
All other text goes to the normal screen, and is still there afterwards.
"""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, redirect_stderr
from typing import TextIO

from braidwork.cli.outlet import Outlet

ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
"""To the alternate screen with the cursor hidden, and back."""


class Screen(Outlet):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._up = False
        self._claims = 0
        """How many want the normal screen."""

    @property
    def can_paint(self) -> bool:
        dumb = os.environ.get("TERM", "dumb") in ("", "dumb", "unknown")
        return self.isatty() and not dumb and self.encoding.lower().startswith("utf")

    @property
    def size(self) -> tuple[int, int] | None:
        """Columns and rows; or None if this is no time to paint."""
        if self._claims or self.backlog or in_background(self.fileno()):
            return None
        try:
            columns, rows = os.get_terminal_size(self.fileno())
        except OSError:  # it has hung up
            return None
        return columns or 80, rows or 24

    def paint(self, rows: Sequence[str]) -> None:
        # Each row is put in its place, with no newline, so that nothing ever scrolls.
        placed = (f"\x1b[{number};1H{row}\x1b[K" for number, row in enumerate(rows, 1))
        self._send(ENTER * (not self._up) + "".join(placed) + "\x1b[J")
        self._up = True

    def write(self, text: str) -> int:
        if text:
            self._leave()
        return super().write(text)

    def step_aside(self) -> None:
        self._claims += 1
        self._leave()

    def step_back(self) -> None:
        self._claims -= 1

    def _leave(self) -> None:
        if self._up:
            self._send(LEAVE)
        self._up = False


def in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # it is not the terminal that controls us, so it has no jobs
        return False


@asynccontextmanager
async def open_screen() -> AsyncIterator[Screen]:
    with closing(Screen(sys.stderr)) as screen, redirect_stderr(screen):
        try:
            yield screen
        finally:
            screen.step_aside()
            await screen.drain()


@asynccontextmanager
async def aside() -> AsyncIterator[None]:
    """Have the terminal as it was, for a question or an editor. Any picture comes back after."""
    if not isinstance(screen := sys.stderr, Screen):
        yield
        return
    screen.step_aside()
    try:
        await screen.drain()
        yield
    finally:
        screen.step_back()


async def stand_down() -> None:
    """Take any picture down for good, so that the process may die at any moment."""
    if isinstance(screen := sys.stderr, Screen):
        screen.step_aside()
        await screen.drain(seconds=0.2)
