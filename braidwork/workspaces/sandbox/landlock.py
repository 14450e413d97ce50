"""The fallback backend: Landlock, which is built into the kernel and needs no install.

This module builds the ruleset; the guard process applies it. Constants are from <linux/landlock.h>.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from braidwork.workspaces.sandbox.backend import Confinement, Rules

CREATE_RULESET, ADD_RULE = 444, 445
ASK_VERSION = PATH_BENEATH = 1
WRITE_FILE, TRUNCATE = 1 << 1, 1 << 14
CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
"""Removing, making and moving entries of every kind."""
ALL_WRITES = WRITE_FILE | TRUNCATE | CHANGE_FOLDER
TCP, SIGNALS = 0b11, 0b10
VERSION_FOR_WRITES, VERSION_FOR_TCP, VERSION_FOR_SIGNALS = 3, 4, 6
"""The first Landlock ABI version that can restrict each of these."""
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


class Landlock:
    name = "Landlock"

    async def fault(self, *, network: bool) -> str | None:
        if sys.platform != "linux":
            return "it needs Linux"
        try:
            found = version()
        except OSError as error:
            return f"this kernel or container does not offer it ({error.strerror})"
        if found < VERSION_FOR_WRITES:
            return "it needs Linux 6.2 or newer"
        if found < VERSION_FOR_TCP and not network:
            return "it needs Linux 6.7 or newer to turn the network off"
        return None

    @contextmanager
    def confine(self, rules: Rules) -> Iterator[Confinement]:
        signals = SIGNALS if version() >= VERSION_FOR_SIGNALS else 0
        denied = struct.pack("=QQQ", ALL_WRITES, 0 if rules.network else TCP, signals)
        ruleset = _syscall(CREATE_RULESET, denied, len(denied), 0)
        try:
            for path in (*rules.writable, *(Path("/dev", name) for name in DEVICES)):
                with suppress(FileNotFoundError):
                    _allow(ruleset, path)
            yield Confinement(ruleset=ruleset)
        finally:
            os.close(ruleset)


def version() -> int:
    return _syscall(CREATE_RULESET, 0, 0, ASK_VERSION)


def _allow(ruleset: int, path: Path) -> None:
    assert sys.platform == "linux"
    rights = ALL_WRITES if path.is_dir() else WRITE_FILE | TRUNCATE
    descriptor = os.open(path, os.O_PATH)
    try:
        _syscall(ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _syscall(*arguments: int | bytes) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
