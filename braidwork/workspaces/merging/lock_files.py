"""Which files are lock files, and the commands with which their own tools make them."""

import shlex
from pathlib import PurePosixPath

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


def is_lock_file(path: str) -> bool:
    name = PurePosixPath(path).name
    return name in TOOLS or name.endswith((".lock", ".lockb", ".lock.json"))


def command_for(path: str) -> str | None:
    """Return the command that makes a lock file, to be run from the repository's root."""
    file = PurePosixPath(path)
    tool = TOOLS.get(file.name)
    return tool and f"cd {shlex.quote(f'./{file.parent}')} && {tool}"
