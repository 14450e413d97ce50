"""A small program that runs one command, and sees to it that nothing of it is left behind.

    guard.py LIFELINE RULESET LC_CTYPE PATH NAME [ARGUMENT ...]

LIFELINE is a socket whose other end closes when braidwork dies, and which takes the exit code back.
RULESET is a Landlock ruleset to hold the command to, or -1. On Linux the guard is a subreaper:
a descendant whose parent dies becomes its child, so neither `setsid` nor a double fork hides one.

It starts once for each command, so it imports only what is quick to import.
"""

import _signal as signal  # type: ignore[import-not-found]
import _thread
import ctypes
import os
import sys
import time

GRACE_SECONDS = 1.0
"""Time to act on SIGTERM. Git needs it to remove its lock files."""
KILL_SECONDS = 0.8
"""What outlasts this cannot be killed: it is another user's, or stuck in the kernel."""
AWAITED = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, LANDLOCK_RESTRICT_SELF = 36, 38, 446
LINUX = sys.platform == "linux"


class ProcessTree:
    """A command and all that descends from it."""

    def __init__(self, leader: int) -> None:
        self.leader = leader
        self.code: int | None = None
        self._members = {leader}

    def reap(self) -> bool:
        """Collect those that have ended, and say whether any may be left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader:
                    self.code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return not LINUX and bool(self._find())
        return True

    def end(self) -> None:
        if self.reap():
            self._send(signal.SIGTERM, signal.SIGCONT)
        polite_until = time.monotonic() + GRACE_SECONDS
        while self.reap() and time.monotonic() < polite_until + KILL_SECONDS:
            if time.monotonic() > polite_until:
                self._send(signal.SIGKILL)
            time.sleep(0.002)

    def _send(self, *signals: int) -> None:
        for pid in self._find():
            try:
                for number in signals:
                    os.kill(pid, number)
            except (ProcessLookupError, PermissionError):
                pass

    def _find(self) -> list[int]:
        """Parents first, so that a shell does not go on to its next line when its child dies."""
        children: dict[int, list[int]] = {}
        for pid, parent, group in processes():
            # With no subreaper, an orphan is known only by its group, or from an earlier look.
            ours = not LINUX and (group == self.leader or pid in self._members)
            children.setdefault(os.getpid() if ours else parent, []).append(pid)
        found = children.pop(os.getpid(), [])
        for pid in found:
            found += children.pop(pid, [])
        self._members = set(found)
        return found


def processes() -> list[tuple[int, ...]]:
    """The id, parent and group of each process on the machine."""
    if not LINUX:
        with os.popen("echo $$; exec /bin/ps -A -o pid= -o ppid= -o pgid=") as listing:
            (itself,), *rows = (tuple(map(int, line.split())) for line in listing)
        return [row for row in rows if row[0] != itself]
    rows = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                _, parent, group, *_ = stat.read().rpartition(b")")[2].split()
        except (OSError, ValueError):
            continue  # it ended just now
        rows.append((int(pid), int(parent), int(group)))
    return rows


def become(argv: list[str], ruleset: int) -> None:
    """Turn this process into the command. Its own session keeps its `kill 0` from the guard."""
    try:
        os.setsid()
        if ruleset >= 0:
            call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
            os.close(ruleset)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # Python changed these
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, AWAITED)
        os.execv(argv[0], argv[1:])
    except OSError as error:
        print(f"Cannot start {argv[1]}: {error.strerror}.", file=sys.stderr)
    finally:
        os._exit(126)


def call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*map(ctypes.c_long, arguments)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def watch(lifeline: int) -> None:
    try:
        os.read(lifeline, 1)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def main(lifeline: int, ruleset: int, locale: str, argv: list[str]) -> None:
    os.set_inheritable(lifeline, False)
    if locale:  # Python changes this one as it starts, and the command must not see that
        os.putenv("LC_CTYPE", locale)
    else:
        os.unsetenv("LC_CTYPE")
    if LINUX:
        call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS drops a signal that has no handler
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    if not (leader := os.fork()):
        become(argv, ruleset)

    family = ProcessTree(leader)
    _thread.start_new_thread(watch, (lifeline,))
    while family.code is None and signal.sigwait(AWAITED) == signal.SIGCHLD:
        family.reap()
    family.end()
    try:
        os.write(lifeline, b"%d" % (-signal.SIGKILL if family.code is None else family.code))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:])
