"""Real projects, with no configuration."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import require

TEST = "from calc import VALUE\n\ndef test_value():\n    assert VALUE > 0\n"
PYPROJECT = """\
[project]
name = "calc"
version = "1"
[project.scripts]
calc = "calc:main"
[build-system]
requires = []
build-backend = "{backend}"
"""
BACKENDS = {
    "hatch": PYPROJECT.format(backend="hatchling.build"),
    # With this mapping setuptools installs an import hook, where others write a path.
    "setuptools": PYPROJECT.format(backend="setuptools.build_meta")
    + '[tool.setuptools]\npackages = ["calc"]\npackage-dir = {calc = "src/impl"}\n',
}


@pytest.fixture(params=BACKENDS)
def editable(request, repo):
    """A src-layout project, installed in its `.venv` by a real build tool. Gives its module."""
    module = f"src/{'calc' if request.param == 'hatch' else 'impl'}/__init__.py"
    repo.commit(
        {
            ".gitignore": ".venv/\n__pycache__/\n*.egg-info/\n",
            "pyproject.toml": BACKENDS[request.param],
            module: "def main():\n    print(VALUE)\nVALUE = 1\n",
            "tests/test_calc.py": TEST,
        }
    )
    venv = repo.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():  # in place of a download
        if "braidwork" not in package.name:  # setuptools' .pth file, which imports, comes too
            (site / package.name).symlink_to(package)
    install = "-m pip install -q --no-index --no-build-isolation -e ."
    subprocess.run([venv / "bin/python", *install.split()], cwd=repo.path, check=True)
    return module


def test_tests_run_the_slots_code_and_the_users_environment_is_untouched(
    cli, repo, editable, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", str(repo.path / ".venv"))
    monkeypatch.setenv("PATH", f"{repo.path}/.venv/bin", prepend=":")
    proposed = cli("run", "A goal", "--dry-run", "--json").json
    assert (proposed["check"], proposed.get("setup")) == ("python -m pytest -q", None)

    reinstall = "python -m pip install -q --no-index --no-build-isolation -e ."
    tasks = {
        "bad": f"echo 'VALUE = -1' >> {editable}",
        "good": {
            "command": f"echo 'VALUE = 2' >> {editable}; calc > seen; .venv/bin/calc >> seen; "
            f"{reinstall}; .venv/bin/python -c 'import calc; calc.main()' >> seen"
        },
    }
    ran = cli.run(tasks, "--jobs", 1, check=proposed["check"], max_repairs=0)

    assert ran.statuses == {"bad": "check_failed", "good": "merged"}
    assert (ran.tasks["good"]["files"], ran.tasks["good"]["summary"]) == (["seen", editable], "")
    assert repo.read(ran.json["head"], "seen") == "2\n2\n2"
    assert subprocess.check_output([repo.path / ".venv/bin/calc"]) == b"1\n"


def package(**fields):
    return json.dumps({"scripts": {"test": "node --test"}, **fields})


@pytest.mark.parametrize(
    ("files", "check", "setup"),
    [
        ({"package.json": package()}, "npm test", None),
        ({"package.json": package(dependencies={}), "package-lock.json": ""}, "npm test", "npm ci"),
        (
            {"package.json": package(devDependencies={}), "pnpm-lock.yaml": ""},
            "pnpm test",
            "pnpm install --frozen-lockfile",
        ),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None, None),
        ({"package.json": "not json"}, None, None),
        ({"Cargo.toml": ""}, "cargo test", "cargo fetch && mkdir -p target"),
        ({"go.mod": "", "package.json": package()}, "npm test && go test ./...", None),
        ({"Makefile": "all:\n\ttrue\ncheck: all\n\ttrue\n"}, "make check", None),
        (
            {
                "pyproject.toml": "[project.optional-dependencies]\ntest = []",
                "requirements.txt": "",
                "tests/test_a.py": "",
            },
            "python -m pytest -q",
            "python3 -m venv .venv && .venv/bin/python -m pip install -q pytest -e '.[test]' "
            "-r requirements.txt",
        ),
    ],
)
def test_the_check_and_setup_are_proposed_from_the_projects_files(cli, repo, files, check, setup):
    repo.commit(files)
    proposed = cli("run", "A goal", "--dry-run", "--json").json
    assert (proposed.get("check"), proposed.get("setup")) == (check, setup)
    given = cli("run", "A goal", "--check", "", "--dry-run", "--json").json
    assert (given["check"], given.get("setup")) == ("", None)


def test_a_proposed_npm_check_really_gates(cli, repo):
    require("npm")
    test = "require('assert')(!require('fs').existsSync('bad'))"
    repo.commit({"package.json": package(), "a.test.js": test, ".npmrc": "update-notifier=false"})
    for name in ("good", "bad"):
        repo.branch(name, {name: ""})
    assert cli("merge", "good", "bad", "--json").statuses == {
        "good": "merged",
        "bad": "check_failed",
    }
