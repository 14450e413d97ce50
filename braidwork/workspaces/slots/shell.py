"""Running a shell command in a slot: its environment, and the sandbox around it."""

import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from braidwork.core.files import write_atomically
from braidwork.core.processes.run import Completed, Input, run_process
from braidwork.core.workspace import Program
from braidwork.workspaces.machine_faults import NO_SPACE
from braidwork.workspaces.sandbox.backend import Confinement
from braidwork.workspaces.sandbox.caches import cache_settings
from braidwork.workspaces.slots.python_env import activated
from braidwork.workspaces.slots.state import sanitize_admin
from braidwork.workspaces.slots.worktree import Worktree

OUTPUT_BYTES = 30_000
TOOL_OUTPUT_BYTES = 24_000
"""Even at a token for each byte, this fits in a tool's result, so it is not cut twice."""
PROGRAM_OUTPUT_BYTES = 200_000
GIT_CONFIG = """\
[commit]
gpgSign = false
[gc]
auto = 0
[maintenance]
auto = false
"""
"""Config for a worker's git: signing may ask for a passphrase, and gc disturbs other workers."""
GIT_LOG = "git.log"
"""Without a sandbox, git's trace of the commands that a task ran goes to this file."""
LITERAL_HOOKS = re.compile(rb"(?im)^(?=.*(not a directory|ENOTDIR|dangling)).*\.git(/hooks|\W*:)")
HOOKS_NOTE = (
    "\n[worktree] In a worktree, `.git` is not an ordinary folder. Leave out the step that "
    "installs hooks, or have it find their folder with `git rev-parse --git-path hooks`."
)
FALLBACK_IDENTITY = "[user]\nname = braidwork\nemail = braidwork@localhost\n"


async def run_shell(
    slot: Worktree,
    command: str,
    timeout: float | None,
    *,
    keep_whole: bool = False,
    adjust: Callable[[dict[str, str]], dict[str, str]] = dict,
) -> Completed:
    """Run a command. `adjust` has the last word on its environment."""
    overflow = slot.files.outputs / f"{secrets.token_hex(4)}.log" if keep_whole else None
    sandbox, shell = slot.pool.sandbox, Program(["/bin/sh", "-c", command])
    with _confinement(slot, shell) as confined:
        ran = await run_process(
            [*confined.prefix, *shell.argv],
            cwd=slot.root,
            env=adjust(_environment(slot, command)),
            timeout=timeout,
            keep=TOOL_OUTPUT_BYTES if keep_whole else OUTPUT_BYTES,
            overflow=overflow,
            merge_output=True,
            ruleset=confined.ruleset,
        )
    if not ran.ok or NO_SPACE.search(ran.output):
        slot.pool.ensure_writable(ran.output)
    notes = sandbox.explain(command, ran) if sandbox.backend else ""
    if not ran.ok and LITERAL_HOOKS.search(ran.stdout):
        notes += HOOKS_NOTE
    return replace(ran, stdout=ran.stdout + notes.encode())


async def run_program(
    slot: Worktree, program: Program, stdin: Input, on_line: Callable[[bytes], None] | None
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
def _confinement(slot: Worktree, program: Program) -> Iterator[Confinement]:
    sandbox, private = slot.pool.sandbox, slot.private_git
    if not sandbox.backend:
        try:
            yield Confinement()
        finally:
            _detect_stash(slot)
        return
    private.copy_packed_refs()
    work = [] if program.read_only else [slot.root, slot.thin_venv, *private.writable]
    writable = [*work, slot.state.temporary, *sandbox.prepare_state_dirs(program.state)]
    frozen = [private.admin / "commondir", private.admin / "gitdir"]
    frozen += [path.resolve() for path in program.frozen]
    try:
        with sandbox.confine([path for path in writable if path], frozen) as confined:
            yield confined
    finally:
        if private.admin.exists():
            sanitize_admin(private.admin, slot.root)


def _detect_stash(slot: Worktree) -> None:
    """Look for `git stash` in the trace. Push then pop leaves no sign, even if work was swapped."""
    log = slot.files.state_dir / GIT_LOG
    with suppress(FileNotFoundError):
        logged = log.read_bytes()
        log.unlink()
        slot.used_stash |= b"worktree %s\ncmd_name stash " % os.fsencode(slot.root) in logged


def _environment(slot: Worktree, command: str) -> dict[str, str]:
    env = activated(slot.pool.env, slot.pool.repo.root, slot.root, slot.thin_venv)
    env |= {"PWD": str(slot.root), "BRAIDWORK_SLOT": str(slot.files.number)}
    env |= _git_settings(slot)
    env.setdefault("HUSKY", "0")  # or a package install would edit the repository's config
    if slot.task:
        env["BRAIDWORK_TASK"] = slot.task
    if slot.state.temporary:
        env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(slot.state.temporary))
    if slot.pool.sandbox.backend:
        env = cache_settings(env, slot.root, command) | env
    elif slot.state.claim:
        env.setdefault("GIT_TRACE2", str(slot.files.state_dir / GIT_LOG))
        env.setdefault("GIT_TRACE2_BRIEF", "1")
    return env


def _git_settings(slot: Worktree) -> dict[str, str]:
    """Return variables that configure git in this worktree only, not in repositories tests make."""
    file = slot.files.state_dir / "gitconfig"
    text = (GIT_CONFIG + FALLBACK_IDENTITY if slot.pool.repo.anonymous else GIT_CONFIG).encode()
    if not file.exists() or file.read_bytes() != text:
        write_atomically(file, text)
    git_dir = slot.private_git.admin if slot.sandboxed else slot.state.admin
    pattern = re.sub(r"([\\*?\[])", r"\\\1", str(git_dir)).replace("\n", "?")
    count = int(slot.pool.env.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": f"includeIf.gitdir:{pattern}.path",
        f"GIT_CONFIG_VALUE_{count}": str(file),
    }
