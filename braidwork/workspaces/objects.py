"""Reads many git objects with one process, by any name that git knows, such as `COMMIT:PATH`."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

from braidwork.workspaces.git import nul_separated
from braidwork.workspaces.repository import Repository

_FOUND = re.compile(rb"([0-9a-f]{40,64}) \w+ (\d+)\n")


@dataclass(frozen=True)
class Object:
    id: str
    size: int
    content: bytes


async def look_up(
    repo: Repository, names: Iterable[str], *, content: bool = False
) -> dict[str, Object]:
    """Return the objects that exist, keyed by the name given."""
    wanted = list(dict.fromkeys(names))
    if not wanted:
        return {}
    mode = "--batch" if content else "--batch-check"
    answers = io.BytesIO(await repo.git.read("cat-file", mode, "-z", stdin=nul_separated(wanted)))
    objects = {}
    for name in wanted:
        if found := _FOUND.fullmatch(answers.readline()):
            size = int(found[2])
            body = answers.read(size + 1)[:-1] if content else b""
            objects[name] = Object(found[1].decode(), size, body)
        else:  # git echoes a missing name, including any line breaks in it
            for _ in range(name.count("\n")):
                answers.readline()
    return objects
