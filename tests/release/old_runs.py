"""Restores the runs that earlier releases wrote into a test's repository."""

import json
import shutil
from pathlib import Path

STORED = Path(__file__).with_name("stored")


def restore(folder, repo):
    """Give a repository the refs and runs of a stored one. Returns the report of that time."""
    repo.git("fetch", "--update-head-ok", folder / "repository.bundle", "+refs/*:refs/*")
    repo.git("reset", "--hard")
    shutil.copytree(folder / "runs", repo.path / ".git/braidwork/runs")
    return json.loads((folder / "report.json").read_text())


def within(now, then):
    """`now`, without the fields that were added after `then` was written."""
    if isinstance(then, dict):
        return {key: within(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now
