"""The report of one start of a runner. `recording.py` describes the folder."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

VARIABLE = "BRAIDWORK_RECORD"


class Record:
    def __init__(self, runner: str) -> None:
        self._folder = Path(os.environ[VARIABLE])
        self._runner = runner
        self._root = os.fsdecode((self._folder / "root").read_bytes())
        self.keep_going = (self._folder / "keep-going").exists()
        self.only: dict[str, list[str]] | None = None
        if (self._folder / "only").exists():
            selection = self._folder / "only" / runner
            self.only = json.loads(selection.read_bytes()) if selection.exists() else {}
        self._cases: list[dict[str, str]] = []

    def start(self) -> None:
        del os.environ[VARIABLE]
        descriptor, report = tempfile.mkstemp("", f"{self._runner}-", self._folder / "reports")
        os.close(descriptor)
        self._report = Path(report)

    def relative(self, path: str | Path) -> str:
        return os.path.relpath(os.path.realpath(path), self._root)

    def absolute(self, path: str) -> str:
        return str(Path(self._root, path))

    def add(self, **case: str) -> None:
        self._cases.append(case)

    def close(self, *, finished: bool) -> None:
        self._report.write_text(json.dumps({"cases": self._cases, "finished": finished}))
        os.environ[VARIABLE] = str(self._folder)
