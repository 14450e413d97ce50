"""Finds what a Python project's tests need, in the tables of whichever tool it uses."""

import configparser
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from braidwork.workspaces.detectors.project import Project

PYPROJECT = "pyproject.toml"
TEST_GROUPS = ("test", "tests", "testing", "dev")
LIST_NAMES = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements/{}.txt"),
    *("{}-requirements.txt", "{}_requirements.txt", "{}/requirements.txt"),
)
REQUIREMENT = re.compile(r"\w[\w.-]*(\[[\w, -]*\])? *([<>=!~;@(][^{\0]*)?")
"""Leaves out options, tox's conditions and the placeholders of Hatch and PDM."""


def group_for_tests(groups: Mapping[str, object]) -> str | None:
    """Choose among groups of dependencies: by name, or else the one that has pytest."""
    with_pytest = (name for name in groups if "pytest" in str(groups[name]))
    names = (name for name in (*TEST_GROUPS, *with_pytest) if name in groups)
    return next((name for name in names if re.fullmatch(r"\w[\w.-]*", name)), None)


def extra_for_tests(project: Project) -> str | None:
    extras = project.table(PYPROJECT, "project", "optional-dependencies")
    extras = extras or project.table(PYPROJECT, "tool", "poetry", "extras")
    in_setup_py = project.text("setup.py").partition("extras_require")[2]
    names = re.findall(r"""["']?(\w+)["']? *[:=] *[\[(\w]""", in_setup_py)
    extras = extras or _section(project, "setup.cfg", "options.extras_require")
    return group_for_tests(extras or dict.fromkeys(names))


def pip_arguments(project: Project) -> list[str]:
    """Install what the project's own tool would, for a machine that does not have that tool."""
    hatch, tox = _hatch_environment(project), _tox_environment(project)
    wanted = [*strings(hatch.get("dependencies")), *strings(hatch.get("extra-dependencies"))]
    # A condition named after its package, as in `pytz: pytz`, marks an optional dependency.
    wanted += [re.sub(r"^([\w-]+): *(?=\1$)", "", one) for one in tox.get("deps", [])]
    arguments = []
    if project.table(PYPROJECT, "tool", "poetry").get("package-mode") is False:
        wanted += _from_poetry(project, "dependencies")
        wanted += strings(project.table(PYPROJECT, "project").get("dependencies"))
    elif project.has("setup.py") or project.table(PYPROJECT).keys() & {"project", "build-system"}:
        named = [*strings(hatch.get("features")), *tox.get("extras", [])]
        extras = ",".join(filter(REQUIREMENT.fullmatch, named)) or extra_for_tests(project)
        arguments.append("-e " + shlex.quote(f".[{extras}]" if extras else "."))

    for keys in (("dependency-groups",), ("tool", "pdm", "dev-dependencies")):
        groups = project.table(PYPROJECT, *keys)
        wanted += _from_group(groups, group_for_tests(groups))
    wanted += _from_poetry(project, "dev-dependencies")
    if group := group_for_tests(project.table(PYPROJECT, "tool", "poetry", "group")):
        wanted += _from_poetry(project, "group", group, "dependencies")
    arguments += [shlex.quote(one) for one in wanted if REQUIREMENT.fullmatch(one)]
    arguments += [f"-r {shlex.quote(name)}" for name in _lists(project, tox.get("deps", []))]
    return list(dict.fromkeys(arguments))


def strings(value: object) -> list[str]:
    return [str(one) for one in value] if isinstance(value, list) else []


def _lists(project: Project, tox_deps: list[str]) -> list[str]:
    """Choose requirements files. One for development has much else, so it is the last resort."""

    def named(*groups: str) -> list[str]:
        names = (form.format(group) for group in groups for form in LIST_NAMES)
        return list(filter(project.has, names))

    from_tox = (re.sub(r"^-r *(\{tox\w+\}/)?", "", one) for one in tox_deps if one[:2] == "-r")
    for_tests = list(filter(project.has, from_tox)) or named("test", "tests", "testing")
    if not for_tests and not any(map(REQUIREMENT.fullmatch, tox_deps)):
        for_tests = named("dev")
    return [*filter(project.has, ["requirements.txt"]), *for_tests]


def _hatch_environment(project: Project) -> dict[str, Any]:
    keys = (PYPROJECT, "tool", "hatch", "envs")
    name = next((one for one in ("hatch-test", *TEST_GROUPS) if one in project.table(*keys)), "")
    inherited = {} if name == "hatch-test" else project.table(*keys, "default")
    return inherited | project.table(*keys, name)


def _tox_environment(project: Project) -> dict[str, list[str]]:
    if table := project.table(PYPROJECT, "tool", "tox", "env_run_base"):
        return {key: strings(value) for key, value in table.items()}
    section = _section(project, "tox.ini", "testenv")
    return {key: value.strip().splitlines() for key, value in section.items()}


def _section(project: Project, file: str, name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=["#"])
    with suppress(configparser.Error):
        parser.read_string(project.text(file))
        return dict(parser.items(name))
    return {}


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
    for name, wanted in project.table(PYPROJECT, "tool", "poetry", *keys).items():
        details = wanted if isinstance(wanted, dict) else {}
        if name == "python" or details.keys() - {"version", "extras"}:
            continue  # it is conditional, or does not come from an index
        locked = re.findall(rf'(?im)^name = "{re.escape(name)}"\s+version = "(.+)"', lock)
        extras = ",".join(strings(details.get("extras")))
        version = f"=={locked[0]}" if len(locked) == 1 else ""
        yield f"{name}[{extras}]{version}" if extras else name + version
