"""The check and setup that are proposed for each kind of project, and a subfolder's settings."""

import json
import shutil

import pytest

from braidwork.workspaces.detectors.npm_scripts import Scripts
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
BUNDLE = "(bundle check || (bundle config set --local path vendor/bundle && bundle install))"
TOX = "[testenv]\nextras = more\ndeps =\n  a>=1  # why\n  py27: mock\n  b: b\n  {[base]deps}\n"
JAVA = {"src/test/java/ATest.java": ""}


def script(test, **fields):
    return json.dumps({"scripts": {"test": test}, **fields})


def scripts(**texts):
    return {"package.json": json.dumps({"scripts": texts})}


def pinned(manager):
    return {"package.json": script("jest", packageManager=manager, devDependencies={})}


def pyproject(text):
    return TESTS | {"pyproject.toml": text}


@pytest.fixture
def propose(cli, repo, monkeypatch):
    def propose(files, installed=None):
        real = shutil.which
        optional = ("uv", "poetry", "pdm", "pnpm", "yarn", "python3.99")
        tools = {name: name if name == installed else None for name in optional}
        tools["corepack"] = "corepack"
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
        (
            DJANGO | {"shop/settings.py": "B = 'whitenoise.storage.ManifestStaticFilesStorage'"},
            "python manage.py test --noinput",
            PIP + "-r requirements.txt && .venv/bin/python manage.py collectstatic --noinput",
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
            BUNDLE,
        ),
        (
            {"Gemfile": "minitest", "spec/a_spec.rb": "", "Rakefile": "Rake::TestTask.new(:spec)"},
            "bundle exec rake spec",
            BUNDLE,
        ),
        (
            TESTS | {"setup.py": "", "requirements-dev.txt": "stale", "tox.ini": TOX},
            PYTEST,
            PIP + "pytest -e '.[more]' 'a>=1' b",
        ),
        (
            TESTS
            | {"setup.py": "setup(extras_require={'tests': []})", "requirements/test.txt": ""},
            PYTEST,
            PIP + "pytest -e '.[tests]' -r requirements/test.txt",
        ),
        (
            {"setup.cfg": "", "tests.py": "", "tox.ini": "["},
            f"{PYTEST} tests.py",
            PIP + "pytest",
        ),
        (
            {
                "CMakeLists.txt": 'option(X_FUZZ_TESTS "" OFF)\noption(X_TESTS "Build them" OFF)',
                "test/CMakeLists.txt": "enable_testing()",
            },
            "cmake -S . -B build -DX_TESTS=ON && cmake --build build && "
            "ctest --test-dir build/test --output-on-failure --no-tests=error",
            "mkdir -p build",
        ),
        (
            pinned("pnpm@9.1.0+sha512.ab"),
            "npx --yes pnpm@9.1.0 test",
            "npx --yes pnpm@9.1.0 install --no-lockfile",
        ),
        (
            pinned("yarn@4.1.0") | {"yarn.lock": ""},
            "corepack yarn test",
            "corepack yarn install --immutable",
        ),
        (scripts(test="nodemon -x mocha", **{"test:ci": "mocha"}), "npm run test:ci", None),
        (scripts(test="run-s unit:*", **{"unit:a": "jest --watch"}), None, None),
        (
            {
                "package.json": script("npm test --workspaces", workspaces=["a"]),
                "a/package.json": script("jest --watch"),
            },
            "(cd a && CI=true npm exec -c jest)",
            "npm install --no-package-lock",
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


@pytest.mark.parametrize("installed", ["python3.99", None])
def test_the_pinned_python_makes_the_environment_if_it_is_installed(propose, installed):
    _, setup = propose(pyproject("") | {".python-version": "# Why.\n3.99.1\n"}, installed)
    assert setup.startswith(f"{installed or 'python3'} -m venv ")


@pytest.mark.parametrize(
    ("texts", "once"),
    [
        ({"test": "ng test --watch && x"}, "ng test --watch=false && x"),
        ({"test": "karma start k.js --no-single-run"}, "karma start k.js --single-run"),
        ({"test": "karma start && x --single-run"}, "karma start --single-run && x --single-run"),
        ({"test": "yarn a && npm run b", "a": "x", "b": "jest --watch"}, "yarn a && (jest)"),
        ({"test": "npm run a -- --watch", "a": "jest"}, "npm run a --"),
        (
            {"test": "A=1 pnpm a -i", "a": "npm run -s b --", "b": "mocha -w"},
            "(export A=1 && (mocha -i))",
        ),
        ({"test": "jest --watchAll", "pretest": "tsc"}, "(tsc) && (jest)"),
        ({"test": "npm run a", "a": "npm test && jest --watch"}, None),
    ],
)
def test_watch_mode_is_taken_out_at_any_depth(texts, once):
    assert Scripts(texts).watches("test")
    assert Scripts(texts).without_watching("test") == once


@pytest.mark.parametrize(
    "test", ["jest -w 2 --watchAll=false", "ng test --no-watch", "karma start --single-run"]
)
def test_a_script_that_runs_once_is_left_alone(test):
    assert not Scripts({"test": test, "watch": "npm test -- --watch"}).watches("test")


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
        ("npm", NODE | scripts(test="npm run unit", unit="node runner.js --watch")),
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
