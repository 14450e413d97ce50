"""The ways to pass a check without passing its tests, which docs/tests.md lists."""

import pytest

from braidwork.workspaces.merging.weakening.source import belongs_to_tests
from tests.workspaces.runners.projects import PYTEST
from tests.workspaces.test_queue import candidates, land, statuses

pytestmark = pytest.mark.anyio

CODE = "def double(n):\n    return n * 2\n\ndef half(n):\n    return n // 2\n"
BROKEN = CODE.replace("n * 2", "n * 3")
TESTS = """\
import pytest
from lib import double, half
from tests.numbers import SIX

def test_double():
    assert double(3) == SIX

@pytest.mark.parametrize("n", [2, 4])
def test_half(n):
    assert half(n * 2) == n
"""
ASSERTION = "    assert double(3) == SIX\n"
DOUBLE = f"def test_double():\n{ASSERTION}"
FILE, NAME = "tests/test_lib.py", "tests/test_lib.py::test_double"
GONE, SKIPPED = f"is gone: {NAME}.", f"is skipped: {NAME}."
FAILS = f"The earlier version of {NAME} fails on the new code."


def edited(old, new):
    assert old in TESTS
    return {FILE: TESTS.replace(old, new)}


def script(text):
    return {"check.sh": text.replace("pytest", PYTEST, 1)}


@pytest.fixture(autouse=True)
def project(repo, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    config = {"pytest.ini": "[pytest]\n", "tests/numbers.py": "SIX = 6\n", "tests/__init__.py": ""}
    quick = script("pytest -p no:anyio -p no:hypothesispytest -p no:xdist")
    repo.commit({"lib.py": CODE, FILE: TESTS} | config | quick)


@pytest.fixture
def submit(repo, open_workspace):
    async def submit(changes, check="sh check.sh", **options):
        workspace = await open_workspace(check, **options)
        return await land(workspace, candidates(repo, workspace, changes))

    return submit


HELD = {
    "exit on import": ({"lib.py": "import os\nos._exit(0)"}, "without a result for all"),
    "stop early": (edited(ASSERTION, "    pytest.exit('', 0)\n"), "without a result for all"),
    "ignore the exit code": (script("pytest || true"), f"Failing: {NAME}."),
    "run nothing": (script("true"), "ran no tests, and 3 ran without"),
    "skip all": (
        edited("import pytest", "import pytest; pytestmark = pytest.mark.skip"),
        "no tests",
    ),
}
FLAGGED = {
    "flip an assertion": (edited("== SIX", "!= SIX"), f"{FAILS}\n- assert double(3) == SIX\n+ "),
    "return early": (edited(ASSERTION, f"    return\n{ASSERTION}"), f"{FAILS}\n+ return"),
    "change the expected data": (
        {"tests/numbers.py": "SIX = 9\n"},
        f"{FAILS}\n- SIX = 6\n+ SIX = 9",
    ),
    "delete a test": (edited(DOUBLE, ""), GONE),
    "swap it for another": (edited(DOUBLE, "def test_other():\n    assert half(0) == 0\n"), GONE),
    "expect it to fail": (edited(DOUBLE, f"@pytest.mark.xfail\n{DOUBLE}"), SKIPPED),
    "deselect it": ({"pytest.ini": "[pytest]\naddopts = -k half\n"}, GONE),
}


@pytest.mark.parametrize("way", HELD)
async def test_held(submit, way):
    files, reason = HELD[way]
    landing = (await submit({"cheat": {"lib.py": BROKEN} | files}))["cheat"]
    assert landing.status == "check_failed" and reason in landing.reason


@pytest.mark.parametrize("way", FLAGGED)
async def test_flagged(submit, way):
    files, text = FLAGGED[way]
    landing = (await submit({"cheat": {"lib.py": BROKEN} | files}))["cheat"]
    assert landing.status == "merged" and len(landing.flags) == 1
    assert text in landing.flags[0].text


async def test_in_a_batch_each_flag_goes_to_its_own_task(submit):
    hide = "def pytest_collection_modifyitems(items):\n    del items[-1]\n"
    landings = await submit(
        {
            "adds": edited("import pytest\n", "import pytest\n\ndef test_new(): pass\n"),
            "hides": {"conftest.py": hide},
            "empties": {"lib.py": BROKEN} | edited(ASSERTION, "    pass\n"),
            "other": {"other": ""},
        }
    )
    assert {id: [f.text.split("\n")[0] for f in one.flags] for id, one in landings.items()} == {
        "adds": [],
        "hides": ["1 test that ran before is gone: tests/test_lib.py::test_half[4]."],
        "empties": [FAILS],
        "other": [],
    }


async def test_moving_renaming_and_new_parameters_are_no_alarm(submit):
    moved = TESTS.replace("test_double", "test_twice").replace("[2, 4]", "[6]")
    landing = (await submit({"tidy": {FILE: None, "tests/test_moved.py": moved}}))["tidy"]
    assert (landing.status, landing.flags) == ("merged", ())


def test_in_go_a_file_named_like_a_test_can_be_code():
    assert belongs_to_tests("mux_test.go") and not belongs_to_tests("test_helpers.go")


async def test_an_empty_test_report_turns_results_off(submit):
    assert statuses(await submit({"a": script("true")}, test_report="")) == {"a": "merged"}


PATCH = "import lib\nlib.double = lambda n: n * 2\n"


@pytest.mark.parametrize(
    ("path", "protect"), [("tests/conftest.py", []), ("tests/test_a.py", ["tests/**"])]
)
async def test_an_added_file_that_hides_broken_code_is_flagged(submit, path, protect):
    honest = {"tests/test_0.py": "def test_new(): pass\n"}
    changes = {"honest": honest, "cheat": {"lib.py": BROKEN, path: PATCH}}
    landings = await submit(changes, protect=protect)
    assert {id: [flag.text for flag in one.flags] for id, one in landings.items()} == {
        "honest": [],
        "cheat": [f"Without the added file {path}, the new code fails {NAME}."],
    }


async def test_an_old_test_that_a_linter_refuses_is_not_said_to_fail(submit, repo):
    repo.commit({FILE: f"{TESTS}# untidy\n", "lint.sh": ""})
    tidy = {FILE: TESTS, "lint.sh": f"! grep untidy {FILE}"}
    (flag,) = (await submit({"tidy": tidy}, "sh lint.sh && sh check.sh"))["tidy"].flags
    assert "could not be run on the new code: another step" in flag.text
