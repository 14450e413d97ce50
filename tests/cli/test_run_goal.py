"""Planner, coders and merge, with the real SDK over HTTP."""

import time

import pytest

from braidwork.orchestrator.config.plan import read_plan
from tests.support.anthropic_server import Rejection, prompt_of, thinking, tools_of, use
from tests.support.cli import Terminal, by_task, said_last, speaker_of


@pytest.fixture(autouse=True)
def nothing_invalid(anthropic):
    yield
    assert anthropic.invalid == []


def plan(*ids, **needs):
    tasks = [{"id": id, "prompt": f"Write {id}."} for id in ids]
    tasks += [{"id": id, "prompt": f"Write {id}.", "needs": of} for id, of in needs.items()]
    return use("run_plan", tasks=tasks)


def writes(name, content="x"):
    return [use("write", path=name, content=content), f"Wrote {name}."]


def requests_of(anthropic, speaker):
    return [body for body in anthropic.requests if speaker_of(body) == speaker]


def test_a_goal_becomes_one_tested_branch(cli, repo, anthropic):
    repo.commit({"AGENTS.md": "Use tabs.", "Makefile": "test:\n\ttest -e README.md\n"})
    anthropic.script = by_task(
        planner=[
            [thinking("Look first."), "", use("search", pattern="hel+o")],
            plan("a", "b", c=["a", "b"]),
            use("read", path="c"),
            "All three are in.",
        ],
        a=writes("a", "1"),
        b=writes("b", "2"),
        c=[use("bash", command="cat a b > c"), "Joined them."],
    )
    ran = cli("run", "Make a, b and c", "--json")

    report = ran.json
    assert (ran.code, report["status"], report["summary"]) == (0, "done", "All three are in.")
    assert repo.read(report["head"], "c") == "12"
    assert "make test  (proposed)" in ran.err and "200,000,000 tokens" in ran.err
    assert report["usage"]["input_tokens"] + report["usage"]["output_tokens"] == anthropic.billed
    assert (
        0 < sum(task["usage"]["cost_usd"] for task in report["tasks"]) < report["usage"]["cost_usd"]
    )

    planner = requests_of(anthropic, "planner")
    assert tools_of(planner[0]) == ["read", "search", "run_plan", "give_up"]
    assert [said_last(body).split("\n")[0] for body in planner[1:]] == [
        "README.md:1:hello",
        "3 of 3 tasks are done (3 merged).",
        "1\t12",
    ]
    coder = requests_of(anthropic, "c")[0]
    assert tools_of(coder) == ["read", "write", "edit", "search", "bash", "give_up"]
    assert all(words in coder["system"][0]["text"] for words in ("Use tabs.", "make test", "stash"))
    assert all(words in prompt_of(coder) for words in ("Make a, b and c", "Wrote a.", "Wrote b."))
    assert "Joined them." in repo.git("show", "-s", report["head"])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (plan(a=["a"]), "cycle: a needs a"),
        (plan("a b"), "valid git ref name"),
        (use("run_plan", tasks=[{"id": "a", "prompt": "x", "check": "true"}]), "check: Extra"),
        (use("run_plan", tasks=[{"id": "a", "command": "true"}]), "command: Extra"),
        (use("run_plan", tasks=[{"id": "a", "prompt": "x", "worker": "who"}]), "no worker named"),
        (use("run_plan", tasks=[]), "at least 1 item"),
        (use("write", path="a", content=""), "no tool named 'write'"),
    ],
)
def test_an_invalid_plan_goes_back_with_the_reason(cli, repo, anthropic, bad, reason):
    repo.write({"braidwork.toml": "max_replans = 0"})
    anthropic.script = by_task(planner=[bad, plan("a"), "Done."], a=writes("a"))
    assert cli("run", "Go", "--json").statuses == {"a": "merged"}
    assert reason in said_last(anthropic.requests[1])


def test_the_planner_plans_again_and_the_last_attempt_counts(cli, repo, anthropic):
    def first_turn(body):
        if "Write a." in prompt_of(body):
            return [use("write", path="draft", content=""), use("give_up", reason="Too vague.")]
        return use("write", path="a", content="")

    again = use("run_plan", tasks=[{"id": "a", "prompt": "Just make the file."}])
    anthropic.script = by_task(
        planner=[plan("a", "ok", b=["a"]), plan("ok"), plan(c=["a"]), again, "Done."],
        a=[first_turn, "Made it."],
        b=writes("b"),
        ok=writes("ok"),
    )
    ran = cli("run", "Go", "--json")

    assert (ran.code, ran.statuses) == (0, dict.fromkeys(("a", "ok", "b"), "merged"))
    told = [said_last(body) for body in requests_of(anthropic, "planner")]
    assert "a: failed. Gave up: Too vague." in told[1] and "b: skipped" in told[1]
    assert "'ok' has merged" in told[2] and "needs 'a', which is not done" in told[3]
    assert "draft" in repo.files(f"refs/braidwork-attempts/{ran.json['run']}/a/1")


def test_planning_again_is_bounded(cli, anthropic):
    anthropic.script = by_task(planner=[*[plan("a")] * 4, "I could not."], a=["Nothing to do."])
    ran = cli("run", "Go", "--json")
    assert (ran.code, ran.json["status"], ran.statuses) == (1, "failed", {"a": "empty"})
    assert len(requests_of(anthropic, "a")) == 3
    assert "used all your plans" in said_last(anthropic.requests[-1])


def test_a_planner_that_only_says_it_is_done_has_done_nothing(cli, anthropic):
    ran = cli("run", "Go", "--json")
    assert (ran.code, ran.json["status"]) == (1, "failed") and "no plan" in ran.json["reason"]


def test_a_tasks_own_model_read_only_and_turn_limit(cli, anthropic):
    anthropic.script = by_task(
        look=["It is in README.md."],
        use=[use("write", path=f"f{n}", content="") for n in range(9)],
    )
    tasks = {
        "look": {"prompt": "Find it.", "read_only": True, "model": "anthropic:claude-haiku-5-5"},
        "use": {"prompt": "Use it.", "needs": "look", "check": "own-check"},
    }
    ran = cli.run(tasks, "--max-turns", 2, "--quick-check", "quick-one", check="true")

    look, use_, _ = anthropic.requests
    assert (look["model"], use_["model"]) == ("claude-haiku-5-5", "claude-sonnet-5-5")
    assert "write" not in tools_of(look) and "It is in README.md." in prompt_of(use_)
    assert "quick-one" in use_["system"][0]["text"] and "own-check" in prompt_of(use_)
    assert ran.statuses == {"look": "empty", "use": "failed"}
    assert (ran.tasks["use"]["stop"], ran.tasks["use"]["files"]) == ("max_turns", ["f0", "f1"])


def test_a_wrong_key_stops_the_run_once(cli, anthropic):
    anthropic.script = lambda body: Rejection(401, "authentication_error")
    ran = cli.run({f"t{n}": {"prompt": "Do."} for n in range(50)}, "--jobs", 2)
    assert (ran.code, ran.json["status"], len(anthropic.requests)) == (1, "stopped", 2)
    assert set(ran.statuses.values()) == {"stopped"} and "ANTHROPIC_API_KEY" in ran.json["reason"]


def test_the_planner_reads_a_goal_from_a_file(cli, anthropic, tmp_path):
    anthropic.script = by_task(planner=[plan("a")])
    notes, path = tmp_path / "notes.md", tmp_path / "plan.toml"
    notes.write_text("Go\n\nLeave the importer alone.")
    assert cli("plan", "--goal-file", notes, "-o", path, "--check", "true").code == 0
    assert "Leave the importer alone." in str(anthropic.requests[0])
    assert cli("run", "--goal-file", notes, "--dry-run").code == 0
    assert cli("run", "Go", "--goal-file", notes).code == cli("plan", "-o", path).code == 2


def test_plan_only_writes_a_plan_that_runs(cli, repo, anthropic, tmp_path):
    anthropic.script = by_task(planner=[plan("a", b=["a"])], a=writes("a"), b=writes("b"))
    path = tmp_path / "plan.toml"
    assert cli("plan", "Go", "-o", path, "--check", "true").code == 0
    assert repo.refs("refs") == ["refs/heads/main"] and len(anthropic.requests) == 1
    assert (read_plan(path).goal, read_plan(path).check) == ("Go", "true")
    assert cli("run", "--plan", path, "--json").statuses == {"a": "merged", "b": "merged"}


@pytest.mark.parametrize(("typed", "statuses"), [("y", {"a": "merged"}), ("no", {})])
def test_at_a_terminal_it_shows_the_plan_and_asks_first(cli, anthropic, typed, statuses):
    anthropic.script = by_task(planner=[plan("a"), "Done."], a=writes("a"))
    terminal = Terminal(cli, "run", "Go", "--json")
    assert "Write a." in terminal.read_until("Run this plan?") and len(anthropic.requests) == 1
    terminal.type(typed)
    ran = terminal.finish()
    assert (ran.code, ran.statuses) == (0 if statuses else 1, statuses)


def test_a_coder_hands_off_to_a_named_worker_in_the_same_worktree(cli, repo, anthropic):
    def script(body):
        if "You write SQL." not in body["system"][0]["text"]:
            return [
                use("write", path="model", content="m"),
                use("handoff_to_dba", prompt="Migrate."),
            ]
        return (
            "Migrated." if len(body["messages"]) > 1 else use("bash", command="cp model migration")
        )

    anthropic.script = script
    workers = {"dba": {"description": "Knows databases.", "instructions": "You write SQL."}}
    ran = cli.run({"a": {"prompt": "Add a column."}}, workers=workers)
    assert (ran.tasks["a"]["files"], ran.tasks["a"]["summary"]) == (
        ["migration", "model"],
        "Migrated.",
    )
    assert "Knows databases." in anthropic.requests[0]["tools"][-1]["description"]


def test_attempts_race_and_the_first_that_passes_the_check_lands(cli, repo, tmp_path):
    def claim(place):
        return f"mkdir {tmp_path}/{place} 2>/dev/null"

    command = (
        f"if {claim(1)}; then echo bad > answer; "
        f"elif {claim(2)}; then echo slow > answer; touch {tmp_path}/slow; sleep 1000; "
        f"else until ls {tmp_path}/slow {tmp_path}/judged; do sleep 0.02; done; "
        "echo good > answer; fi"
    )
    check = f"! grep bad answer || ! touch {tmp_path}/judged"
    ran = cli.run({"a": {"command": command, "attempts": 3}}, "--jobs", 1, check=check)

    assert repo.read(ran.json["head"], "answer") == "good"
    kept = repo.refs(f"refs/braidwork-attempts/{ran.json['run']}/a")
    assert sorted(repo.read(ref, "answer") for ref in kept) == ["bad", "good", "slow"]


def test_a_race_that_nobody_wins_is_held_by_the_check(cli):
    ran = cli.run(
        {"a": {"command": "touch red", "attempts": 2}}, check="test ! -e red", max_repairs=0
    )
    assert (ran.statuses, ran.tasks["a"]["files"]) == ({"a": "check_failed"}, ["red"])


def test_a_goal_is_not_done_while_its_planner_could_still_plan(cli, anthropic):
    look = use("run_plan", tasks=[{"id": "look", "prompt": "Look.", "read_only": True}])
    anthropic.script = by_task(
        planner=[look, Rejection(401, "authentication_error")], look=["Seen."]
    )
    ran = cli("run", "Go", "--json")
    assert (ran.code, ran.json["status"], ran.tasks["look"]["done"]) == (1, "stopped", True)


def test_resuming_at_a_terminal_asks_about_a_plan_that_was_never_agreed(
    cli, anthropic, monkeypatch
):
    monkeypatch.setenv("TERM", "xterm")
    anthropic.script = by_task(planner=[use("read", path="."), plan("a"), "Done."], a=writes("a"))
    for arguments, typed, status in ((["run", "Go"], "n", "stopped"), (["resume"], "y", "done")):
        terminal = Terminal(cli, *arguments, "--json")
        terminal.read_until("Run this plan?")
        terminal.type(typed)
        assert terminal.finish().json["status"] == status


def test_worktrees_are_set_up_while_the_planner_thinks(cli, repo, anthropic, tmp_path):
    log = tmp_path / "setups"
    log.touch()

    def think(body):
        while log.read_text().count("\n") < 2:
            time.sleep(0.02)
        return plan("a")

    anthropic.script = by_task(planner=[think, "Done."], a=writes("a"))
    setup = f"echo $BRAIDWORK_SLOT >> '{log}'"
    flags = "--check=", "--verify=off", "--jobs=2", "--sandbox=off", "--json"
    ran = cli("run", "Make a", "--setup", setup, *flags)
    assert ran.statuses == {"a": "merged"} and sorted(log.read_text().split()) == ["1", "2"]


def test_a_second_plan_fans_out_over_the_files_that_the_first_left(cli, repo, anthropic):
    repo.commit({"old.py": ""})
    typing = use("run_plan", tasks=[{"id": "b", "prompt": "Type {files}.", "for_each": "*.py"}])
    scripts = {"a": [use("bash", command="mv old.py new.py"), "Moved."], "b-1": writes("typed")}
    anthropic.script = by_task(planner=[plan("a"), typing, "Done."], **scripts)

    assert cli("run", "Go", "--json").statuses == {"a": "merged", "b-1": "merged"}
    assert "Type new.py." in prompt_of(requests_of(anthropic, "b-1")[0])
