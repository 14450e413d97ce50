"""Two ways to tie a child's life to ours, which hold even if we are killed outright."""

import errno
import fcntl
import os
import shutil
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from braidwork.core.processes import guard


class SubreaperChild:
    """For any program. It runs under the guard, which ends all its descendants."""

    patience = guard.GRACE_SECONDS + guard.KILL_SECONDS + 5
    """Seconds from SIGTERM to SIGKILL. The guard keeps the real time; this is in case it hangs."""

    def __init__(
        self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], ruleset: int | None
    ) -> None:
        program = _locate(str(argv[0]), cwd, env)
        self._ours, self._theirs = socket.socketpair()
        self._ours.setblocking(False)
        self.fds = [fd for fd in (self._theirs.fileno(), ruleset) if fd is not None]
        terms = (str(self.fds[0]), str(-1 if ruleset is None else ruleset), env.get("LC_CTYPE", ""))
        self.argv = [sys.executable, "-I", "-S", guard.__file__, *terms, program, *argv]

    def attach(self, pid: int) -> None:
        self._theirs.close()

    def exit_code(self, code: int) -> int:
        """The program's, given the guard's."""
        with suppress(OSError, ValueError):
            return int(self._ours.recv(16))
        return code

    def close(self) -> None:
        self._ours.close()
        self._theirs.close()


class ProcessGroupChild:
    """For a program that keeps to its process group and heeds SIGTERM, as git does.

    It costs no process. The child inherits one end of a pipe, and Linux itself signals the group
    when the other end closes.
    """

    patience = guard.GRACE_SECONDS

    def __init__(self, argv: Sequence[str | Path]) -> None:
        self._theirs, self._ours = os.pipe()
        self.fds = [self._theirs]
        self.argv = list(argv)

    def attach(self, pid: int) -> None:
        if sys.platform == "linux":
            with suppress(ProcessLookupError):
                fcntl.fcntl(self._theirs, fcntl.F_SETOWN, -pid)
                fcntl.fcntl(self._theirs, fcntl.F_SETSIG, signal.SIGTERM)
                fcntl.fcntl(self._theirs, fcntl.F_SETFL, os.O_ASYNC)

    def exit_code(self, code: int) -> int:
        return code

    def close(self) -> None:
        os.close(self._theirs)
        os.close(self._ours)


def _locate(name: str, cwd: Path, env: Mapping[str, str]) -> str:
    """Found here and not in the guard, so that a missing program raises as it does in `Popen`."""
    places = [cwd] if os.sep in name else [cwd / folder for folder in os.get_exec_path(env)]
    for place in places:
        if found := shutil.which(place.absolute() / name):
            return str(found)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
