"""Results by test, as a user sees them: known failures, reports, reviews and repairs."""

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import by_task, said_last
from tests.support.suites import CHECK, suite

OLD, GUARD = "test_it.T.test_old", "test_it.T.test_guard"
LINT = "test ! -e untidy"


@pytest.fixture
def red(repo):
    repo.commit({"test_it.py": suite(guard="not has('bad'), 'no bad'", old="has('fix')")})


@pytest.fixture
def green(red, repo):
    repo.commit({"fix": ""})


def attention(cli, kind):
    return [one for one in cli("review", "--json").json["attention"] if one["kind"] == kind]


def test_a_red_base_names_its_failing_tests_and_offers_the_flag(cli, red):
    reason = cli.run({"a": "touch a"}, check=CHECK).json["reason"]
    assert f"FAILED {OLD}" in reason and "--allow-red-base: these tests may then fail" in reason


def test_known_failures_excuse_nothing_else(cli, red, repo):
    tasks = {"good": "touch good", "bad": "touch bad", "untidy": "touch untidy"}
    ran = cli.run(tasks, "--allow-red-base", check=f"{CHECK} -f && {LINT}", max_repairs=0)

    assert ran.statuses == {"good": "merged", "bad": "check_failed", "untidy": "check_failed"}
    assert [ran.tasks[id]["failing_tests"] for id in tasks] == [[], [GUARD], []]
    assert "no known failing test explains that" in ran.tasks["untidy"]["reason"]
    assert ran.json["tests"] == {"passed": 1, "failed": 1, "skipped": 0, "known_failing": [OLD]}
    assert f"failing on the base too: {OLD}" in cli("status").out

    repo.commit({"meanwhile": ""})
    assert cli("accept").code == 0 and "good" in repo.files("main")


def test_the_search_for_a_cause_shows_its_progress(cli, green, repo):
    for name in ("good", "bad"):
        repo.branch(name, {name: ""})
    assert "Taking a closer look at 1 test on" in cli("merge", "good", "bad", "--check", CHECK).err


def test_accept_refuses_a_new_failure_on_a_red_target(cli, repo):
    repo.commit({"test_it.py": suite(guard="not (has('a') and has('b'))", old="False")})
    cli.run({"a": "touch a"}, "--allow-red-base", check=CHECK)
    repo.commit({"b": ""})
    refused = cli("accept")
    assert refused.code == 1 and f"FAILED {GUARD}" in refused.err


def test_a_test_that_was_fixed_is_known_no_longer(cli, repo):
    repo.commit({"test_it.py": suite(never="False", old="has('fix')")})
    tasks = {"fix": "touch fix", "undo": {"command": "rm fix", "needs": "fix"}}
    ran = cli.run(tasks, "--allow-red-base", check=CHECK, max_repairs=0)
    assert ran.tasks["undo"]["failing_tests"] == [OLD]


def test_emptying_a_known_failing_test_is_flagged(cli, red):
    ran = cli.run(
        {"a": "sed -i \"s/has('fix')/True/\" test_it.py"}, "--allow-red-base", check=CHECK
    )
    text = f"The earlier version of {OLD} fails on the new code."
    assert (ran.code, ran.json["warnings"]) == (0, [f"Task a: {text}"])
    (flag,) = cli("review", "--json").json["attention"]
    assert (flag["kind"], flag["path"], flag["line"]) == ("tests", "test_it.py", 5)
    assert flag["text"].startswith(f"{text}\n- def test_old")


def test_making_a_broken_test_file_load_is_no_alarm(cli, repo):
    repo.commit({"test_it.py": "import lib\n" + suite(works="True", not_yet="False")})
    ran = cli.run({"a": "touch lib.py; echo >> test_it.py"}, "--allow-red-base", check=CHECK)
    assert (ran.statuses, ran.json["warnings"]) == ({"a": "merged"}, [])


def test_a_tasks_own_check_may_expect_a_test_to_fail(cli, red):
    ran = cli.run({"a": {"command": "touch a", "check": f"! {CHECK}"}}, "--allow-red-base")
    assert ran.statuses == {"a": "merged"}


def test_a_renamed_test_needs_no_attention(cli, green):
    assert cli.run({"a": "sed -i s/test_old/test_new/ test_it.py"}, check=CHECK).code == 0
    assert cli("review", "--json").json["attention"] == []


def test_a_flaky_test_is_named(cli, repo, tmp_path):
    once = tmp_path / "failed-once"
    flaky = f"not has('a') or has('{once}') or open('{once}', 'w').close()"
    repo.commit({"test_it.py": suite(old=flaky)})
    assert cli.run({"a": "touch a"}, check=CHECK).code == 0
    (flaky,) = attention(cli, "flaky")
    assert flaky["text"].startswith(f"{OLD} both failed and passed on")


def test_every_view_starts_with_the_failure_however_long_the_output(cli, green, tmp_path):
    plan = cli.plan({"bad": "touch bad"}, check=f"{CHECK}; s=$?; seq 9999; exit $s", max_repairs=0)
    ran = cli("run", "--plan", plan)
    cli("review", "--html", page := tmp_path / "page.html")
    assert f": {GUARD}\n" in ran.err and "the check passed (2 tests passed)" in ran.out
    for view in (ran.out, cli("review").out, page.read_text()):
        assert f"FAILED {GUARD}" in view and "AssertionError: no bad" in view


def test_a_repairs_brief_starts_with_the_failing_tests(cli, green, anthropic):
    steps = [use("bash", command="touch bad a"), "Done.", use("bash", command="rm bad"), "Fixed."]
    anthropic.script = by_task(a=steps)
    assert cli.run({"a": {"prompt": "Add a."}}, check=CHECK).code == 0
    start = said_last(anthropic.requests[2]).partition("The work on task")[0]
    assert start.startswith(f"These tests fail:\nFAILED {GUARD}") and "no bad" in start


def test_any_runner_can_give_junit_xml(cli, repo):
    case = '<testcase classname="c" name="%s">$(test -e %s && echo "<failure/>")</testcase>'
    report = f"<testsuite>{case % ('old', 'run.sh')}{case % ('guard', 'bad')}</testsuite>"
    repo.commit({"run.sh": f"mkdir out; cat > out/r.xml <<END\n{report}\nEND\nexit 1\n"})
    tasks = {"good": "touch good", "bad": "touch bad", "untidy": "touch untidy"}
    flags = "--allow-red-base", "--test-report", "out/*.xml"
    ran = cli.run(tasks, *flags, check=f"{LINT} && sh run.sh", max_repairs=0)
    assert ran.statuses == {"good": "merged", "bad": "check_failed", "untidy": "check_failed"}
    assert ran.tasks["bad"]["failing_tests"] == ["c.guard"]
    assert ran.json["tests"]["known_failing"] == ["c.old"]


def test_a_check_with_no_results_reports_none(cli):
    assert cli.run({"a": "touch a"}, check="true").json["tests"] is None


@pytest.mark.parametrize("glob", ["/tmp/*.xml", "../*.xml", "out/**.xml", "."])
def test_a_bad_glob_is_refused(cli, glob):
    ran = cli.run({"a": "touch a"}, "--test-report", glob)
    assert ran.code == 2 and "write a glob" in ran.err


def test_a_step_that_fails_on_the_base_excuses_no_new_test(cli, repo):
    repo.commit({"test_it.py": suite(one="True"), "untidy": "", "new": suite(new="False")})
    tasks = {"adds": "cp new test_new.py", "both": "cp new test_new.py; rm untidy", "a": "touch a"}
    ran = cli.run(tasks, "--allow-red-base", check=f"{CHECK} && {LINT}", max_repairs=0)
    assert ran.statuses == {"adds": "check_failed", "both": "check_failed", "a": "merged"}


def test_mending_a_step_may_bring_failing_tests_to_light(cli, repo):
    repo.commit({"first.py": suite(one="True"), "later.py": suite(two="False"), "untidy": ""})
    check = f"{CHECK} first && {LINT} && {CHECK} later"
    assert cli.run({"a": "rm untidy"}, "--allow-red-base", check=check).statuses == {"a": "merged"}


def test_a_known_failure_does_not_excuse_its_namesake(cli, repo):
    known, guard = '<testcase name="t"><failure/></testcase>', '<testcase name="t"/>'
    reports = {"r": known + guard, "broken": known + known, "alone": known}
    repo.commit({name: f"<testsuite>{cases}</testsuite>" for name, cases in reports.items()})
    tasks = {"breaks": "cp broken r", "replaces": "cp alone r", "a": "touch a"}
    flags = "--allow-red-base", "--test-report", "r.xml"
    ran = cli.run(tasks, *flags, check="cp r r.xml; false", max_repairs=0)
    assert ran.statuses == {"breaks": "check_failed", "replaces": "check_failed", "a": "merged"}


def test_a_pass_in_another_configuration_erases_no_failure(cli, repo):
    repo.commit({"test_it.py": suite(guard="not (has('bad') and os.environ['MODE'] == 'live')")})
    check = f"for mode in live draft; do MODE=$mode {CHECK}; done"
    ran = cli.run({"bad": "touch bad"}, check=check, max_repairs=0)
    assert ran.tasks["bad"]["failing_tests"] == [GUARD]


@pytest.mark.parametrize("flags", [[], ["--allow-red-base"]])
@pytest.mark.parametrize("is_cold", ["has('a')", "True"])
def test_a_checks_own_retry_counts(cli, repo, flags, is_cold):
    repo.commit({"test_it.py": suite(old=f"has('warm') or not {is_cold}")})
    ran = cli.run({"a": "touch a"}, *flags, check=f"{CHECK} || {{ touch warm; {CHECK}; }}")
    assert (ran.code, ran.statuses, ran.json["tests"]["passed"]) == (0, {"a": "merged"}, 1)


@pytest.mark.parametrize("flags", [[], ["--allow-red-base"]])
def test_a_check_that_the_hooks_break_runs_without_them(cli, repo, monkeypatch, flags):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    repo.commit({"test_it.py": "import lib\n" + suite(guard="not has('bad')"), "src/lib.py": ""})
    check = f'export PYTHONPATH="${{PYTHONPATH:-src}}"; {CHECK}'
    ran = cli.run({"a": "touch a", "bad": "touch bad"}, *flags, check=check, max_repairs=0)
    assert ran.statuses == {"a": "merged", "bad": "check_failed"}
    (warning,) = ran.json["warnings"]
    assert "only its exit code counts" in warning and not attention(cli, "flaky")
    repo.commit({"meanwhile": ""})
    assert cli("accept").code == 0


def test_a_command_that_ignores_failures_keeps_its_results(cli, red):
    check = f"{CHECK} || true"
    assert cli.run({"a": "touch a"}, check=check).json["status"] == "stopped"
    ran = cli.run({"bad": "touch bad"}, "--allow-red-base", check=check, max_repairs=0)
    assert ran.tasks["bad"]["failing_tests"] == [GUARD]
