"""Proposes check and setup commands from a project's files, for projects that configure none."""

import json
import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from braidwork.core.toml import parse_toml
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots.python_env import PythonEnv

PARSED_FILES = ("pyproject.toml", "package.json", "Makefile")
PYTHON_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt")
PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
NODE = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun run", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
}
TEST_GROUPS = ("test", "tests", "testing", "dev")


@dataclass(frozen=True)
class Proposal:
    check: str | None = None
    setup: str | None = None


@dataclass(frozen=True)
class _Project:
    files: Collection[str]
    texts: dict[str, str]
    python: PythonEnv | None

    def parsed(self, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(value := parse(self.texts.get(name, "")), dict):
                return value
        return {}


async def propose(repo: Repository, commit: str) -> Proposal:
    """Propose commands for each language that has tests. If none has, fall back to make."""
    files = set(await repo.files(commit))
    texts = {
        name: (await repo.read_file(commit, name) or b"").decode("utf-8-sig", errors="replace")
        for name in PARSED_FILES
        if name in files
    }
    project = _Project(files, texts, PythonEnv.find(repo.root, repo.git.env))
    found = [one for find in (_python, _node, _cargo, _go) if (one := find(project))]
    found = found or [_make(project)]
    return Proposal(
        " && ".join(one.check for one in found if one.check) or None,
        " && ".join(one.setup for one in found if one.setup) or None,
    )


def _python(project: _Project) -> Proposal | None:
    files = project.files
    tests = [name for name in files if PYTHON_TEST.search(name)]
    declared = any(name in files for name in PYTHON_MARKERS)
    other_language = any(name in files for name in ("package.json", "Cargo.toml", "go.mod"))
    if not tests or (other_language and not declared):
        return None
    if project.python and project.python.has("pytest"):
        return Proposal("python -m pytest -q")
    if "uv.lock" in files and shutil.which("uv"):
        return Proposal("uv run --frozen --with pytest python -m pytest -q", "uv sync --frozen")
    if not declared and shutil.which("pytest"):
        source = "src" if any(name.startswith("src/") for name in files) else "."
        return Proposal(f"PYTHONPATH={source} pytest -q")

    pyproject = project.parsed("pyproject.toml", parse_toml)
    wanted = ["pytest"]
    if "setup.py" in files or pyproject.keys() & {"project", "build-system"}:
        extras = pyproject.get("project", {}).get("optional-dependencies", {})
        extra = next((name for name in TEST_GROUPS if name in extras), None)
        wanted.append(f"-e '.[{extra}]'" if extra else "-e .")
    lists = ("requirements.txt", *(f"requirements-{group}.txt" for group in TEST_GROUPS))
    wanted += [f"-r {name}" for name in lists if name in files]
    install = f"python -m pip install -q {' '.join(wanted)}"
    if project.python and project.python.has("pip"):
        return Proposal("python -m pytest -q", install)
    return Proposal("python -m pytest -q", f"python3 -m venv .venv && .venv/bin/{install}")


def _node(project: _Project) -> Proposal | None:
    package = project.parsed("package.json", json.loads)
    script = (package.get("scripts") or {}).get("test", "")
    if not script or "no test specified" in script:
        return None
    unlocked = "npm", "npm install --no-package-lock"
    runner, setup = next((NODE[name] for name in NODE if name in project.files), unlocked)
    installs = package.keys() & {"dependencies", "devDependencies", "workspaces"}
    return Proposal(f"{runner} test", setup if installs else None)


def _cargo(project: _Project) -> Proposal | None:
    # Setup's output stays in a worker's slot, so creating `target` keeps builds incremental. Setup
    # does not build: if the base does not compile, the check should report that.
    setup = "cargo fetch && mkdir -p target"
    return Proposal("cargo test", setup) if "Cargo.toml" in project.files else None


def _go(project: _Project) -> Proposal | None:
    return Proposal("go test ./...") if "go.mod" in project.files else None


def _make(project: _Project) -> Proposal:
    for target in ("test", "check"):
        if re.search(rf"^{target}\s*:(?!=)", project.texts.get("Makefile", ""), re.MULTILINE):
            return Proposal(f"make {target}")
    return Proposal()
