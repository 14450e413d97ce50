"""Resolves a conflict in a lock file by regenerating the file with its own tool."""

import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from braidwork.core.errors import FatalError
from braidwork.core.text import tail
from braidwork.workspaces.git import readable
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.slots.pool import Pool

TOOLS = {
    "uv.lock": "uv lock",
    "poetry.lock": "poetry lock",
    "pdm.lock": "pdm lock --update-reuse",
    "Pipfile.lock": "pipenv lock",
    "package-lock.json": "npm install --package-lock-only --ignore-scripts --no-audit",
    "npm-shrinkwrap.json": "npm install --package-lock-only --ignore-scripts --no-audit",
    "pnpm-lock.yaml": "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    "yarn.lock": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    "bun.lock": "bun install --lockfile-only",
    "Cargo.lock": "cargo update --workspace",
    "go.sum": "go mod tidy",
    "Gemfile.lock": "bundle lock",
    "composer.lock": "composer update --minimal-changes --no-install --no-scripts",
}
"""Each command updates the lock file to match its manifest."""
TOOL_SECONDS = 900


class LockFailed(FatalError):
    pass


def is_lock_file(path: str) -> bool:
    name = PurePosixPath(path).name
    return name in TOOLS or name.endswith((".lock", ".lockb", ".lock.json"))


async def relock(pool: Pool, head: str, tree: str, paths: Sequence[str]) -> str:
    """Return `tree` with these lock files regenerated, starting from their versions in `head`."""
    regenerated = {}
    async with pool.lease(head, role="bare", start=tree) as slot:
        for path in paths:
            file = PurePosixPath(path)
            if not (command := TOOLS.get(file.name)):
                raise LockFailed(f"No tool is known that makes {readable(path)}.")
            await slot.git.run("checkout", head, "--", f":(literal){path}")
            folder = shlex.quote(f"./{file.parent}")
            ran = await slot.run(f"cd {folder} && {command}", timeout=TOOL_SECONDS)
            if not (ran.ok and (slot.root / path).is_file()):
                output = tail(ran.output, 2000)
                raise LockFailed(f"`{command}` {ran.ending} for {readable(path)}:\n{output}")
            regenerated[path] = Version("100644", await slot.git("hash-object", "-w", "--", path))
    return await with_files(pool.repo, tree, regenerated)
