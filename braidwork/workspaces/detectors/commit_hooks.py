"""Finds a project's commit hooks, which a run does not call, and a `fix` command in their place."""

import os
import shutil

from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.python_env import PythonEnv

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
MANAGERS = (PRE_COMMIT_CONFIG, ".husky", "lefthook.yml", ".lefthook.yml")
EVENTS = ("pre-commit", "prepare-commit-msg", "commit-msg")


async def propose_fix(repo: Repository, commit: str) -> str | None:
    """Return a command that runs pre-commit's hooks on the staged files, if it is at hand."""
    if await repo.read_file(commit, PRE_COMMIT_CONFIG) is None:
        return None
    if shutil.which("pre-commit"):
        return "pre-commit run"
    if (python := PythonEnv.find(repo.root, repo.git.env)) and python.has("pre_commit"):
        return "python -m pre_commit run"
    return None


async def hooks_of(repo: Repository, commit: str) -> list[str]:
    """Name the commit hooks that the project declares, or else those that are installed."""
    if declared := await repo.git.records("ls-tree", "-z", "--name-only", commit, "--", *MANAGERS):
        return declared
    # The last value is our own, which turns hooks off.
    paths = await repo.git.records("config", "-z", "--type=path", "--get-all", "core.hooksPath")
    folder = repo.root / paths[-2] if paths[:-1] else repo.common_dir / "hooks"
    in_config = (await repo.git.maybe("config", "--get-regexp", r"^hook\..*\.event$") or "").split()
    return [name for name in EVENTS if os.access(folder / name, os.X_OK) or name in in_config]
