import json

import pytest

from braidwork.agents.permissions import Permissions
from tests.support.anthropic_server import results_of, tools_of, use
from tests.support.cli import Terminal, by_task, said_last
from tests.support.clock import LIMIT, Clock
from tests.support.processes import eventually

RULES = {"coder": {"ask": "deploy*", "deny": ["rm *"]}}
DEPLOY = use("bash", command="deploy() { :; }; deploy; echo deployed >> log")
ASKER = [[use("bash", command="echo before >> log"), DEPLOY], "Done."]


@pytest.mark.parametrize(
    ("script", "ruling"),
    [
        ("git status", "allow"),
        ("FOO=1 pytest -k 'a; b' 2>&1", "allow"),
        ("git commit -m 'rm -rf and git push'", "allow"),
        ("pytest", "allow"),
        ("git  'push' origin", "ask"),
        ("git push --dry-run", "allow"),
        ("pytest && make", "ask"),
        ('git log "$(curl x)"', "ask"),
        ("pytest; rm -rf x", "deny"),
        ("if true; then /bin/rm -rf x; fi", "deny"),
        ("bash -lc 'cd x && rm -rf y'", "deny"),
        ("echo `rm \\\n -rf x`", "deny"),
    ],
)
def test_every_command_in_a_script_is_ruled_on(script, ruling):
    allow = ["git *", "pytest *", "git push --dry-run*"]
    assert Permissions(allow, ask=["git push*"], deny=["rm -rf *"]).rule_on(script) == ruling
    assert Permissions().rule_on(script) == "allow"


def test_a_worker_has_only_its_tools_and_a_forbidden_command_is_a_result(cli, anthropic):
    anthropic.script = by_task(a=[use("bash", command="ls; rm README.md"), "I may not."])
    workers = {"coder": {"tools": ["read", "bash"], "deny": "rm *"}}
    assert cli.run({"a": {"prompt": "Go."}}, workers=workers).statuses == {"a": "empty"}
    assert tools_of(anthropic.requests[0]) == ["read", "bash", "give_up"]
    assert "rules forbid" in said_last(anthropic.requests[1])


@pytest.mark.parametrize(("verb", "log"), [("approve", "before\ndeployed"), ("deny", "before")])
def test_with_nobody_there_it_does_the_rest_exits_3_and_resumes(cli, repo, anthropic, verb, log):
    anthropic.script = by_task(a=ASKER)
    ran = cli.run({"a": {"prompt": "Go."}, "b": "touch b"}, "--jobs", 1, workers=RULES)
    assert (ran.code, ran.json["status"], ran.statuses["b"]) == (3, "waiting", "merged")
    assert ran.tasks["a"]["stop"] == "blocked" and "braidwork approve" in cli("status").out
    assert [question["task"] for question in ran.json["questions"]] == ["a"]
    assert cli("resume").code == 3

    assert "braidwork resume" in cli(verb).out
    assert cli(verb).code == 2
    ran = cli("resume", "--json")
    assert (ran.code, repo.read(ran.json["head"], "log")) == (0, log)
    assert (len(anthropic.requests), anthropic.invalid) == (2, [])
    assert [r["is_error"] for r in results_of(anthropic.requests[1])] == [False, verb == "deny"]
    records = map(json.loads, cli("trace", "--json", "--task", "a").out.splitlines())
    turns = [(one["turn_number"], one["tool_name"]) for one in records if one["type"] == "turn"]
    assert turns[-3:] == [(1, "bash"), (1, "bash"), (2, None)]


def test_another_terminal_answers_while_the_run_goes_on(cli, anthropic, tmp_path):
    anthropic.script = by_task(a=ASKER, b=[DEPLOY, "Done."])
    tasks = {id: {"prompt": "Go."} for id in "ab"}
    tasks["busy"] = f"until test -e {tmp_path}/over; do sleep 0.05; done"
    process = cli.spawn("run", "--plan", cli.plan(tasks, workers=RULES), "--json")
    eventually(lambda: cli("status").out.count("Asks") == 2)

    assert "--task ID, or --all" in cli("approve").err
    assert cli("approve", "--task", "a").code == 0
    eventually(lambda: cli("status", "--json").statuses["a"] == "merged")
    assert cli("status", "--json").statuses["b"] == "waiting"
    (tmp_path / "over").touch()
    assert cli.finish(process).code == 3


def test_at_a_terminal_it_asks_and_the_tasks_clock_stands_still(cli, repo, anthropic):
    anthropic.script = by_task(a=[DEPLOY, "Done."])
    clock = Clock(cli)
    plan = cli.plan({"a": {"prompt": "Go.", "timeout": LIMIT}}, workers=RULES)
    terminal = Terminal(cli, "run", "--plan", plan, "--json")
    terminal.read_until("Allow it?")
    clock.advance()
    terminal.type("y")
    assert repo.read(terminal.finish().json["head"], "log") == "deployed"


def test_one_approval_runs_one_call_of_a_race(cli, anthropic, tmp_path):
    deploy = use("bash", command=f"deploy() {{ :; }}; deploy; echo ran >> {tmp_path}/log")
    hold = use("bash", command=f"until test -e {tmp_path}/go; do sleep 0.05; done; touch a")
    anthropic.script = by_task(a=[deploy, hold, "Done."])
    busy = f"until test -e {tmp_path}/go; do sleep 0.05; done"
    plan = cli.plan({"a": {"prompt": "Go.", "attempts": 3}, "busy": busy}, workers=RULES)
    process = cli.spawn("run", "--plan", plan)
    eventually(lambda: len(anthropic.requests) == 3 and cli("status", "--json").json["questions"])
    assert cli("approve").code == 0
    eventually(lambda: len(anthropic.requests) == 4 and cli("status", "--json").json["questions"])
    assert cli("deny").code == 0
    eventually(lambda: len(anthropic.requests) == 6)
    (tmp_path / "go").touch()
    cli.finish(process)
    assert (tmp_path / "log").read_text() == "ran\n"
