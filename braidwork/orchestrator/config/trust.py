"""Tracks whether the user has confirmed the commands that a repository's own files would run."""

import hashlib
import json
from pathlib import Path

from braidwork.agents.external import VENDORS
from braidwork.orchestrator.config.settings import Settings, from_file
from braidwork.workspaces.repository import Repository

EXECUTED = ("check", "quick_check", "setup", "fix", "notify", "sandbox_writable")
"""The settings that run a command, or that widen what a command can do."""
EXECUTED_BY_WORKERS = ("agent", "command", "acp", "state", "keys")


def unconfirmed(repo: Repository, settings: Settings) -> dict[str, object]:
    """Return the active `EXECUTED` settings from braidwork.toml whose values are unconfirmed."""
    in_force = _executed(settings)
    return {
        name: value
        for name, value in _executed(from_file(repo.root, repo.folder)).items()
        if in_force.get(name) == value and not _marker(repo, name, value).exists()
    }


def confirm(repo: Repository, shown: dict[str, object]) -> None:
    for name, value in shown.items():
        marker = _marker(repo, name, value)
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _executed(settings: Settings) -> dict[str, object]:
    values = settings.model_dump(mode="json")
    found = {name: values[name] for name in EXECUTED}
    found |= {f"generated.{glob}": command for glob, command in settings.generated.items()}
    found |= {name: values[name] for name in ("worker", "planner") if values[name] in VENDORS}
    for name, worker in values["workers"].items():
        found |= {f"workers.{name}.{key}": worker.get(key) for key in EXECUTED_BY_WORKERS}
        if name in VENDORS or worker["agent"]:  # for these, `allow` adds to what may be run
            found[f"workers.{name}.allow"] = worker["allow"]
    return {name: value for name, value in found.items() if value}


def _marker(repo: Repository, name: str, value: object) -> Path:
    """Return a confirmation's path. It is in the git directory, so a clone cannot supply it."""
    digest = hashlib.sha256(json.dumps([name, value]).encode()).hexdigest()
    return repo.common_dir / "braidwork" / "confirmed" / digest
