"""Finds the linters that a project has configured, for its workers to run."""

import re
from typing import NamedTuple

from braidwork.workspaces.repository import Repository


class _Linter(NamedTuple):
    command: str
    signs: dict[str, str]
    """Files at the root, each with a pattern that it must have. Any one of them is enough."""
    is_python: bool = False


LINTERS = (
    _Linter("make lint", {"Makefile": r"^lint *:"}),
    _Linter(
        "ruff check .",
        {"ruff.toml": "", ".ruff.toml": "", "pyproject.toml": r"^\[tool\.ruff\b"},
        True,
    ),
    _Linter(
        "flake8", {".flake8": "", "setup.cfg": r"^\[flake8\]", "tox.ini": r"^\[flake8\]"}, True
    ),
    _Linter(
        "mypy .", {"mypy.ini": "", ".mypy.ini": "", "pyproject.toml": r"^\[tool\.mypy\]"}, True
    ),
    _Linter("npm run lint", {"package.json": r'"lint"\s*:\s*"'}),
    _Linter("npm run typecheck", {"package.json": r'"typecheck"\s*:\s*"'}),
    _Linter("cargo clippy", {"Cargo.toml": ""}),
    _Linter("go vet ./...", {"go.mod": ""}),
    _Linter("golangci-lint run", {".golangci.yml": "", ".golangci.yaml": "", ".golangci.toml": ""}),
    _Linter("bundle exec rubocop", {".rubocop.yml": ""}),
)
PYTHON_RUNNER = re.compile(r"(uv run --frozen|poetry run|pdm run) ")


async def linters_of(repo: Repository, commit: str, check: str) -> tuple[str, ...]:
    """List the commands that the check does not run already. Python's use the check's runner."""
    present = set(await repo.files(commit, "*")) & {name for one in LINTERS for name in one.signs}
    texts = {
        name: (await repo.read_file(commit, name) or b"").decode(errors="replace")
        for name in present
    }
    runner = found[0] if (found := PYTHON_RUNNER.match(check)) else ""
    return tuple(
        runner + one.command if one.is_python else one.command
        for one in LINTERS
        if one.command.removesuffix(" .") not in check
        if any(re.search(one.signs[name], texts[name], re.M) for name in present & set(one.signs))
    )
