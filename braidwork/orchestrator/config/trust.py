"""What a repository's own files would have us execute, and whether the user has agreed to it."""

import hashlib
import json
from pathlib import Path

from braidwork.agents.external import VENDORS
from braidwork.orchestrator.config.settings import Settings, from_file
from braidwork.workspaces.repository import Repository

EXECUTED = ("check", "quick_check", "setup", "sandbox_writable")
"""These settings run something, or widen what it can do."""
EXECUTED_BY_WORKERS = ("agent", "command", "acp", "state", "keys")


def unconfirmed(repo: Repository, settings: Settings) -> dict[str, object]:
    """Those in force that come from braidwork.toml, and that the user has not seen as they are."""
    in_force = _executed(settings)
    return {
        name: value
        for name, value in _executed(from_file(repo.root)).items()
        if in_force.get(name) == value and not _mark(repo, name, value).exists()
    }


def confirm(repo: Repository, shown: dict[str, object]) -> None:
    for name, value in shown.items():
        mark = _mark(repo, name, value)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _executed(settings: Settings) -> dict[str, object]:
    values = settings.model_dump(mode="json")
    found = {name: values[name] for name in EXECUTED}
    found |= {name: values[name] for name in ("worker", "planner") if values[name] in VENDORS}
    for name, worker in values["workers"].items():
        found |= {f"workers.{name}.{key}": worker.get(key) for key in EXECUTED_BY_WORKERS}
        if name in VENDORS or worker["agent"]:  # for these, `allow` adds to what may be run
            found[f"workers.{name}.allow"] = worker["allow"]
    return {name: value for name, value in found.items() if value}


def _mark(repo: Repository, name: str, value: object) -> Path:
    """In the git directory, which a clone does not bring with it."""
    digest = hashlib.sha256(json.dumps([name, value]).encode()).hexdigest()
    return repo.common_dir / "braidwork" / "confirmed" / digest
