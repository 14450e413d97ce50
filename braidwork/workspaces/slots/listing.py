"""What a slot needs to know of the files in a commit, from one look at its index."""

import os
import re
from dataclasses import dataclass

from braidwork.workspaces.git import Git

MAKEFILE = re.compile(rb"[Mm]akefile|(?:\.mk|\.ninja|CMakeLists\.txt|meson\.build|Rakefile)\0")
GITLINK = re.compile(rb"\x00160000 [^\t]*\t([^\0]*)")


@dataclass(frozen=True)
class Listing:
    attributes: tuple[bytes, ...]
    """The index entries of its .gitattributes files."""
    gitlinks: tuple[str, ...]
    has_makefiles: bool
    """Whether it has files of a tool that decides what to build by which file is newer."""

    @classmethod
    async def read(cls, git: Git) -> "Listing":
        entries = b"\0" + await git.read("ls-files", "-z", "--stage")
        return cls(
            tuple(entry for entry in entries.split(b"\0") if entry.endswith(b".gitattributes")),
            tuple(map(os.fsdecode, GITLINK.findall(entries))),
            bool(MAKEFILE.search(entries)),
        )
