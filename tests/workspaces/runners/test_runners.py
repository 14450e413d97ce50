"""Each real runner gives results by test, runs named tests, and lets known failures pass."""

import pytest

from tests.support.programs import require
from tests.workspaces.runners.projects import PROJECTS
from tests.workspaces.test_queue import candidates, land

pytestmark = pytest.mark.anyio


@pytest.fixture(params=PROJECTS)
def project(request, repo, monkeypatch, tmp_path_factory):
    project = PROJECTS[request.param]
    require(project.program)
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp().parent / "go-cache"))
    repo.commit(project.files())
    return project


def outcomes(verdict):
    return {name: case.outcome for name, case in verdict.results.cases.items()}


async def test_results_named_tests_and_known_failures(project, repo, open_workspace):
    two, three, later = (project.name % title for title in ("test_two", "test_three", "test_later"))
    head = repo.commit(project.code(three=4) | project.tests(test_later=("two", None)))
    strict = (await open_workspace()).checker
    whole = await strict.run(project.check, head)
    assert outcomes(whole) == {two: "passed", three: "failed", later: "skipped"}, whole.output
    assert whole.results.finished and not whole.exited_ok and whole.results.cases[three].message

    alone = await strict.run(project.check, head, only=[whole.results.cases[three]])
    assert list(alone.results.ran) == list(alone.results.failed) == [three], alone.output
    assert alone.exited_ok and not alone.passed, "the rest of the command is to run"


async def test_a_changed_test_is_flagged_and_a_renamed_one_is_not(project, repo, open_workspace):
    workspace = await open_workspace(project.check)
    tests = project.tests(test_two=None, test_pair=("two", 2), test_three=("three", 4))
    batch = candidates(repo, workspace, {"a": project.code(three=4) | tests})
    landing = (await land(workspace, batch))["a"]

    assert landing.status == "merged", landing.output
    (flag,) = landing.flags
    first, *lines = flag.text.split("\n")
    assert first == f"The earlier version of {project.name % 'test_three'} fails on the new code."
    assert flag.path == project.test_file and any(line[0] == "+" and "4" in line for line in lines)
