"""Runs git with fixed, safe settings. All git commands go through this module."""

import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.core.errors import FatalError
from braidwork.core.processes.run import Completed, run_process
from braidwork.core.text import tail
from braidwork.workspaces.machine_faults import MAKE_ROOM, NO_SPACE

HOOK_EVENTS = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-merge-commit", "post-merge"),
    *("pre-rebase", "post-checkout", "post-index-change", "reference-transaction"),
    *("pre-push", "pre-auto-gc"),
)
CONFIG = (
    "core.hooksPath=/dev/null",  # a hook may prompt, hang, or write to the user's checkout
    *(f"hook.{event}.enabled=false" for event in HOOK_EVENTS),  # those defined in config
    "reftable.lockTimeout=10000",  # all refs share one lock, and git waits only 100 ms for it
    "core.fsmonitor=false",  # its daemon would outlive the run
    "core.safecrlf=false",
    "core.quotePath=false",
    "gc.auto=0",  # gc fails at random while parallel workers run
    "maintenance.auto=false",
    "submodule.recurse=false",
    "lfs.skipDownloadErrors=true",  # an unfetchable file stays a pointer, as in the checkout
    "log.showSignature=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "color.ui=never",
)
WHOLE_TREE = (
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
)
"""Gives our worktrees every file and a plain index, even if the user's checkout is sparse."""
VARIABLES = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
TIMEOUT_SECONDS = 1800
REFTABLE_LOCK = "reftable/tables.list.lock"
UNLOCK_REFTABLE = f"If no git command is running, delete {REFTABLE_LOCK} in the git directory."


class GitError(FatalError):
    pass


@dataclass(frozen=True)
class Git:
    # Both paths are always passed to git, because a worker can delete or rewrite its `.git` file.
    git_dir: Path
    work_tree: Path
    env: Mapping[str, str]
    config: tuple[str, ...] = ()

    async def run(
        self, *args: str | Path, stdin: bytes | None = None, keep: float = math.inf
    ) -> Completed:
        options = [word for setting in CONFIG + self.config for word in ("-c", setting)]
        location = [f"--git-dir={self.git_dir}", f"--work-tree={self.work_tree}"]
        return await run_process(
            ["git", *options, *location, *args],
            cwd=self.work_tree,
            env={**self.env, **VARIABLES},
            stdin=stdin,
            timeout=TIMEOUT_SECONDS,
            keep=keep,
            trusted=True,
        )

    async def read(self, *args: str | Path, stdin: bytes | None = None) -> bytes:
        """Run a command and return its output. Raises GitError if it fails."""
        ran = await self.run(*args, stdin=stdin)
        if not ran.ok:
            raise failure(args[0], ran)
        return ran.stdout

    async def __call__(self, *args: str | Path, stdin: bytes | None = None) -> str:
        return os.fsdecode(await self.read(*args, stdin=stdin)).removesuffix("\n")

    async def records(self, *args: str | Path) -> list[str]:
        """Run a command that has the `-z` option, and return its NUL-separated records."""
        return os.fsdecode(await self.read(*args)).split("\0")[:-1]

    async def maybe(self, *args: str | Path) -> str | None:
        """Run a command and return its output, or None if it fails."""
        ran = await self.run(*args)
        return os.fsdecode(ran.stdout).removesuffix("\n") if ran.ok else None

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})

    def with_config(self, *settings: str) -> "Git":
        return replace(self, config=self.config + settings)

    @contextmanager
    def scratch_index(self) -> Iterator[tuple["Git", Path]]:
        """Yield a copy of this Git that uses a temporary index, and that index's future path."""
        with tempfile.TemporaryDirectory(prefix="braidwork-") as folder:
            index = Path(folder, "index")
            yield self.with_env(GIT_INDEX_FILE=str(index)), index


def failure(command: object, ran: Completed) -> GitError:
    stderr = tail(ran.stderr.decode(errors="replace"), 1000)
    hint = MAKE_ROOM if NO_SPACE.search(stderr) else ""
    if "cannot lock references" in stderr:
        hint = hint or UNLOCK_REFTABLE
    return GitError(f"git {command} {ran.ending}: {stderr}", hint=hint)


def is_object_id(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name))


def nul_separated(records: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(record) + b"\0" for record in records)


def readable(path: str) -> str:
    """Make a path safe for terminals and JSON. Bytes that are not UTF-8 show as \\xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")
