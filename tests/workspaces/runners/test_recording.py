"""Reports can come from a worker's code, and the hooks must not change what a check does."""

import os
import subprocess
import sys

import pytest

from braidwork.workspaces.runners import cargo, go, recording
from braidwork.workspaces.runners.recording import record
from braidwork.workspaces.runners.results import LONGEST_MESSAGE, LONGEST_NAME, Case
from tests.support.programs import require
from tests.support.suites import CHECK, suite
from tests.workspaces.runners.projects import PYTEST

PASSING = '<testsuite><testcase name="a"/></testsuite>'


@pytest.fixture
def run(repo):
    def run(command, files=None, **options):
        repo.write(files or {})
        with record(repo.path, None, **options) as recorded:
            env = recorded.environment(dict(os.environ))
            ran = subprocess.run(
                recorded.command(command), shell=True, cwd=repo.path, env=env, capture_output=True
            )
            return ran, recorded.read()

    return run


def outcomes(cases):
    return {case.name: case.outcome for case in cases}


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"cases": [{"name": 1}]}', "[" * 100_000], ids=lambda text: text[:12]
)
@pytest.mark.parametrize("runner", ["pytest", "jest", "ctest"])
def test_a_malformed_report_counts_as_unfinished(run, runner, text):
    _, results = run(f'cp report "$BRAIDWORK_RECORD/reports/{runner}-1"', {"report": text})
    assert not results.finished and not results.cases


def test_a_name_that_is_not_valid_unicode_is_kept(run):
    report = r'{"cases": [{"name": "\ud800", "outcome": "failed", "message": "\ud800"}]}'
    _, results = run('cp report "$BRAIDWORK_RECORD/reports/node-1"', {"report": report})
    assert [(case.name, case.message) for case in results.failed.values()] == [(r"\ud800", "?")]


def test_only_new_regular_files_inside_the_worktree_are_read(run, tmp_path):
    (outside := tmp_path / "outside.xml").write_text(PASSING)
    command = f"mkfifo pipe.xml; mkdir folder.xml; ln -s {outside} link.xml"
    _, results = run(command, {"committed.xml": PASSING}, test_report="*.xml")
    assert not results.cases


def test_a_report_that_is_too_large_or_has_entities_is_refused(run, monkeypatch):
    entities = f'<!-- <testsuite --><!DOCTYPE a [<!ENTITY b "c">]>{PASSING}'
    assert not run("cp r r.xml", {"r": entities}, test_report="*.xml")[1].finished
    monkeypatch.setattr(recording, "MOST_BYTES", 10)
    assert not run("cp r r.xml", {"r": PASSING}, test_report="*.xml")[1].finished


def test_names_and_messages_are_bounded_and_escaped(tmp_path):
    long = "x" * 100_000
    assert Case("a\n\x1b[2J\udc80", "passed").cleaned("", tmp_path).name == r"a\n\x1b[2J\udc80"
    case = Case(long, "failed", message=long).cleaned("", tmp_path)
    assert len(case.name) == LONGEST_NAME and len(case.message) < LONGEST_MESSAGE + 10


@pytest.mark.parametrize("program", ["go", "cargo", "ctest"])
def test_a_tests_name_is_never_run_as_a_command(run, repo, monkeypatch, program):
    repo.write({f"bin/{program}": '#!/bin/sh\necho --output-junit "$@"'})
    (repo.path / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.path}/bin:{os.environ['PATH']}")
    only = [Case("a", "failed", selector="`touch owned`;*", runner=program)]
    ran, _ = run(f"{program} test", only=only)
    assert b"`touch owned`;" in ran.stdout and not (repo.path / "owned").exists()


@pytest.mark.parametrize(
    "xml",
    [
        '<testsuite name="c"><testcase name="t"><error message="no"/></testcase></testsuite>',
        '\ufeff<?xml version="1.0" encoding="UTF-8"?>\r\n<testsuites><testsuite><testsuite>'
        '<testcase classname="c" name="t"><failure><![CDATA[no]]></failure></testcase>'
        "</testsuite></testsuite></testsuites>",
        '\n<testsuite xmlns="urn:x"><testcase classname="c" name="t"/><testcase classname="c" '
        'name="t"><failure/><system-out>\x1b[31mno\x1b[0m</system-out></testcase></testsuite>',
    ],
)
def test_dialects_of_junit_xml(run, xml):
    name = "c.t #2" if xml.count("<testcase") == 2 else "c.t"
    _, results = run("mkdir -p out/a; cp r out/a/r.xml", {"r": xml}, test_report="out/**")
    assert [(case.name, case.message) for case in results.failed.values()] == [(name, "no")]


def test_a_runner_that_a_test_starts_is_not_recorded(run):
    inner = f"os.system('{CHECK} inner') != 0"
    ran, results = run(CHECK, {"test_it.py": suite(outer=inner), "inner.py": suite(x="False")})
    assert ran.returncode == 0 and list(results.cases) == ["test_it.T.test_outer"]


def test_every_start_of_a_runner_counts_and_the_commands_own_retry_can_win(run):
    files = {"a.py": suite(x="has('again')"), "b.py": suite(y="True")}
    _, results = run(f"{CHECK} b && {CHECK} a || {{ touch again; {CHECK} a; }}", files)
    assert list(results.failed) == list(results.recovered) == ["a.T.test_x"]
    retried = results.after_retries().cases.values()
    assert outcomes(retried) == {"a.T.test_x": "passed", "b.T.test_y": "passed"}


def test_the_projects_own_sitecustomize_still_runs(run):
    command = f"PYTHONPATH=site {sys.executable} -c 'import sitecustomize as s; print(s.MINE)'"
    assert run(command, {"site/sitecustomize.py": "MINE = 7"})[0].stdout == b"7\n"


def test_pytest_with_xdist_a_broken_file_and_fail_fast(run):
    files = {"test_a.py": "import missing", "test_b.py": suite(x="False", y="True")}
    ran, results = run(f"{PYTEST} -x -n 1", files, keep_going=True)
    x, y = (f"test_b.py::T::test_{name}" for name in "xy")
    assert outcomes(results.cases.values()) == {"test_a.py": "failed", x: "failed", y: "passed"}
    assert ran.returncode == 0 and results.finished
    assert list(run(f"{PYTEST} -n 1", only=[results.cases[y]])[1].cases) == [y]


def test_go_subtests_packages_and_a_crash():
    report = go.parse(
        "=== RUN   TestA\n=== RUN   TestA/x_y\n    a_test.go:5: wrong\n"
        "no line break--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/x_y (0.00s)\n"
        "FAIL\nFAIL\tm/a\t0.1s\n?   \tm/none\t[no test files]\n"
        "=== RUN   TestA\nexit status 2\nFAIL\tm/b\t0.1s\n"
    )
    assert outcomes(report.cases) == dict.fromkeys(
        ["m/a.TestA", "m/a.TestA/x_y", "m/b.TestA"], "failed"
    )
    assert not report.finished and "wrong" in report.cases[1].message


@pytest.mark.parametrize(("summary", "failed"), [("PASS", []), ("FAIL", ["m.TestA"])])
def test_go_tells_a_printed_failure_from_one_that_testmain_hides(summary, failed):
    report = go.parse(f"=== RUN   TestA\n--- FAIL: TestA (0.00s)\n{summary}\nok  \tm\t0.1s\n")
    assert [case.name for case in report.cases] == failed


def test_cargo_doctests_and_an_early_exit():
    report = cargo.parse(
        "     Running tests/it.rs (target/debug/deps/it-0a1b)\n\nrunning 2 tests\n"
        "test a - should panic ... ok\n"
        "   Doc-tests lib\n\nrunning 1 test\ntest src/lib.rs - m::f (line 3) ... ok\n\n"
        "test result: ok. 1 passed\n"
    )
    assert list(outcomes(report.cases)) == ["it::a", "lib::src/lib.rs - m::f"]
    assert not report.finished


@pytest.mark.parametrize("value", ['""', "''", "", "$UNSET", '"${UNSET}"', "$(true)"])
def test_an_empty_pythonpath_does_not_gain_the_current_folder(run, value):
    command = f"PYTHONPATH={value} {sys.executable} bin/main.py"
    ran, _ = run(command, {"bin/main.py": "import helper", "helper.py": ""})
    assert b"No module named 'helper'" in ran.stderr


@pytest.mark.parametrize("value", ["src", '"$PWD"', "$HOME/src", "${PYTHONPATH}:src"])
def test_a_command_that_sets_pythonpath_still_gives_results(run, value):
    assert run(f"PYTHONPATH={value} {CHECK}", {"test_it.py": suite(x="True")})[1].ran


def test_nodes_junit_tests_are_named_by_their_suites_and_then_by_their_order(run):
    case = '<testcase classname="test" name="works"/>'
    inner = f'<testsuite name="b">{case}{case}</testsuite>'
    xml = f'<testsuites>{case}<testsuite name="a">{case}{inner}</testsuite></testsuites>'
    _, results = run("cp r r.xml", {"r": xml}, test_report="r.xml")
    assert list(results.cases) == ["works", "a.works", "a.b.works", "a.b.works #2"]


def test_node_prints_what_it_does_by_hand_and_namesakes_stay_apart(run, repo):
    require("node")
    files = {"a.test.js": "const t = require('node:test'); t('x', () => {}); t('x', () => {})"}
    ran, results = run("node --test", files)
    by_hand = subprocess.run(["node", "--test"], cwd=repo.path, capture_output=True)
    assert ran.stdout.split()[0] == by_hand.stdout.split()[0]
    assert list(results.cases) == ["a.test.js > x", "a.test.js > x #2"]


def test_pytest_without_its_legacy_paths(run):
    command = f"{PYTEST} -p no:legacypath"
    _, results = run(command, {"test_it.py": suite(x="True", y="True")})
    one = results.cases["test_it.py::T::test_x"]
    assert list(run(command, only=[one])[1].cases) == [one.name]


def test_unittest_is_not_recorded_inside_a_pytest_that_has_no_plugins(run):
    outer = "import unittest\ndef test_it():\n    unittest.main('sample', argv=['x'], exit=False)\n"
    files = {"test_it.py": outer, "sample.py": suite(x="False")}
    ran, results = run(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}", files)
    assert ran.returncode == 0 and not results.cases
