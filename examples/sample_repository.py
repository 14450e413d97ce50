"""A throwaway git repository, for the examples that work on files."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def sample_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"  # so that its worktrees go with it
        repo = Path(folder, "project")
        subprocess.run(["git", "init", "-q", repo], check=True)
        who = ["-c", "user.name=Sample", "-c", "user.email=sample@example.com"]
        commit = ["commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Start"]
        subprocess.run(["git", *who, *commit], cwd=repo, check=True)
        yield repo
