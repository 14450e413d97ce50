"""The check and setup that are proposed for each kind of project, and a subfolder's settings."""

import json
import shutil

import pytest

from tests.support.programs import require

PYTEST = "python -m pytest -q"
PIP = "python3 -m venv .venv && .venv/bin/python -m pip install -q "
TESTS = {"tests/test_a.py": ""}
DJANGO = {"manage.py": "import django", "shop/tests.py": "", "requirements.txt": "django"}
POETRY = TESTS | {
    "pyproject.toml": "[build-system]\n[tool.poetry.group.test]\noptional = true\n"
    'dependencies = {pytest-mock = "^3"}',
    "poetry.lock": 'name = "pytest"\nversion = "8.0"\nname = "pytest-mock"\nversion = "3.1"',
}
GROUPS = """[dependency-groups]
test = ["a>=1", {include-group = "more"}]
more = ["b", {include-group = "test"}]"""
CMAKE = "project(x NONE)\nenable_testing()\nadd_test(t test ! -e ${CMAKE_SOURCE_DIR}/bad)\n"
JAVA = {"src/test/java/ATest.java": ""}


def script(test, **fields):
    return json.dumps({"scripts": {"test": test}, **fields})


def pyproject(text):
    return TESTS | {"pyproject.toml": text}


@pytest.fixture
def propose(cli, repo, monkeypatch):
    def propose(files, installed=None):
        real = shutil.which
        tools = {name: name if name == installed else None for name in ("uv", "poetry", "pdm")}
        monkeypatch.setattr(shutil, "which", lambda name, **kw: tools.get(name, real(name, **kw)))
        repo.commit(files)
        proposed = cli("run", "A goal", "--dry-run", "--json").json
        return proposed.get("check"), proposed.get("setup")

    return propose


@pytest.mark.parametrize(
    ("files", "check", "setup"),
    [
        (DJANGO, "python manage.py test --noinput", PIP + "-r requirements.txt"),
        (
            DJANGO | TESTS | {"requirements.txt": "pytest-django"},
            PYTEST,
            PIP + "pytest -r requirements.txt",
        ),
        (POETRY, PYTEST, PIP + "pytest -e . pytest-mock==3.1"),
        (pyproject(GROUPS), PYTEST, PIP + "pytest 'a>=1' b"),
        (pyproject('tool.pdm.dev-dependencies.test = ["a", "-e b"]'), PYTEST, PIP + "pytest a"),
        (pyproject('tool.hatch.envs.test.dependencies = ["a"]'), PYTEST, PIP + "pytest a"),
        (pyproject("tool = 1\ndependency-groups = 2"), PYTEST, PIP + "pytest"),
        (JAVA | {"pom.xml": "", "core/pom.xml": ""}, "mvn -B test", None),
        (JAVA | {"build.gradle.kts": "", "gradlew": ""}, "./gradlew --no-daemon test", None),
        (
            {"Gemfile": "", "spec/a_spec.rb": ""},
            "bundle exec rspec",
            "bundle config set --local path vendor/bundle && bundle install",
        ),
        ({"Gemfile": "", "examples/a/package.json": script("jest")}, None, None),
        (
            {"Cargo.toml": "[package]\n[workspace]", "a/Cargo.toml": ""},
            "cargo test --workspace",
            "cargo fetch && mkdir -p target",
        ),
        (
            {"go.mod": "", "a b/go.mod": "", "a b/a_test.go": ""},
            "go test ./... && (cd 'a b' && go test ./...)",
            None,
        ),
        (
            {"package.json": '{"workspaces": ["a"]}', "a/package.json": script("jest")},
            "(cd a && npm test)",
            "npm install --no-package-lock",
        ),
        (
            {"api/setup.cfg": "", "api/test_a.py": "", "web/package.json": script("vitest")},
            f"(cd api && .venv/bin/{PYTEST}) && (cd web && CI=true npm test)",
            f"(cd api && {PIP}pytest)",
        ),
        ({"Makefile": "test:", "web/package.json": script("jest")}, "make test", None),
        ({"package.json": script("jest --watchAll -i")}, "CI=true npm exec -c 'jest -i'", None),
        ({"package.json": script("mocha -w")}, "CI=true npm exec -c mocha", None),
        ({"package.json": script("ng test")}, "CI=true npm exec -c 'ng test --watch=false'", None),
    ],
)
def test_the_proposal_is_what_the_projects_developers_run(propose, files, check, setup):
    assert propose(files) == (check, setup)


@pytest.mark.parametrize(
    ("tool", "files", "setup"),
    [
        ("poetry", POETRY, "poetry install --no-interaction --with test"),
        ("pdm", pyproject("") | {"pdm.lock": 'name = "pytest"'}, "pdm install --frozen-lockfile"),
        ("uv", pyproject(GROUPS) | {"uv.lock": ""}, "uv sync --frozen --group test"),
    ],
)
def test_the_projects_own_tool_is_used_if_it_is_installed(propose, tool, files, setup):
    check, proposed = propose(files, installed=tool)
    assert check.startswith(f"{tool} run ")
    assert proposed.endswith(setup)


WATCHER = """
if (require('fs').existsSync('bad')) process.exit(1)
if (process.argv.includes('--watch') || !process.env.CI) setInterval(() => {}, 1000)
"""
NODE = {"runner.js": WATCHER, ".npmrc": "update-notifier=false"}


@pytest.mark.parametrize(
    ("program", "files"),
    [
        ("ctest", {"CMakeLists.txt": CMAKE, "Makefile": "test:\n\ttrue\n"}),
        ("npm", NODE | {"package.json": script("node runner.js")}),
        ("npm", NODE | {"package.json": script("node runner.js --watch")}),
    ],
)
def test_a_proposed_check_ends_and_gates(cli, repo, monkeypatch, program, files):
    require(program)
    monkeypatch.delenv("CI", raising=False)
    repo.commit(files)
    for name in ("good", "bad"):
        repo.branch(name, {name: ""})
    ran = cli("merge", "good", "bad", "--json", "--check-timeout", 60)
    assert ran.statuses == {"good": "merged", "bad": "check_failed"}


def test_a_subfolders_settings_apply_there_and_are_shown_first(cli, repo, monkeypatch):
    mine = 'check = "test ! -e bad"\nprotect = "kept"'
    root = 'check = "false"\nprotect = "README.md"'
    repo.commit({"braidwork.toml": root, "api/braidwork.toml": mine, "api/kept": "", "api/a/b": ""})
    monkeypatch.chdir(repo.path / "api/a")
    tasks = {"good": "touch bad", "bad": "touch api/bad", "a": "rm api/kept", "b": "rm README.md"}
    ran = cli.run(tasks, "--yes", max_repairs=0)
    assert ran.statuses == {
        "good": "merged",
        "bad": "check_failed",
        "a": "rejected",
        "b": "rejected",
    }
    assert "braidwork.toml has braidwork execute" in ran.err


def test_a_subfolder_cannot_turn_the_sandbox_off(cli, repo, monkeypatch):
    monkeypatch.delenv("BRAIDWORK_SANDBOX", raising=False)
    repo.commit({"api/braidwork.toml": 'sandbox = "off"'})
    monkeypatch.chdir(repo.path / "api")
    ran = cli("run", "A goal", "--dry-run")
    assert "api/braidwork.toml turns the sandbox off" in ran.err
