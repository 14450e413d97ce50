"""Running a shell command in a slot: its environment, and the sandbox around it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from braidwork.core.files import write_atomically
from braidwork.core.processes.run import Completed, Input, run_process
from braidwork.core.workspace import Program
from braidwork.workspaces.machine_faults import NO_SPACE
from braidwork.workspaces.sandbox.backend import Confinement
from braidwork.workspaces.sandbox.caches import cache_settings
from braidwork.workspaces.slots import admin
from braidwork.workspaces.slots.python_env import activated

if TYPE_CHECKING:
    from braidwork.workspaces.slots.slot import Slot

OUTPUT_BYTES = 30_000
PROGRAM_OUTPUT_BYTES = 200_000
GIT_CONFIG = """\
[commit]
gpgSign = false
[gc]
auto = 0
[maintenance]
auto = false
"""
"""For a worker's own git: signing may ask for a passphrase, and collecting disturbs the others."""
GIT_LOG = "git.log"
"""With no sandbox, git writes here which of its commands a task has run."""
NO_IDENTITY = "[user]\nname = braidwork\nemail = braidwork@localhost\n"


async def run_shell(slot: Slot, command: str, timeout: float | None) -> Completed:
    sandbox, shell = slot.pool.sandbox, Program(["/bin/sh", "-c", command])
    with _confinement(slot, shell) as confined:
        ran = await run_process(
            [*confined.prefix, *shell.argv],
            cwd=slot.root,
            env=_environment(slot, command),
            timeout=timeout,
            keep=OUTPUT_BYTES,
            merge_output=True,
            ruleset=confined.ruleset,
        )
    if not ran.ok or NO_SPACE.search(ran.output):
        slot.pool.ensure_writable(ran.output)
    if sandbox.backend:
        return replace(ran, stdout=ran.stdout + sandbox.explain(command, ran).encode())
    return ran


async def run_program(
    slot: Slot, program: Program, stdin: Input, on_line: Callable[[bytes], None] | None
) -> Completed:
    with _confinement(slot, program) as confined:
        return await run_process(
            [*confined.prefix, *program.argv],
            cwd=slot.root,
            env={**_environment(slot, ""), **program.env},
            stdin=stdin,
            on_line=on_line,
            keep=PROGRAM_OUTPUT_BYTES,
            ruleset=confined.ruleset,
        )


@contextmanager
def _confinement(slot: Slot, program: Program) -> Iterator[Confinement]:
    sandbox, private = slot.pool.sandbox, slot.private_git
    if not sandbox.backend:
        try:
            yield Confinement()
        finally:
            _notice_stash(slot)
        return
    private.copy_packed_refs()
    work = [] if program.read_only else [slot.root, slot.thin_env, *private.writable]
    own = [*work, slot.record.temporary, *sandbox.admit(program.state)]
    frozen = [private.admin / "commondir", private.admin / "gitdir"]
    frozen += [path.resolve() for path in program.frozen]
    try:
        with sandbox.confine([path for path in own if path], frozen) as confined:
            yield confined
    finally:
        if private.admin.exists():
            admin.restore(private.admin, slot.root)


def _notice_stash(slot: Slot) -> None:
    """A push and a pop leave no trace in the stash itself, even if the pop took another's work."""
    log = slot.files.state_dir / GIT_LOG
    with suppress(FileNotFoundError):
        said = log.read_bytes()
        log.unlink()
        slot.used_stash |= b"worktree %s\ncmd_name stash " % os.fsencode(slot.root) in said


def _environment(slot: Slot, command: str) -> dict[str, str]:
    env = activated(slot.pool.env, slot.pool.repo.root, slot.root, slot.thin_env)
    env |= {"PWD": str(slot.root), "BRAIDWORK_SLOT": str(slot.files.number)}
    env |= _git_settings(slot)
    env.setdefault("HUSKY", "0")  # or installing packages writes to the repository's config
    if slot.task:
        env["BRAIDWORK_TASK"] = slot.task
    if slot.record.temporary:
        env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(slot.record.temporary))
    if slot.pool.sandbox.backend:
        env = cache_settings(env, slot.root, command) | env
    elif slot.record.claim:
        env.setdefault("GIT_TRACE2", str(slot.files.state_dir / GIT_LOG))
        env.setdefault("GIT_TRACE2_BRIEF", "1")
    return env


def _git_settings(slot: Slot) -> dict[str, str]:
    """For this worktree alone, so that they do not reach repositories that the tests make."""
    file = slot.files.state_dir / "gitconfig"
    text = (GIT_CONFIG + NO_IDENTITY * slot.pool.repo.anonymous).encode()
    if not file.exists() or file.read_bytes() != text:
        write_atomically(file, text)
    git_dir = slot.private_git.admin if slot.sandboxed else slot.record.admin
    pattern = re.sub(r"([\\*?\[])", r"\\\1", str(git_dir)).replace("\n", "?")
    count = int(slot.pool.env.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": f"includeIf.gitdir:{pattern}.path",
        f"GIT_CONFIG_VALUE_{count}": str(file),
    }
