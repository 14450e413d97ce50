"""Proposes commands for a Python project: its test runner, in an environment from its own tool."""

import re
import shlex
import shutil
from collections.abc import Collection, Iterator
from typing import Any

from braidwork.workspaces.detectors.project import Project, Proposal

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt")
MANIFESTS_AND_DJANGO = (*MANIFESTS, "manage.py")
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
TEST_GROUPS = ("test", "tests", "testing", "dev")
PYPROJECT = "pyproject.toml"
INSTALLERS = {
    "poetry": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction",
    "pdm": "pdm install --frozen-lockfile",
}


def detect(project: Project) -> Proposal | None:
    is_django = _uses_djangos_runner(project)
    declared = project.has(*MANIFESTS_AND_DJANGO)
    if not (is_django or _has_tests(project, declared)):
        return None
    runner, arguments = ("django", "manage.py test --noinput")
    if not is_django:
        runner, arguments = "pytest", "-m pytest -q"
    check = f"python {arguments}"
    if project.python and project.python.has(runner):
        return Proposal(check)
    if project.has("uv.lock") and shutil.which("uv"):
        added = "" if is_django else "--with pytest "
        return Proposal(f"uv run --frozen {added}{check}", _uv_sync(project))
    for tool, install in INSTALLERS.items():
        if f'name = "{runner}"' in project.text(f"{tool}.lock").lower() and shutil.which(tool):
            optional = _optional_poetry_groups(project) if tool == "poetry" else ""
            return Proposal(f"{tool} run {check}", install + optional)
    if not declared and shutil.which("pytest"):
        source = "src" if any(name.startswith("src/") for name in project.files) else "."
        return Proposal(f"PYTHONPATH={source} pytest -q")

    wanted = list(_pip_arguments(project))
    if not (is_django and wanted):
        wanted.insert(0, runner)
    install = f"python -m pip install -q {' '.join(wanted)}"
    if project.python and project.python.has("pip"):
        return Proposal(check, install)
    # Only the environment at the worktree's root is activated.
    check = check if project.is_root else f".venv/bin/{check}"
    return Proposal(check, f"python3 -m venv .venv && .venv/bin/{install}")


def _uses_djangos_runner(project: Project) -> bool:
    if "django" not in project.text("manage.py").lower() or project.has("pytest.ini"):
        return False
    uses_pytest = any(re.search(r"pytest[-_]django", text) for text in project.texts.values())
    return not uses_pytest and any(re.search(r"(^|/)test[^/]*\.py$", p) for p in project.files)


def _has_tests(project: Project, declared: bool) -> bool:
    tests = [name for name in project.files if TEST_FILE.search(name)]
    if declared:
        return bool(tests)
    parts = tuple(f"{folder}/" for folder in project.parts(MANIFESTS_AND_DJANGO))
    other_language = project.has("package.json", "Cargo.toml", "go.mod", "pom.xml")
    return not other_language and any(not name.startswith(parts) for name in tests)


def _test_group(names: Collection[str]) -> str | None:
    return next((name for name in TEST_GROUPS if name in names), None)


def _uv_sync(project: Project) -> str:
    command = "uv sync --frozen"
    if project.table(PYPROJECT, "tool", "uv", "workspace"):
        command += " --all-packages"
    group = _test_group(project.table(PYPROJECT, "dependency-groups"))
    if group and group != "dev":  # uv installs that one unasked
        command += f" --group {group}"
    if extra := _test_group(project.table(PYPROJECT, "project", "optional-dependencies")):
        command += f" --extra {extra}"
    return command


def _optional_poetry_groups(project: Project) -> str:
    groups = ((g, project.table(PYPROJECT, "tool", "poetry", "group", g)) for g in TEST_GROUPS)
    return "".join(f" --with {name}" for name, group in groups if group.get("optional"))


def _pip_arguments(project: Project) -> Iterator[str]:
    """Install what the project's own tool would, for a machine that does not have that tool."""
    poetry = project.table(PYPROJECT, "tool", "poetry")
    environments = project.table(PYPROJECT, "tool", "hatch", "envs")
    name = next((one for one in ("hatch-test", *TEST_GROUPS) if one in environments), "default")
    hatch = project.table(PYPROJECT, "tool", "hatch", "envs", name)
    wanted = [*_strings(hatch.get("dependencies")), *_strings(hatch.get("extra-dependencies"))]

    if poetry.get("package-mode") is False:
        wanted += _from_poetry(project, "dependencies")
        wanted += _strings(project.table(PYPROJECT, "project").get("dependencies"))
    elif project.has("setup.py") or project.table(PYPROJECT).keys() & {"project", "build-system"}:
        extra = _test_group(project.table(PYPROJECT, "project", "optional-dependencies"))
        extras = ",".join(_strings(hatch.get("features"))) or extra
        yield "-e " + shlex.quote(f".[{extras}]" if extras else ".")

    for keys in (("dependency-groups",), ("tool", "pdm", "dev-dependencies")):
        groups = project.table(PYPROJECT, *keys)
        wanted += _from_group(groups, _test_group(groups))
    group = _test_group(project.table(PYPROJECT, "tool", "poetry", "group"))
    wanted += _from_poetry(project, *(("group", group, "dependencies") if group else ()))
    # Options, and the placeholders of hatch and pdm, mean nothing to pip.
    yield from (shlex.quote(one) for one in wanted if re.fullmatch(r"\w[^{\0]*", one))
    lists = ["requirements.txt"]
    for group in TEST_GROUPS:
        lists += [f"requirements{mark}{group}.txt" for mark in "-_/"]
        lists.append(f"{group}-requirements.txt")
    yield from (f"-r {name}" for name in lists if project.has(name))


def _from_group(groups: dict[str, Any], name: str | None) -> Iterator[str]:
    rest = dict(groups)  # without this group, so that a cycle ends
    entries = rest.pop(name or "", None)
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield from _from_group(rest, str(entry.get("include-group")))
        else:
            yield str(entry)


def _from_poetry(project: Project, *keys: str) -> Iterator[str]:
    """List a table's packages at their locked versions, since pip cannot read Poetry's ranges."""
    lock = project.text("poetry.lock")
    table = project.table(PYPROJECT, "tool", "poetry", *(keys or ["dev-dependencies"]))
    for name, wanted in table.items():
        details = wanted if isinstance(wanted, dict) else {}
        if name == "python" or details.keys() - {"version", "extras"}:
            continue  # it is conditional, or does not come from an index
        locked = re.findall(rf'(?im)^name = "{re.escape(name)}"\s+version = "(.+)"', lock)
        extras = ",".join(_strings(details.get("extras")))
        version = f"=={locked[0]}" if len(locked) == 1 else ""
        yield f"{name}[{extras}]{version}" if extras else name + version


def _strings(value: object) -> list[str]:
    return [str(one) for one in value] if isinstance(value, list) else []
