"""A clock for trio that stands still while the process is suspended, as by Ctrl-Z."""

import time

import trio

LONGEST_SLEEP = 0.2
LONGEST_GAP = 0.3
"""The clock is read after every sleep, so a longer gap is time in which we could not run."""


class AwakeClock(trio.abc.Clock):
    """With it, a suspension makes no time limit run out, and so no task is blamed for one."""

    def __init__(self) -> None:
        self._now = self._last_read = time.monotonic()

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        read = time.monotonic()
        self._now += min(read - self._last_read, LONGEST_GAP)
        self._last_read = read
        return self._now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - self.current_time(), LONGEST_SLEEP)
