"""What a detector sees of a project, and what it answers."""

import json
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from braidwork.core.toml import parse_toml
from braidwork.workspaces.slots.python_env import PythonEnv

DEEPEST_PART = 3
NOT_PARTS = {
    *("android", "bench", "benches", "benchmark", "benchmarks", "demo", "demos", "deps", "doc"),
    *("docs", "e2e", "example", "examples", "extern", "external", "fixtures", "fuzz", "ios"),
    *("node_modules", "playground", "sample", "samples", "template", "templates", "test"),
    *("testdata", "tests", "third_party", "third-party", "vendor"),
}
"""A manifest in one of these folders is seldom a part that the project's developers test."""


@dataclass(frozen=True)
class Proposal:
    check: str | None = None
    setup: str | None = None

    @classmethod
    def of_all(cls, proposals: Collection["Proposal"]) -> "Proposal":
        return cls(_chain(one.check for one in proposals), _chain(one.setup for one in proposals))

    def inside(self, folder: str) -> "Proposal":
        """Return these commands as they are run from above `folder`."""
        if not folder:
            return self
        enter = f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)}"
        return Proposal(*(one and f"({enter} && {one})" for one in (self.check, self.setup)))


@dataclass(frozen=True)
class Project:
    files: Collection[str]
    """The committed files, from this folder."""
    texts: Mapping[str, str]
    python: PythonEnv | None
    is_root: bool = True

    def has(self, *names: str) -> bool:
        return any(name in self.files for name in names)

    def text(self, name: str) -> str:
        return self.texts.get(name, "")

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        """Return a table of a JSON or TOML file. It is empty if it is missing or malformed."""
        parse: Callable[[str], Any] = json.loads if name.endswith(".json") else parse_toml
        with suppress(ValueError, RecursionError):
            value = parse(self.text(name))
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, dict):
                return value
        return {}

    def parts(self, manifests: Collection[str]) -> list[str]:
        """List the subfolders that have one of these files, each before those inside it."""
        found = {path.rpartition("/")[0] for path in self.files if is_manifest(path, manifests)}
        return sorted(found - {""})

    def part(self, folder: str) -> "Project":
        if not folder:
            return self
        prefix = f"{folder}/"
        files = {path.removeprefix(prefix) for path in self.files if path.startswith(prefix)}
        texts = {path: self.texts[prefix + path] for path in files if prefix + path in self.texts}
        return Project(files, texts, self.python, is_root=False)


def is_manifest(path: str, names: Collection[str]) -> bool:
    """Check whether a file has one of these names, in a folder that could be a part."""
    return path.rpartition("/")[2] in names and could_be_part(path)


def could_be_part(path: str) -> bool:
    """Check whether a file's folder could be the project's root or one of its parts."""
    folders = PurePosixPath(path).parts[:-1]
    skipped = any(name.lower() in NOT_PARTS or name.startswith((".", "_", "{")) for name in folders)
    return len(folders) <= DEEPEST_PART and not skipped


def _chain(commands: Iterable[str | None]) -> str | None:
    return " && ".join(filter(None, commands)) or None
