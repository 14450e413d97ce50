"""The preferred backend: a read-only view of the file system, and a separate PID namespace."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from braidwork.core.processes.run import run_process
from braidwork.core.text import one_line
from braidwork.workspaces.sandbox.backend import Confinement, Rules

# Capabilities are dropped, or root could remount paths as writable. --die-with-parent is left out
# because it sends SIGKILL, whereas our guard process sends SIGTERM first.
BASE_OPTIONS = "--ro-bind / / --dev /dev --proc /proc --unshare-pid --cap-drop ALL"


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self) -> None:
        # Look it up now: a command's PATH starts with a folder that workers can write to.
        found = shutil.which("bwrap")
        self._program = found and Path(found).absolute()

    async def fault(self, *, network: bool) -> str | None:
        if sys.platform != "linux":
            return "it needs Linux"
        if not self._program:
            return "bwrap is not installed (its package is bubblewrap)"
        with self.confine(Rules((), network=network)) as confined:
            trial = [*confined.prefix, "/bin/sh", "-c", ":"]
            ran = await run_process(trial, cwd=Path("/"), env={}, timeout=30, trusted=True)
        return None if ran.ok else f"bwrap {ran.ending} ({one_line(ran.output, 200)})"

    @contextmanager
    def confine(self, rules: Rules) -> Iterator[Confinement]:
        assert self._program
        prefix: list[str | Path] = [self._program, *BASE_OPTIONS.split()]
        for path in rules.writable:
            bind = "--dev-bind-try" if path.is_relative_to("/dev") else "--bind-try"
            prefix += [bind, path, path]
        for path in rules.frozen:
            prefix += ["--ro-bind-try", path, path]
        if not rules.network:
            prefix.append("--unshare-net")
        yield Confinement([*prefix, "--"])
