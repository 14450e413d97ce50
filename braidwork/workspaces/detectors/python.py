"""Proposes commands for a Python project: its test runner, in an environment from its own tool."""

import re
import shutil

from braidwork.workspaces.detectors.project import Project, Proposal
from braidwork.workspaces.detectors.requirements import (
    PYPROJECT,
    TEST_GROUPS,
    extra_for_tests,
    group_for_tests,
    pip_arguments,
    strings,
)

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt")
MANIFESTS_AND_DJANGO = (*MANIFESTS, "manage.py")
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
LONE_TESTS = ("tests.py", "test.py", "tests/tests.py", "tests/test.py")
"""pytest collects these only if it is given their names."""
PYTEST_SETTINGS = (PYPROJECT, "setup.cfg", "tox.ini")
OTHER_LANGUAGES = ("package.json", "Cargo.toml", "go.mod", "pom.xml", "CMakeLists.txt", "Gemfile")
ALSO_READ = ("poetry.lock", "pdm.lock", ".python-version", "settings.py", "settings/base.py")
STATIC_MANIFEST = re.compile(r"(?m)^[^#\n]*ManifestStaticFilesStorage")
"""With this storage, Django cannot render a page until the static files have been collected."""
INSTALLERS = {
    "poetry": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction",
    "pdm": "pdm install --frozen-lockfile",
}


def detect(project: Project) -> Proposal | None:
    declared = project.has(*MANIFESTS_AND_DJANGO)
    if _uses_djangos_runner(project):
        runner, arguments = "django", "manage.py test --noinput"
    elif _has_tests(project, declared):
        runner, arguments = "pytest", "-m pytest -q"
    elif declared and (lone := next(filter(project.has, LONE_TESTS), None)):
        runner, arguments = "pytest", f"-m pytest -q {lone}"
    else:
        return None
    if found := _own_environment(project, runner):
        python, setup = found
    elif not declared and shutil.which("pytest"):
        source = "src" if any(name.startswith("src/") for name in project.files) else "."
        return Proposal(f"PYTHONPATH={source} pytest -q")
    else:
        python, setup = _pip_environment(project, runner)
    steps = [Proposal(f"{python} {arguments}", setup)]
    if project.has("manage.py") and any(map(STATIC_MANIFEST.search, project.texts.values())):
        # Setup's own shell has not activated the environment that it makes.
        python = ".venv/bin/python" if setup and " -m venv " in setup else python
        steps.append(Proposal(setup=f"{python} manage.py collectstatic --noinput"))
    return Proposal.of_all(steps)


def _own_environment(project: Project, runner: str) -> tuple[str, str | None] | None:
    """Return the python and the setup of the user's environment, or of the project's own tool."""
    if project.python and project.python.has(runner):
        return "python", None
    if project.has("uv.lock") and shutil.which("uv"):
        added = "--with pytest " if runner == "pytest" else ""
        return f"uv run --frozen {added}python", _uv_sync(project)
    for tool, install in INSTALLERS.items():
        if f'name = "{runner}"' in project.text(f"{tool}.lock").lower() and shutil.which(tool):
            options = _poetry_options(project) if tool == "poetry" else _pdm_options(project)
            return f"{tool} run python", install + options
    return None


def _pip_environment(project: Project, runner: str) -> tuple[str, str]:
    wanted = pip_arguments(project)
    if runner == "pytest" or not wanted:
        wanted = list(dict.fromkeys([runner, *wanted]))
    install = f"python -m pip install -q {' '.join(wanted)}"
    if project.python and project.python.has("pip"):
        return "python", install
    pinned = re.search(r"(?m)^3\.\d+", project.text(".python-version"))
    base = f"python{pinned[0]}" if pinned and shutil.which(f"python{pinned[0]}") else "python3"
    # Only the environment at the worktree's root is activated.
    python = "python" if project.is_root else ".venv/bin/python"
    return python, f"{base} -m venv .venv && .venv/bin/{install}"


def _uses_djangos_runner(project: Project) -> bool:
    if "django" not in project.text("manage.py").lower() or project.has("pytest.ini"):
        return False
    uses_pytest = any(re.search(r"pytest[-_]django", text) for text in project.texts.values())
    return not uses_pytest and any(re.search(r"(^|/)test[^/]*\.py$", p) for p in project.files)


def _has_tests(project: Project, declared: bool) -> bool:
    tests = [name for name in project.files if TEST_FILE.search(name)]
    if declared:
        return bool(tests) or any("python_files" in project.text(name) for name in PYTEST_SETTINGS)
    parts = tuple(f"{folder}/" for folder in project.parts(MANIFESTS_AND_DJANGO))
    other_language = project.has(*OTHER_LANGUAGES)
    return not other_language and any(not name.startswith(parts) for name in tests)


def _uv_sync(project: Project) -> str:
    command = "uv sync --frozen"
    if project.table(PYPROJECT, "tool", "uv", "workspace"):
        command += " --all-packages"
    group = group_for_tests(project.table(PYPROJECT, "dependency-groups"))
    if group:
        command += f" --group {group}"
    if extra := extra_for_tests(project):
        command += f" --extra {extra}"
    return command


def _poetry_options(project: Project) -> str:
    groups = ((g, project.table(PYPROJECT, "tool", "poetry", "group", g)) for g in TEST_GROUPS)
    options = "".join(f" --with {name}" for name, group in groups if group.get("optional"))
    extra = extra_for_tests(project)
    return f"{options} --extras {extra}" if extra else options


def _pdm_options(project: Project) -> str:
    extra = extra_for_tests(project)
    is_locked = extra in strings(project.table("pdm.lock", "metadata").get("groups"))
    return f" --group {extra}" if is_locked else ""
