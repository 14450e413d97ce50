"""A goal in a repository with no commits, on both hosts."""

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import Terminal, by_task
from tests.support.repos import Repo

TASKS = [{"id": "first", "prompt": "Set up."}, {"id": "next", "prompt": "On.", "needs": ["first"]}]


@pytest.fixture
def repo(tmp_path, model):
    model.script = by_task(
        planner=[use("run_plan", tasks=TASKS), "Done."],
        first=[use("write", path="Makefile", content="test:\n\ttest ! -e bad\n"), "Done."],
        next=[
            use("write", path="bad", content="x"),
            "Done.",
            use("bash", command="mv bad ok"),
            "Ok.",
        ],
    )
    return Repo.empty(tmp_path / "project")


def test_the_check_is_proposed_once_there_is_a_project(cli, repo, host):
    ran = cli("run", "Make it", "--json", "--fix", "test ! -e ok || echo neat > ok", *host)
    assert (ran.code, ran.json["check"], ran.json["check_command"]) == (0, "passed", "make test")
    assert ran.tasks["next"]["repairs"] == 1 and "The check is now `make test`" in ran.err
    assert cli("accept").code == 0
    assert (repo.files("main"), (repo.path / "ok").read_text()) == (["Makefile", "ok"], "neat\n")
    assert cli("replay", "--json").statuses == ran.statuses


@pytest.mark.parametrize(
    ("host", "answer", "check"),
    [("local", "n", "unchecked"), ("temporal", "y", "passed")],
    indirect=["host"],
)
def test_at_a_terminal_it_is_confirmed_first(cli, host, answer, check):
    terminal = Terminal(cli, "run", "Make it", "--json", *host)
    terminal.read_until("Run this plan?")
    terminal.type("y")
    assert "make test" in terminal.read_until("Use that?")
    terminal.type(answer)
    report = terminal.finish().json
    assert (report["status"], report["check"]) == ("done", check)
