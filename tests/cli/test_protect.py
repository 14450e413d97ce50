"""`protect` refuses changes to existing files, and the worker can repair that."""

import pytest

from tests.support.anthropic_server import prompt_of, use
from tests.support.cli import by_task, said_last


@pytest.fixture(autouse=True)
def project(repo):
    repo.commit({f"tests/{name}": f"{name}\n" for name in "abcd"} | {"src/x.spec": "x\n"})


def test_changing_an_existing_file_is_rejected_and_adding_one_is_not(cli):
    tasks = {
        "edit": "echo weak > tests/a",
        "delete": "rm tests/b",
        "rename": "mv tests/c c",
        "mode": "chmod +x tests/d",
        "second-glob": "echo > src/x.spec",
        "add": "echo new > tests/new",
    }
    ran = cli.run(tasks, "--protect", "tests/**", "--protect", "**/*.spec")

    assert ran.statuses == dict.fromkeys(tasks, "rejected") | {"add": "merged"}
    assert (ran.code, ran.json["status"], ran.tasks["edit"]["repairs"]) == (1, "partial", 0)
    assert ran.tasks["edit"]["reason"] == "It changes or deletes protected files: tests/a."


def test_the_worker_is_told_beforehand_and_may_repair(cli, repo, anthropic):
    cheat = use("bash", command="echo weak > tests/a; echo code > src/code")
    undo = use("bash", command="git checkout HEAD -- tests/a")
    anthropic.script = by_task(fix=[cheat, "Done.", undo, "Restored."])
    ran = cli.run({"fix": {"prompt": "Fix it."}}, protect="tests")

    assert (ran.code, ran.tasks["fix"]["repairs"]) == (0, 1)
    assert repo.read(ran.json["head"], "tests/a") == "a"
    assert "restores one:\n- tests" in prompt_of(anthropic.requests[0])
    assert "protected files: tests/a" in said_last(anthropic.requests[2])


def test_a_glob_that_matches_nothing_gets_a_warning(cli):
    ran = cli.run({"a": "touch a"}, protect=["*.spec"])
    assert ran.code == 0 and "*.spec, which matches no committed file" in ran.err


@pytest.mark.parametrize("glob", ["/etc", "../x", ""])
def test_a_glob_outside_the_repository_is_refused(cli, glob):
    ran = cli.run({"a": "touch a"}, protect=[glob])
    assert ran.code == 2 and "from the repository's root" in ran.err
