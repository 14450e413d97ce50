"""With no sandbox nothing stops a command from changing what is the user's, so look afterwards."""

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
"""Of this run and of any other."""
Marks = dict[str, dict[str, str]]
"""For each place, by name, something that changes when the thing named does."""


async def note_how_things_are(repo: Repository, file: Path) -> None:
    """A note that a crash left stays, so that what happened before the crash is told as well."""
    if not file.exists():
        write_atomically(file, json.dumps(await _marks(repo)).encode())


async def changes_since(repo: Repository, file: Path) -> tuple[str, ...]:
    """A sentence for each place that has changed since the note, which is used up."""
    if not file.exists():
        return ()
    before: Marks = json.loads(file.read_bytes())
    sentences = []
    for place, now in (await _marks(repo)).items():
        if names := sorted({readable(name) for name, _ in now.items() ^ before[place].items()}):
            sentences.append(
                f"There was no sandbox, and {place} changed during the run: {few(names)}. "
                "If that was not you, a command did it."
            )
    file.unlink()
    return tuple(sentences)


async def _marks(repo: Repository) -> Marks:
    return {
        "your checkout": await _checkout(repo),
        "the repository's refs": await _refs(repo),
        "the repository's hooks": await _hooks(repo),
        "git's config": await _config(repo),
    }


async def _checkout(repo: Repository) -> dict[str, str]:
    """Ignored files count, as `.env` may be one. Folders that are ignored whole are not entered."""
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
    """Values can hold tokens, so only their hashes are kept."""
    values: dict[str, list[str]] = {}
    for entry in (await repo.git.maybe("config", "-z", "--list") or "").split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        values.setdefault(key, []).append(value)
    return {key: hashlib.sha256(ascii(all).encode()).hexdigest() for key, all in values.items()}


def _stamp(file: Path) -> str:
    with suppress(OSError):
        about = file.lstat()
        return f"{about.st_mode} {about.st_size} {about.st_mtime_ns}"
    return ""


def _is_our_output(file: Path) -> bool:
    """As after `braidwork run 2> run.log`."""
    with suppress(OSError):
        return any(os.path.samestat(file.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
