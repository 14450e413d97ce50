"""Detects changes to the user's checkout, refs, hooks and config during an unsandboxed run."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from braidwork.core.files import write_atomically
from braidwork.core.text import few
from braidwork.workspaces.git import readable
from braidwork.workspaces.repository import Repository

OUR_REFS = ("refs/heads/braidwork/", "refs/braidwork/", "refs/braidwork-")
"""The refs of this run and of any other, which are expected to change."""
Fingerprints = dict[str, dict[str, str]]
"""For each audited area, maps a name to a value that changes when the named item does."""


async def note_how_things_are(repo: Repository, file: Path) -> None:
    """Save a baseline. One left by a crash is kept, so that earlier changes are reported too."""
    if not file.exists():
        write_atomically(file, json.dumps(await _fingerprints(repo)).encode())


async def changes_since(repo: Repository, file: Path) -> tuple[str, ...]:
    """Return a warning for each area that has changed since the baseline, and delete that."""
    if not file.exists():
        return ()
    before: Fingerprints = json.loads(file.read_bytes())
    sentences = []
    for place, now in (await _fingerprints(repo)).items():
        if names := sorted({readable(name) for name, _ in now.items() ^ before[place].items()}):
            sentences.append(
                f"There was no sandbox, and {place} changed during the run: {few(names)}. "
                "If that was not you, a command did it."
            )
    file.unlink()
    return tuple(sentences)


async def _fingerprints(repo: Repository) -> Fingerprints:
    return {
        "your checkout": await _checkout(repo),
        "the repository's refs": await _refs(repo),
        "the repository's hooks": await _hooks(repo),
        "git's config": await _config(repo),
    }


async def _checkout(repo: Repository) -> dict[str, str]:
    """Fingerprint uncommitted files, even ignored ones like `.env`, but not ignored folders."""
    listed = await repo.git.run(
        "status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching"
    )
    return {
        line[3:]: line[:2] + _stamp(repo.root / line[3:])
        for line in os.fsdecode(listed.stdout).split("\0")[:-1]
        if not (line.startswith("!!") and line.endswith("/"))
        and not _is_our_output(repo.root / line[3:])
    }


async def _refs(repo: Repository) -> dict[str, str]:
    refs = {
        ref: to for ref, to in (await repo.refs("refs")).items() if not ref.startswith(OUR_REFS)
    }
    return refs | {"HEAD": await repo.branch_named("HEAD") or await repo.resolve("HEAD") or ""}


async def _hooks(repo: Repository) -> dict[str, str]:
    # The last value is our own, which turns hooks off.
    paths = await repo.git.maybe("config", "-z", "--type=path", "--get-all", "core.hooksPath")
    folders = [repo.common_dir / "hooks", *(repo.root / p for p in (paths or "").split("\0")[:-2])]
    return {file.name: _stamp(file) for folder in folders for file in folder.glob("*")}


async def _config(repo: Repository) -> dict[str, str]:
    """Fingerprint git's config. Values can contain tokens, so only their hashes are stored."""
    values: dict[str, list[str]] = {}
    for entry in (await repo.git.maybe("config", "-z", "--list") or "").split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        values.setdefault(key, []).append(value)
    return {key: hashlib.sha256(ascii(all).encode()).hexdigest() for key, all in values.items()}


def _stamp(file: Path) -> str:
    with suppress(OSError):
        info = file.lstat()
        return f"{info.st_mode} {info.st_size} {info.st_mtime_ns}"
    return ""


def _is_our_output(file: Path) -> bool:
    """Check whether our own output goes to this file, as in `braidwork run 2> run.log`."""
    with suppress(OSError):
        return any(os.path.samestat(file.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
