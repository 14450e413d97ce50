import json
import re

from tests.support.anthropic_server import KEY, Rejection, Reply, in_order, turn_of, use
from tests.support.cli import by_task
from tests.support.processes import eventually

WRITE = use("write", path="a.txt", content="private-content\n")


def records_of(cli, *flags):
    return [json.loads(line) for line in cli("trace", "--json", *flags).out.splitlines()]


def traced(cli):
    return sum(record.get("token_delta", 0) for record in records_of(cli))


def reported(cli):
    usage = cli("status", "--json").json["usage"]
    return usage["input_tokens"] + usage["output_tokens"]


def test_the_trace_adds_up_to_the_bill_and_holds_no_content(cli, repo, anthropic, quick_retries):
    tasks = [{"id": "a", "prompt": "private-prompt"}, {"id": "b", "prompt": "private-other"}]
    flaky = in_order(Rejection(529, "overloaded_error", "private-error"), WRITE)
    anthropic.script = by_task(
        planner=[use("run_plan", tasks=tasks), "private-answer"],
        a=[flaky, use("bash", command="echo private-command"), "private-summary"],
        b=[use("give_up", reason=f"private-reason {KEY}")],
    )
    cli("run", "private-goal", "--check", "echo private-check")

    assert traced(cli) == reported(cli) == anthropic.billed > 0
    turns = [one for one in records_of(cli, "--task", "a") if one["type"] == "turn"]
    assert [(one["turn_number"], one["tool_name"], one["stop_reason"]) for one in turns] == [
        (0, None, "retry"),
        (1, "write", "tool_use"),
        (2, "bash", "tool_use"),
        (3, None, "end_turn"),
    ]
    assert all(one["input_hash"] and one["output_hash"] for one in turns)
    (stored,) = repo.path.glob(".git/braidwork/runs/*/events.jsonl")
    assert stored.read_text() == cli("trace", "--json").out
    for shown in (stored.read_text(), cli("trace").out, cli("trace", "--task", "b").out):
        assert "private" not in shown and KEY not in shown


def test_the_trace_adds_up_after_a_kill_and_after_the_resume(cli, anthropic, tmp_path):
    mark = tmp_path / "mark"
    hung = []
    anthropic.script = by_task(
        in_tool=[use("bash", command=f"mkdir {mark} && sleep 60"), WRITE, "Done."],
        in_call=[lambda body: "Done." if hung else hung.append(1) or Reply(["Hm"], fault="hang")],
    )
    plan = cli.plan({"in_tool": {"prompt": "Go."}, "in_call": {"prompt": "Go.", "read_only": True}})
    process = cli.spawn("run", "--plan", plan)
    eventually(lambda: hung and mark.exists())
    assert "running" in cli("trace").out
    process.kill()
    process.wait()

    eventually(lambda: cli("status", "--json").json["status"] == "stopped")
    before = reported(cli)
    assert traced(cli) == before > 0
    assert cli("resume").code == 0
    assert traced(cli) == reported(cli) > before
    types = [record["type"] for record in records_of(cli)]
    assert types.count("span_started") == types.count("span_ended")
    rows = re.findall(r"^run .* ([\d,]+) +\$\S+ (\w+)$", cli("trace").out, re.MULTILINE)
    assert [stop for _, stop in rows] == ["interrupted", "done"]
    assert sum(int(tokens.replace(",", "")) for tokens, _ in rows) == reported(cli)


def test_the_tree_has_each_branch_and_marks_repeated_calls(cli, anthropic):
    look = use("search", pattern="nothing")
    anthropic.script = by_task(a=[look, WRITE, look, "Done."])
    ran = cli.run({"a": {"prompt": "Go."}, "b": {"command": "false", "needs": "a"}})

    rows = cli("trace").out.splitlines()[1:]
    assert [row[:40].rstrip() for row in rows if "repeated" not in row] == [
        "run",
        "└ orchestrator",
        "  ├ a: coder",
        "  └ b: command",
    ]
    price = f"${ran.json['usage']['cost_usd']:.4f}"
    assert rows[0].split()[-3:] == rows[2].split()[-3:] == [f"{anthropic.billed:,}", price, "done"]
    assert rows[3].endswith("repeated: search 2 times, same input and result")
    assert rows[4].endswith("failed")
    assert re.search(r"3 search .* repeats 1\n", cli("trace", "--task", "a").out)

    wrong = cli("trace", "--task", "aa")
    assert (wrong.code, "no task 'aa'" in wrong.err) == (2, True)


def test_content_has_every_fork_and_handoff_and_no_secret(cli, repo, anthropic, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain-words-only")
    (repo.path / ".env").write_text("DB_PASSWORD=correct-horse\n")
    github = "ghp_" + "a1" * 18
    leak = rf"printf '\033]0;title\007 plain-words-only correct-horse {github} {KEY}'"

    def script(body):
        if "You are the expert." in body["system"][0]["text"]:
            return [use("bash", command=leak), "The expert's answer."][turn_of(body)]
        return use("handoff_to_expert", prompt="Over to you.")

    anthropic.script = script
    workers = {"expert": {"instructions": "You are the expert."}}
    task = {"prompt": "First prompt.", "attempts": 2, "read_only": True}
    cli.run({"a": task}, workers=workers)

    shown = cli("trace", "--task", "a", "--content").out
    assert shown.count("First prompt.") >= 2
    for said in ("== a: expert", "You are the expert.", "Over to you.", "The expert's answer."):
        assert said in shown
    assert "title\ufffd [hidden] [hidden] [hidden] [hidden]" in shown
    as_json = cli("trace", "--task", "a", "--content", "--json").out
    assert "Over to you." in as_json
    for secret in ("\033", "plain-words-only", "correct-horse", github, KEY):
        assert secret not in shown + as_json


def test_text_in_the_place_of_a_tools_name_is_not_stored_as_one(cli, anthropic):
    anthropic.script = lambda body: [use("cat\nprivate notes"), "Done."][turn_of(body)]
    ran = cli.run({"a": {"prompt": "Go.", "read_only": True}})
    stored = cli("trace", "--json").out
    assert stored.count('"tool_name": "(not a name)"') == 2
    assert "private" not in stored + ran.err
    assert "private notes" in cli("trace", "--content").out
