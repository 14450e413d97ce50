"""What holds of a run wherever it takes place. Each test runs on both hosts."""

import json

from tests.support.anthropic_server import prompt_of, results_of, use
from tests.support.cli import MET, by_task, said_last, speaker_of
from tests.support.processes import eventually
from tests.support.suites import CHECK, suite


def write(path, content="x\n"):
    return use("write", path=path, content=content)


def test_each_task_ends_as_it_deserves_and_the_branch_is_green(cli, repo, host):
    tasks = {
        "a": {"command": "echo a > a", "attempts": 2},
        "b": {"command": "cp a b", "needs": ["a"]},
        "red": "touch bad",
        "broken": "echo half > half; exit 3",
        "after": {"command": "touch after", "needs": ["broken"]},
        "nothing": "true",
    }
    ran = cli.run(tasks, *host, check="echo looked; test ! -e bad", max_repairs=0)
    assert (ran.code, ran.json["status"], ran.json["check"]) == (1, "partial", "passed")
    assert ran.statuses == {
        "a": "merged",
        "b": "merged",
        "red": "check_failed",
        "broken": "failed",
        "after": "skipped",
        "nothing": "empty",
    }
    assert repo.files(ran.json["branch"]) == ["README.md", "a", "b"]
    assert repo.read(ran.tasks["broken"]["ref"], "half") == "half"
    assert "looked" in ran.tasks["red"]["check_output"]
    assert repo.git("log", "-1", "--format=%an", ran.json["head"]) == "Test User"

    assert "red" in cli("review").out
    assert cli("accept").code == 0
    assert (repo.path / "b").read_text() == "a\n"
    assert cli("clean", "--force").code == 0
    assert [ref for ref in repo.refs("refs") if "braidwork" in ref] == []


def test_a_coder_hears_what_it_needs_and_repairs_its_own_work(cli, repo, model, host):
    model.script = by_task(
        a=[write("a"), "A is in the file a."],
        b=[write("bad"), "Done.", use("bash", command="mv bad good"), "Mended."],
    )
    tasks = {"a": {"prompt": "Make a."}, "b": {"prompt": "Make b.", "needs": ["a"]}}
    ran = cli.run(tasks, *host, check="echo no bad files; test ! -e bad")
    assert (ran.code, ran.tasks["b"]["repairs"]) == (0, 1)
    assert repo.files(ran.json["head"]) == ["README.md", "a", "good"]
    assert "A is in the file a." in prompt_of(model.requests[2])
    assert "no bad files" in said_last(model.requests[4])
    (earlier,) = repo.refs(f"refs/braidwork-attempts/{ran.json['run']}")
    assert "bad" in repo.files(earlier)

    records = [json.loads(line) for line in cli("trace", "--json").out.splitlines()]
    usage = ran.json["usage"]
    traced = sum(record.get("token_delta", 0) for record in records)
    assert traced == usage["input_tokens"] + usage["output_tokens"] > 0
    assert "Mended." in cli("review", "--task", "b").out
    assert cli("replay", "--json").statuses == ran.statuses


def test_a_goal_is_planned_and_planned_again(cli, repo, model, host):
    def plan(id):
        return use("run_plan", tasks=[{"id": id, "prompt": f"Make {id}."}])

    model.script = by_task(
        planner=[plan("a"), plan("b"), "Both are made."],
        a=[write("a"), "Made a."],
        b=[write("b"), "Made b."],
    )
    ran = cli("run", "Make two files.", "--model", "anthropic:claude-sonnet-5-5", "--json", *host)
    assert (ran.code, ran.json["summary"]) == (0, "Both are made.")
    assert repo.files(ran.json["head"]) == ["README.md", "a", "b"]
    assert "2 of 2 tasks are done" in said_last(model.requests[-2])


def test_a_red_base_stops_the_run_until_it_is_allowed(cli, host):
    ran = cli.run({"fix": "touch fixed"}, *host, check="test -e fixed")
    assert (ran.code, ran.json["status"], ran.json["head"]) == (1, "stopped", ran.json["base"])
    assert "--allow-red-base" in ran.json["reason"]
    ran = cli("resume", "--allow-red-base", "--json")
    assert (ran.code, ran.json["check"]) == (0, "passed")


def test_tests_are_known_by_name(cli, repo, host):
    tests = suite(guard="not has('bad')", old="False", spare="True")
    repo.commit({"test_it.py": tests, "kept": ""})
    tasks = {"bad": "touch bad", "drop": "sed -i /spare/d test_it.py", "edit": "rm kept"}
    ran = cli.run(tasks, "--allow-red-base", *host, check=CHECK, protect="kept", max_repairs=0)
    assert ran.statuses == {"bad": "check_failed", "drop": "merged", "edit": "rejected"}
    assert ran.tasks["bad"]["failing_tests"] == ["test_it.T.test_guard"]
    assert ran.json["tests"]["known_failing"] == ["test_it.T.test_old"]
    assert (
        "Task drop: 1 test that ran before is gone: test_it.T.test_spare." in ran.json["warnings"]
    )


def test_a_question_waits_for_its_answer_which_holds_for_one_call(cli, repo, model, host):
    deploy = use("bash", command="deploy() { :; }; deploy; echo deployed >> log")
    model.script = by_task(a=[[use("bash", command="echo before >> log"), deploy], deploy, "Done."])
    tasks = {"a": {"prompt": "Go."}, "b": "touch b"}
    ran = cli.run(tasks, "--jobs", 1, *host, workers={"coder": {"ask": "deploy*"}})
    assert (ran.code, ran.json["status"], ran.statuses["b"]) == (3, "waiting", "merged")
    assert (cli("approve").code, cli("resume").code, cli("deny").code) == (0, 3, 0)
    ran = cli("resume", "--json")
    assert (ran.code, repo.read(ran.json["head"], "log")) == (0, "before\ndeployed")
    refusals = [[one["is_error"] for one in results_of(body)] for body in model.requests]
    assert refusals == [[], [False, False], [True]]


def test_a_race_that_asks_goes_on_with_the_files_of_its_conversation(cli, repo, model, host):
    deploy = use("bash", command="deploy() { :; }; deploy; echo deployed >> log")
    model.script = by_task(a=[write("work"), deploy, "Done."])
    tasks = {"a": {"prompt": "Go.", "attempts": 2}}
    assert cli.run(tasks, *host, workers={"coder": {"ask": "deploy*"}}).code == 3
    assert cli("approve").code == 0
    ran = cli("resume", "--json")
    assert (ran.code, repo.files(ran.json["head"])) == (0, ["README.md", "log", "work"])


def test_stop_saves_the_work_and_resume_goes_on(cli, repo, host, tmp_path):
    wait = "echo {0} > {0}; touch {1}/{0}; until test -e {1}/go; do sleep 0.05; done"
    tasks = {id: wait.format(id, tmp_path) for id in "ab"}
    process = cli.spawn("run", "--plan", cli.plan(tasks), "--json", *host)
    eventually(lambda: (tmp_path / "a").exists() and (tmp_path / "b").exists())
    assert cli("accept").code == 2
    assert cli("stop", "--task", "a", "--json").statuses == {"a": "stopped", "b": "running"}
    ran = cli("stop", "--json")
    assert (ran.json["status"], cli.finish(process).code) == ("stopped", 130)
    assert [repo.read(ran.tasks[id]["ref"], id) for id in "ab"] == ["a", "b"]
    (tmp_path / "go").touch()
    assert cli("resume", "--json").statuses == {"a": "merged", "b": "merged"}


def test_the_budget_holds_and_is_used(cli, model, host):
    model.script = lambda body: write(f"{speaker_of(body)}-{len(body['messages'])}", "word " * 400)
    ran = cli.run({id: {"prompt": "Go on."} for id in "abc"}, "--max-tokens", 60_000, *host)
    usage = ran.json["usage"]
    assert (ran.code, ran.json["status"]) == (1, "stopped")
    assert "budget of 60,000 tokens" in ran.json["reason"]
    assert 40_000 < usage["input_tokens"] + usage["output_tokens"] <= 60_000
    assert usage["turns"] == len(model.requests)


def test_the_time_limit_holds(cli, host):
    ran = cli.run({"slow": "sleep 600"}, "--timeout", 1, *host)
    assert (ran.code, ran.statuses) == (1, {"slow": "stopped"})
    assert "time limit of 1 s" in ran.json["reason"]


def test_a_task_can_be_stopped_while_it_is_being_checked(cli, repo, host, tmp_path):
    hang = f"test -e {tmp_path}/go || {{ touch {tmp_path}/checking; sleep 1000; }}"
    wait = f"until test -e {tmp_path}/checking; do sleep 0.05; done"
    tasks = {"a": f"touch a; echo ran >> {tmp_path}/runs", "b": f"{wait}; touch b"}
    plan = cli.plan(tasks, check=f"test ! -e a || {hang}")
    process = cli.spawn("run", "--plan", plan, "--json", *host)
    eventually((tmp_path / "checking").exists)
    assert cli("stop", "--task", "a", "--json").statuses["a"] == "stopped"
    ran = cli.finish(process)
    assert ran.statuses == {"a": "stopped", "b": "merged"}
    assert repo.files(ran.json["head"]) == ["README.md", "b"]
    (tmp_path / "go").touch()
    assert cli("resume", "--json").statuses == {"a": "merged", "b": "merged"}
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_verifier_finds_half_a_task_and_half_a_goal_and_both_are_finished(cli, repo, model, host):
    def wanting(path):
        unmet = use("verdict", met=False, missing=[f"There is no {path}."], evidence="I ran ls.")
        return [use("bash", command="ls"), lambda b: MET if path in said_last(b) else unmet]

    def plan(id):
        return use("run_plan", tasks=[{"id": id, "prompt": "Go."}])

    model.script = by_task(
        planner=[plan("a"), "Done.", plan("b"), "Done now."],
        a=[write("one"), "Done.", write("two"), "Both."],
        b=[write("three"), "Done."],
        verifier_a=wanting("two"),
        verifier_b=[MET],
        verifier=wanting("three"),
    )
    ran = cli("run", "Make three files.", "--verify", "tasks", "--json", *host)

    assert (ran.code, ran.json["verdict"]["met"], ran.json["summary"]) == (0, True, "Done now.")
    assert (ran.tasks["a"]["repairs"], ran.tasks["a"]["verdict"]["met"]) == (1, True)
    assert repo.files(ran.json["head"]) == ["README.md", "one", "three", "two"]
    told = [(speaker_of(body), said_last(body)) for body in model.requests]
    assert [who for who, text in told if "There is no t" in text and "verif" not in who] == [
        "a",
        "planner",
    ]
    again = [who for who, text in told if "said to be fixed" in text]
    assert again == ["verifier_a", "verifier"]
    assert ran.json["usage"]["turns"] == len(model.requests)
    assert "Both." in cli("review", "--task", "a").out and "verifier" in cli("trace").out


def test_a_verifier_that_finds_no_budget_left_fails_nothing(cli, model, host):
    task = {"command": "touch a", "done_when": "a exists"}
    ran = cli.run({"a": task}, *host, max_tokens=500)
    assert (ran.code, ran.statuses, model.requests) == (0, {"a": "merged"}, [])
    assert ran.tasks["a"]["verdict"]["met"] is None
    assert "budget" in ran.tasks["a"]["verdict"]["evidence"]


def test_a_live_run_and_an_ended_one_are_steered(cli, repo, model, host, tmp_path):
    def steer(*words, until):
        assert cli(*words).code == 0
        eventually(lambda: until.items() <= cli("status", "--json").statuses.items(), 90)

    waits = use("bash", command=f"until test -e {tmp_path}/go; do sleep 0.1; done; echo en > a")
    model.script = lambda body: (
        waits
        if len(body["messages"]) == 1
        else write("a", "fr")
        if "French" in said_last(body)
        else "Done."
    )
    tasks = {
        "a": {"prompt": "Go."},
        "old": "touch old",
        "on": {"command": "touch on", "needs": "old"},
    }
    repo.branch("side", {"side": ""})
    process = cli.spawn("run", "--plan", cli.plan(tasks, check="true"), "--json", *host)
    eventually(lambda: model.requests and cli("status", "--json").statuses["on"] == "merged", 90)
    steer("add", "--task", "side", "--from", "side", until={"side": "merged"})
    steer("drop", "--task", "old", until={"old": "dropped", "on": "skipped"})
    steer("tell", "--task", "a", "-m", "In French.", until={"a": "running"})
    (tmp_path / "go").touch()
    ran = cli.finish(process)
    assert repo.files(ran.json["head"]) == ["README.md", "a", "side"]
    assert (repo.read(ran.json["head"], "a"), ran.json["warnings"]) == ("fr", [])

    repo.commit({"later": ""})
    cli("sync"), cli("drop", "--task", "on"), cli("add", "--task", "b", "--command", "touch b")
    assert cli("status", "--json").json["status"] == "stopped"
    ran = cli("resume", "--json")
    assert (ran.code, ran.json["check"]) == (0, "passed")
    assert repo.files(ran.json["head"]) == ["README.md", "a", "b", "later", "side"]
    assert repo.files(ran.tasks["side"]["ref"]) == ["README.md", "side"]
