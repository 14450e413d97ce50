"""Keeps the results of green trees between runs, to compare later results with.

They never stand in for a check: the machine, and so the results, may have changed since.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import pydantic

from braidwork.core.files import write_atomically
from braidwork.workspaces.merging.checks import Checker
from braidwork.workspaces.runners.results import Results

MOST_TREES = 20
_RESULTS = pydantic.TypeAdapter(Results)


class KeptResults:
    def __init__(self, checker: Checker, check: str) -> None:
        self._folder = checker.pool.repo.common_dir / "braidwork" / "test-results"
        self._checker, self._check = checker, check

    def load(self, tree: str) -> Results | None:
        with suppress(OSError, ValueError):
            return _RESULTS.validate_json(self._file(tree).read_bytes())
        return None

    def store(self, tree: str, results: Results) -> None:
        with suppress(OSError):  # at worst, the tree is checked again
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file(tree), _RESULTS.dump_json(results))
            files = sorted(self._folder.iterdir(), key=lambda file: file.stat().st_mtime)
            for file in files[:-MOST_TREES]:
                file.unlink()

    def _file(self, tree: str) -> Path:
        settings = self._check, self._checker.pool.provision.setup, self._checker.test_report
        return self._folder / hashlib.sha256(ascii([tree, settings]).encode()).hexdigest()
