"""Finds dependencies on folders outside the repository, which a slot does not have beside it."""

import posixpath
import re

from braidwork.core.text import few
from braidwork.workspaces.git import readable
from braidwork.workspaces.manifests import MANIFESTS, matcher
from braidwork.workspaces.repository import Repository

UPWARD_PATH = re.compile(r"(?<![\w./])(?:\./)?\.\./[\w./@+-]*")
MOST_MANIFESTS = 200


async def explain(repo: Repository, commit: str) -> str:
    """Return a line that names such folders as a likely cause of a failure, or else nothing."""
    manifests = sorted(filter(matcher(MANIFESTS), await repo.files(commit)), key=len)
    found = []
    for manifest in manifests[:MOST_MANIFESTS]:
        text = (await repo.read_file(commit, manifest) or b"").decode(errors="replace")
        for path in dict.fromkeys(UPWARD_PATH.findall(text)):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(manifest), path))
            if target.startswith("../") and posixpath.exists(repo.root / target):
                found.append(f"{path} (in {readable(manifest)})")
    if not found:
        return ""
    return (
        f"The likely cause is that the project depends on {few(found)}, outside the repository. "
        "Commands run in a worktree in another folder, so name it by an absolute path, or make it "
        "a submodule.\n"
    )
