"""Claude Code, Codex and OpenCode as workers, from the streams that the real programs printed."""

import json
import re
import shutil
from datetime import datetime

import pytest

from braidwork.agents.external import VENDORS, transcript
from braidwork.agents.external.codex import reset_time
from braidwork.core.processes import run
from tests.agents.external.recordings import stream
from tests.support.sandboxes import backend  # noqa: F401

TASK = {"a": {"prompt": "Write a."}}
CHECK = "test ! -e b || test -e mended"
KEYS = {"claude-code": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY", "opencode": "OPENAI_API_KEY"}
LOGINS = {
    "claude-code": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "opencode": ".local/share/opencode/auth.json",
}


def log_in(home, vendor):
    (home / LOGINS[vendor]).parent.mkdir(parents=True)
    provider = "claudeAiOauth" if vendor == "claude-code" else "openai"
    (home / LOGINS[vendor]).write_text(json.dumps({provider: {"token": "x"}}))


def writes(name, plays="done", **more):
    return {"runs": f"touch {name}", "plays": plays, **more}


def session_of(vendor, name):
    return re.search(r'"(?:session_id|thread_id|sessionID)": "(.+?)"', stream(vendor, name))[1]


def option(start, flag):
    return start["argv"][start["argv"].index(flag) + 1]


def test_no_agent_of_this_machine_is_on_the_tests_path():
    assert [shutil.which(vendor.program) for vendor in VENDORS.values()] == [None] * 3


def test_two_tasks_merge_and_a_repair_resumes_its_session(cli, programs, vendor):
    programs.install(
        vendor, writes("a", "refused-command"), writes("b"), writes("mended", "repair")
    )
    tasks = {**TASK, "b": {"prompt": "Write b.", "needs": "a"}}
    ran = cli.run(tasks, "--worker", vendor, check=CHECK)

    assert (ran.code, ran.statuses) == (0, {"a": "merged", "b": "merged"})
    assert ran.tasks["b"]["summary"] == "Wrote b.\n\nRepair: Mended b."
    first, second, repair = programs.starts(vendor)
    assert CHECK in first["stdin"] and "Wrote a." in second["stdin"]
    assert first["env"]["BRAIDWORK_TASK"] == "a"
    assert session_of(vendor, "done") in repair["argv"] and "Write b." not in repair["stdin"]

    usage = ran.json["usage"]
    assert (usage["input_tokens"], usage["cache_read_tokens"]) == (8 * 120, 8 * 20)
    assert not usage["estimated"] and (usage["cost_usd"] is None) == (vendor == "codex")
    events = map(json.loads, cli("trace", "--json").out.splitlines())
    turns = [event for event in events if event["type"] == "turn"]
    assert sum(turn["token_delta"] for turn in turns) == 8 * 120 + usage["output_tokens"]
    assert sum(turn["tool_name"] is not None for turn in turns) == 5


def test_a_resumed_session_is_not_paid_for_twice(cli, programs):
    programs.install("claude-code", writes("b"), writes("mended", "repair"))
    ran = cli.run(TASK, "--worker", "claude-code", check=CHECK)
    whole_session = json.loads(stream("claude-code", "repair").splitlines()[-1])["total_cost_usd"]
    assert ran.json["usage"]["cost_usd"] == pytest.approx(whole_session)


def test_one_plan_mixes_them(cli, programs):
    for vendor in VENDORS:
        programs.install(vendor, writes(vendor))
    ran = cli.run({vendor: {"prompt": "Do.", "worker": vendor} for vendor in VENDORS})
    assert {id: task["files"] for id, task in ran.tasks.items()} == {v: [v] for v in VENDORS}


def test_a_lost_session_starts_anew_with_what_was_said(cli, programs):
    programs.install("codex", writes("b"), {"exits": 1}, writes("mended"))
    assert cli.run(TASK, "--worker", "codex", check=CHECK).statuses == {"a": "merged"}
    anew = programs.starts("codex")[-1]
    assert "resume" not in anew["argv"]
    assert all(words in anew["stdin"] for words in ("Write a.", "Wrote b.", "has not landed"))


def test_merge_has_the_worker_repair_a_branch(cli, repo, programs):
    programs.install("codex", writes("mended"))
    repo.branch("side", {"b": ""})
    ran = cli("merge", "side", "--worker", "codex", "--check", CHECK, "--json")
    assert (ran.statuses, ran.tasks["side"]["repairs"]) == ({"side": "merged"}, 1)


def test_a_wrong_key_stops_the_run_once_and_it_resumes(cli, programs, vendor):
    programs.install(vendor, "wrong-key", writes("a"), writes("b"))
    ran = cli.run({**TASK, "b": {"prompt": "Write b."}}, "--worker", vendor, "--jobs", 1)
    assert (ran.code, ran.json["status"], len(programs.starts(vendor))) == (1, "stopped", 1)
    assert ran.tasks["a"]["stop"] == "blocked" and "login`" in ran.json["reason"]
    assert cli("resume", "--json").statuses == {"a": "merged", "b": "merged"}


@pytest.mark.parametrize("vendor", ["claude-code", "codex"])
def test_a_quota_that_comes_back_too_late_stops_the_run(cli, programs, vendor):
    quota = re.sub(r'(?<="resetsAt": )\d+', "99999999999", stream(vendor, "quota"))
    programs.install(vendor, {"prints": re.sub(r", 20\d\d ", ", 2999 ", quota), "exits": 1})
    ran = cli.run(TASK, "--worker", vendor)
    assert ran.json["status"] == "stopped" and "Resume after that." in ran.json["reason"]


def test_a_quota_that_comes_back_in_time_is_waited_for(cli, programs):
    quota = re.sub(r'(?<="resetsAt": )\d+', "1", stream("claude-code", "quota"))
    programs.install("claude-code", {"prints": quota, "exits": 1}, writes("a"))
    ran = cli.run(TASK, "--worker", "claude-code")
    assert ran.statuses == {"a": "merged"} and "Waiting until" in ran.err
    assert session_of("claude-code", "quota") in programs.starts("claude-code")[1]["argv"]


def test_codex_names_its_reset_in_local_time():
    now = datetime(2030, 5, 6, 7, 8)
    said = ["or try again at 9:24 PM.", "Try again at May 9th, 2030 1:02 AM.", "Try again later."]
    times = [datetime(2030, 5, 6, 21, 25), datetime(2030, 5, 9, 1, 3)]
    assert [reset_time(words, now) for words in said] == [*map(datetime.timestamp, times), None]


def test_the_turn_limit_is_passed_down_or_enforced(cli, programs, vendor):
    programs.install(vendor, writes("a", "max-turns", lingers=vendor != "claude-code"))
    ran = cli.run(TASK, "--worker", vendor, "--max-turns", 2)
    assert (ran.tasks["a"]["stop"], ran.tasks["a"]["files"]) == ("max_turns", ["a"])
    assert ran.json["usage"]["input_tokens"] > 0
    assert ran.json["usage"]["estimated"] == (vendor == "codex")


@pytest.mark.parametrize("vendor", ["claude-code", "opencode"])
def test_the_token_limit_stops_the_program(cli, programs, vendor):
    programs.install(vendor, writes("a", "max-turns", lingers=True))
    ran = cli.run(TASK, "--worker", vendor, "--max-tokens", 100)
    assert (ran.json["status"], ran.tasks["a"]["stop"]) == ("stopped", "budget")


def test_a_dollar_limit_is_passed_down_or_needs_a_price(cli, programs):
    programs.install("claude-code", writes("a"))
    programs.install("codex", writes("a"))
    ran = cli.run(TASK, "--worker", "claude-code", "--max-budget-usd", 2, "--max-turns", 7)
    (start,) = programs.starts("claude-code")
    assert (option(start, "--max-budget-usd"), option(start, "--max-turns")) == ("0.400000", "7")
    assert "On a subscription" in ran.err

    refused = cli.run(TASK, "--worker", "codex", "--max-budget-usd", 2)
    assert refused.code == 2 and "Give it a `model`" in refused.err
    prices = {"openai:own": {"input": 1e3, "output": 0}}
    ran = cli.run(TASK, "--worker", "codex", model="openai:own", prices=prices, max_budget_usd=2)
    assert ran.json["usage"]["cost_usd"] == pytest.approx(0.24)


def test_a_cost_that_never_came_is_unknown_and_not_zero(cli, programs):
    cut = stream("claude-code", "done").splitlines(keepends=True)[:-1]
    programs.install("claude-code", {"prints": re.sub(r"claude-[\w-]+", "new", "".join(cut))})
    ran = cli.run(TASK, "--worker", "claude-code")
    assert (ran.json["usage"]["input_tokens"], ran.json["usage"]["cost_usd"]) == (240, None)
    assert "exited 0 without a result" in ran.tasks["a"]["reason"]


@pytest.mark.usefixtures("no_gateway")
def test_a_stray_key_does_not_replace_a_login(cli, programs, vendor, home, monkeypatch):
    programs.install(vendor, *[writes("a") for _ in range(3)])
    monkeypatch.setenv(key := KEYS[vendor], "secret")
    said = [cli.run(TASK, "--worker", vendor).err]
    log_in(home, vendor)
    said.append(cli.run(TASK, "--worker", vendor).err)
    said.append(cli.run(TASK, "--worker", vendor, workers={vendor: {"keys": key}}).err)

    assert [key in start["env"] for start in programs.starts(vendor)] == [True, False, True]
    accounts = [re.search(r"billed to (.*)", err)[1] for err in said]
    assert accounts == [key, f"its own login, not to {key}", key]


def test_they_may_run_only_the_check_and_what_the_rules_add(cli, programs):
    rules = {"allow": "make *", "deny": "make deploy*"}
    for vendor in ("claude-code", "opencode"):
        programs.install(vendor, writes("a"))
        cli.run(TASK, "--worker", vendor, check="true", workers={vendor: rules})

    assert json.loads(option(programs.starts("claude-code")[0], "--settings"))["permissions"] == {
        "allow": ["Bash(true)", "Bash(true *)", "Bash(make *)"],
        "deny": ["Bash(make deploy*)"],
    }
    bash = json.loads(programs.starts("opencode")[0]["env"]["OPENCODE_PERMISSION"])["bash"]
    assert list(bash) == ["*", "true", "true *", "make *", "make deploy*"]
    assert list(bash.values()) == ["deny", "allow", "allow", "allow", "deny"]


def test_it_runs_in_one_sandbox_with_its_state(cli, repo, programs, home, backend):  # noqa: F811
    touches = f"a {repo.path}/outside ~/elsewhere ~/.codex/state"
    programs.install("codex", writes(touches), writes("a"))
    ran = cli.run(TASK, "--worker", "codex", sandbox_writable=[str(programs.folder)])
    assert ran.statuses == {"a": "merged"} and (home / ".codex/state").exists()
    assert not (repo.path / "outside").exists() and not (home / "elsewhere").exists()

    cli.run(TASK, "--worker", "codex", "--sandbox", "off")
    own = [option(start, "--sandbox") for start in programs.starts("codex")]
    assert own == ["danger-full-access", "workspace-write"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"worker": "opencode"}, "`opencode`, which is not on PATH"),
        ({"worker": "claude"}, "claude-code"),
        ({"workers": {"codex": {"deny": "rm *"}}}, "cannot be held to `ask` and `deny`"),
        ({"workers": {"codex": {"model": "anthropic:x"}}}, "cannot be told to use anthropic:x"),
        ({"workers": {"x": {"agent": "codex", "command": "y"}}}, "only one of"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(cli, programs, settings, complaint):
    programs.install("codex")
    ran = cli.run(TASK, **{"worker": "codex", **settings})
    assert ran.code == 2 and complaint in ran.err


def test_the_status_is_true_whatever_it_prints(cli, programs, vendor, monkeypatch):
    monkeypatch.setattr(transcript, "EXIT_SECONDS", 0.1)
    done = stream(vendor, "done")
    noise = 'Warning: \0\n[1]\n{"type": "result"\n{"type": "step_finish", "part": 3}\n'
    error = re.sub("(?i)401|unauthorized|x-api-key", "400", stream(vendor, "wrong-key"))
    if vendor == "claude-code":
        error = done.replace('"is_error": false', '"is_error": true')
    steps = {
        "error": {"prints": error},
        "garbage": {"prints": "Hello!\n"},
        "noisy": {"prints": noise + done},
        "huge": {"prints": done.replace("Wrote b.", "x" * 10_000_000)},
        "lingering": {"prints": done, "lingers": True},
        "crash": {"prints": done, "exits": 3},
        "gave-up": {"prints": done.replace("Wrote b.", "GAVE UP: No way.")},
    }
    programs.install(vendor, *({"runs": f"touch {id}", **steps[id]} for id in steps), "done")
    tasks = {id: {"prompt": "Do."} for id in [*steps, "idle"]}
    ran = cli.run(tasks, "--worker", vendor, "--jobs", 1)

    expected = dict.fromkeys(tasks, "failed") | {"idle": "empty"}
    assert ran.statuses == expected | dict.fromkeys(("noisy", "huge", "lingering"), "merged")
    assert "Hello!" in ran.tasks["garbage"]["reason"] and len(ran.out) < 50_000


def test_a_program_that_says_nothing_times_out(cli, programs):
    programs.install("codex", {"lingers": True})
    ran = cli.run({"a": {"prompt": "Do.", "timeout": 0.5}}, "--worker", "codex")
    assert (ran.statuses, ran.tasks["a"]["stop"]) == ({"a": "failed"}, "timeout")


def test_a_line_with_no_end_is_not_kept(monkeypatch):
    monkeypatch.setattr(run, "LONGEST_LINE", 5)
    lines = run.Splitter((seen := []).append)
    for chunk in (b"a\nb", b"c\n1234", b"5678", b"9\nlast"):
        lines.feed(chunk)
    lines.flush()
    assert seen == [b"a", b"bc", b"last"]


def test_an_agent_gets_the_guides_that_it_does_not_load_by_itself(cli, repo, programs, vendor):
    guides = {"AGENTS.md": "ONE @more.md", "more.md": "TWO", "CLAUDE.md": "THREE"}
    repo.commit(guides | {"pay/CLAUDE.md": "Integers.", ".gitignore": "*.local.md"})
    repo.write({"CLAUDE.local.md": "FOUR"})
    programs.install(vendor, writes("a"))
    cli.run(TASK, "--worker", vendor)
    prompt = programs.starts(vendor)[0]["stdin"]
    assert prompt.count("ONE") == (0 if vendor == "codex" else 1)
    assert [prompt.count(word) for word in ("TWO", "THREE", "FOUR", "pay/CLAUDE.md")] == [1] * 4
    assert "@more.md" not in prompt  # Claude Code would attach that file a second time
