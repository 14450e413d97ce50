"""Lets a test move the clock of a spawned braidwork, so that no time limit races the machine."""

import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

LIMIT = 100
"""A time limit, in seconds, that a test reaches only by moving the clock."""


class Clock:
    """Applies to every command that `cli` spawns from now on."""

    def __init__(self, cli):
        self._folder = cli.scratch
        cli.spawn = partial(cli.spawn, prefix=[sys.executable, __file__, self._folder])

    def advance(self):
        """Let `LIMIT` seconds of running time pass, and wait until braidwork has noticed."""
        (request := self._folder / "skip-running").touch()
        _wait_until_taken(request)

    def suspend(self, process):
        """Stop a process, let `LIMIT` seconds pass on its system clock, and continue it."""
        process.send_signal(signal.SIGSTOP)
        (request := self._folder / "skip-suspended").touch()
        process.send_signal(signal.SIGCONT)
        _wait_until_taken(request)


def _wait_until_taken(request):
    from tests.support.processes import eventually  # the spawned process cannot import this

    eventually(lambda: not request.exists())


def _run_braidwork(folder, arguments):
    from braidwork.cli.app import main
    from braidwork.core import awake_clock

    totals = Counter()

    def skipped(kind):
        with suppress(FileNotFoundError):
            (folder / f"skip-{kind}").unlink()
            totals[kind] += LIMIT
        return totals[kind]

    running_time = awake_clock.AwakeClock.current_time
    awake_clock.AwakeClock.current_time = lambda self: running_time(self) + skipped("running")
    awake_clock.time = SimpleNamespace(monotonic=lambda: time.monotonic() + skipped("suspended"))
    return main(arguments)


if __name__ == "__main__":
    _, folder, _python, _m, _braidwork, *arguments = sys.argv
    sys.exit(_run_braidwork(Path(folder), arguments))
