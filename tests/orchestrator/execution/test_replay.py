import itertools
from dataclasses import replace

import pytest

from braidwork import Agent, FatalError, Trace, UserError, as_tool, fork, run_sync
from braidwork.core.errors import TransientError
from braidwork.testing import Replay, ScriptedModel, call
from tests.support.anthropic_server import use
from tests.support.cli import Terminal, by_task
from tests.support.processes import eventually


def record(folder, build, script, prompt="Go."):
    return run_sync(build(ScriptedModel(script)), prompt, on_event=Trace(folder))


def printing(output):
    def test(n: int = 0) -> str:
        """Run the tests."""
        return output

    return lambda model: Agent("tester", model=model, tools=[test])


def test_workers_side_by_side_each_get_their_own_answers(tmp_path):
    def team(model):
        lead = Agent("lead", model=model, tools=[as_tool(Agent("helper", model=model))])
        return fork(lead, n=2, choose="all")

    def script(request):
        if not request.tools:
            return request.messages[0]["parts"][0]["text"].upper()
        if len(request.messages) == 1:
            return [call("helper", prompt=f"Wait {n} s.") for n in range(8)]
        return " ".join(part["text"][:8] for part in request.messages[-1]["parts"])

    first = record(tmp_path, team, script)
    again = run_sync(team(Replay(tmp_path)), "Go.")
    assert [copy.output for copy in again.output] == [" ".join(f"WAIT {n} S" for n in range(8))] * 2
    assert (again.usage.tokens, again.usage.cost_usd) == (first.usage.tokens, 0)


def test_a_failure_comes_again(tmp_path, quick_retries):
    script = [TransientError("Busy."), call("test"), FatalError("The request is malformed.")]
    record(tmp_path, printing("ok"), script)
    again = run_sync(printing("ok")(Replay(Trace(tmp_path))), "Go.")
    assert (again.stop, again.error) == ("failed", "The request is malformed.")


def test_a_conversation_that_was_compacted_replays(tmp_path):
    def build(model):
        def page(number: int) -> str:
            """Read a page."""
            return f"page {number} " * 300

        return Agent("reader", model=model, tools=[page], context_window=8000)

    pages = itertools.count()

    def script(request):
        if not request.tools:
            return "Notes."
        return ["I read on. " * 150, call("page", number=n)] if (n := next(pages)) < 15 else "Read."

    first = record(tmp_path, build, script)
    assert "compaction" in [one.get("stop_reason") for one in Trace(tmp_path).events()]
    assert run_sync(build(Replay(tmp_path)), "Go.").history == first.history


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("====== 3 passed in 0.41s ======", "===== 3 passed in 12.03s =====",),
        ("Ran 2 tests in 0.001s", "Ran 2 tests in 0.030s"),
        ("/c/braidwork/0123456789/0/app/a.py", "/c/braidwork/abcdef0123/11/app/a.py"),
        ("/tmp/pytest-3/a <A at 0x7f00aa11>", "/tmp/pytest-4/a <A at 0x7f00bb22>"),
        ("HEAD is 3fa9c21, 2031-01-02 10:11:12", "HEAD is 0be77d1, 2031-01-03 09:00:00"),
        ("on 3fa9c21b", "on 30918274"),
    ],
)  # fmt: skip
def test_what_differs_between_any_two_runs_is_no_difference(tmp_path, then, now):
    record(tmp_path, printing(then), [call("test"), "Green."])
    assert run_sync(printing(now)(Replay(tmp_path)), "Go.").output == "Green."


def test_a_request_that_differs_says_where(tmp_path):
    record(tmp_path, printing("a.py\n3 passed"), [call("test"), "Green."])
    changed = printing("a.py\n2 passed")
    assert run_sync(changed(Replay(tmp_path)), "Go.").error.startswith(
        "The request differs from the record in the result of test in turn 1, line 2: "
        "the record has '3 passed', and this run has '2 passed'."
    )
    assert "in the prompt, line 1" in run_sync(changed(Replay(tmp_path)), "Stop.").error
    assert "the record has the instr" in run_sync(Agent("a", model=Replay(tmp_path)), "Go.").error

    replay = Replay(tmp_path, ignore=[r"\d passed"])
    assert run_sync(changed(replay), "Go.").output == "Green."
    assert "The record has no answer" in run_sync(changed(replay), "Go.").error


def test_a_folder_with_no_trace_is_refused(tmp_path):
    with pytest.raises(UserError, match="There is no trace in"):
        Replay(tmp_path)


def test_a_whole_run_replays_with_no_key_conflict_and_all(cli, repo, anthropic, monkeypatch):
    def once_a_has_merged(body):
        def subjects():
            return repo.git("log", "--branches=braidwork/*", "--format=%s")

        eventually(lambda: "Write a" in subjects())
        return use("write", path="same.txt", content="b\n")

    tasks = [{"id": id, "prompt": f"Write {id}"} for id in "ab"]
    tasks.append({"id": "c", "prompt": "Fail", "needs": ["a"], "attempts": 2})
    noisy = use("bash", command="pwd; date '+%F %T'; git rev-parse HEAD; sleep 0.3")
    anthropic.script = by_task(
        planner=[use("run_plan", tasks=tasks), "Two of three."],
        a=[noisy, use("write", path="same.txt", content="a\n"), "Done."],
        b=[once_a_has_merged, "Done.", use("write", path="same.txt", content="a\nb\n"), "Mended."],
        c=[use("give_up", reason="No.")],
    )
    first = cli("run", "Write.", "--check", "true", "--max-budget-usd", "9", "--json")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    asked = len(anthropic.requests)

    again = cli("replay", "--json")
    assert again.statuses == first.statuses == {"a": "merged", "b": "merged", "c": "failed"}
    assert (again.code, again.json["summary"], again.tasks["b"]["repairs"]) == (
        1,
        "Two of three.",
        1,
    )
    assert repo.git("diff", first.json["head"], again.json["head"]) == ""
    assert again.json["usage"] == first.json["usage"] | {"cost_usd": 0}
    assert len(anthropic.requests) == asked


def test_the_command_says_where_a_run_differs_and_can_ignore_it(cli, anthropic, monkeypatch):
    anthropic.script = by_task(
        a=[use("bash", command="echo seed=$SEED | tee a"), use("search", pattern="x"), "Done."]
    )
    monkeypatch.setenv("SEED", "1")
    run = cli.run({"a": {"prompt": "Go."}}).json["run"]
    monkeypatch.setenv("SEED", "2")

    again = cli("replay", "--json")
    where = "bash in turn 1, line 1: the record has 'seed=1', and this run has 'seed=2'"
    assert again.err.count(f"a differs from the record in the result of {where}") == 1
    assert again.statuses == {"a": "merged"}
    assert "differs" not in cli("replay", run, "--ignore", r"seed=\d").err
    wrong = cli("replay", "--ignore", "(")
    assert (wrong.code, "is not a regular expression" in wrong.err) == (2, True)


def test_a_task_whose_prompt_differs_is_reported_and_goes_on(cli, anthropic, monkeypatch):
    anthropic.script = by_task(b=["Seen."])
    monkeypatch.setenv("SEED", "1")
    cli.run({"a": "echo seed=$SEED", "b": {"prompt": "Go.", "needs": "a", "read_only": True}})
    monkeypatch.setenv("SEED", "2")
    again = cli("replay", "--json")
    assert (again.code, again.tasks["b"]["summary"]) == (0, "Seen.")
    assert "in the prompt, line 5: the record has '- a: seed=1'" in again.err


def test_the_record_of_calls_grows_in_proportion_to_the_turns(tmp_path):
    def size(turns):
        def build(model):
            return replace(printing("ok")(model), max_turns=turns + 1)

        script = [[f"Turn {n}.", call("test", n=n)] for n in range(turns)]
        assert record(tmp_path / str(turns), build, [*script, "Green."]).ok
        assert run_sync(build(Replay(tmp_path / str(turns))), "Go.").output == "Green."
        return (tmp_path / str(turns) / "calls.jsonl").stat().st_size

    assert size(100) < 5.1 * size(20)


def test_another_vendors_agent_is_never_started(cli, tmp_path):
    mark, gate = tmp_path / "mark", tmp_path / "gate"
    workers = {"other": {"command": f"touch {mark}"}}
    tasks = {"a": f"test -e {gate}", "b": {"prompt": "Go.", "worker": "other", "needs": "a"}}
    assert cli.run(tasks, workers=workers).statuses == {"a": "failed", "b": "skipped"}
    gate.touch()
    assert cli("replay", "--json").tasks["b"]["reason"] == "A replay does not start other."
    assert not mark.exists()

    cli.run(tasks, workers=workers)
    refused = cli("replay")
    assert (refused.code, "used other, whose model calls are not" in refused.err) == (2, True)


def test_the_users_answers_and_edits_come_again(cli, repo, anthropic, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i s/Paint/Varnish/")
    asks = [use("ask_user", question=question) for question in ("Which colour?", "How many?")]
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Paint it."}])
    anthropic.script = by_task(
        planner=[use("ask_user", wrong="argument"), *asks, plan, "Done."],
        a=[use("write", path="a", content=""), "Done."],
    )
    terminal = Terminal(cli, "run", "Go", "--json")
    typing = [("?\r\n>", "Teal"), ("?\r\n>", "Two"), ("this plan?", "e"), ("this plan?", "y")]
    for question, answer in typing:
        terminal.read_until(question)
        terminal.type(answer)
    first = terminal.finish()
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    again = cli("replay", "--json")
    assert (again.code, again.tasks["a"]["title"]) == (0, "Varnish it.")
    assert "differs" not in again.err
    assert again.json["usage"] == first.json["usage"] | {"cost_usd": 0}


def test_a_plan_that_was_declined_is_declined_again(cli, anthropic):
    anthropic.script = by_task(planner=[use("run_plan", tasks=[{"id": "a", "prompt": "Go."}])])
    terminal = Terminal(cli, "run", "Go")
    terminal.read_until("Run this plan?")
    terminal.type("n")
    terminal.finish()
    again = cli("replay", "--json")
    assert (again.json["reason"], again.statuses) == ("The plan was declined.", {})


def test_a_trace_that_lacks_content_is_refused_before_a_run_is_made(cli, repo, anthropic):
    anthropic.script = by_task(a=["Seen."])
    id = cli.run({"a": {"prompt": "Look.", "read_only": True}}).json["run"]
    (repo.path / ".git/braidwork/runs" / id / "content.jsonl").unlink()
    refused = cli("replay")
    assert (refused.code, "lacks content" in refused.err) == (2, True)
    assert len(list((repo.path / ".git/braidwork/runs").iterdir())) == 1
