"""`External` as a worker in Python, on both event loops."""

import json
from pathlib import Path

import anyio
import pytest

from braidwork import (
    Agent,
    Budget,
    External,
    as_tool,
    events,
    fork,
    graph,
    handoff,
    run,
    worktree,
)
from braidwork.orchestrator.config.settings import NamedWorker
from braidwork.testing import ScriptedModel, call
from tests.agents.external.test_any_program import acp_agent, command
from tests.agents.external.test_vendors import KEYS, log_in, option, session_of, writes
from tests.support.processes import is_alive

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (path := tmp_path.resolve() / "current").mkdir()
    monkeypatch.chdir(path)
    return path


async def test_with_no_workspace_it_answers_read_only(programs, vendor, folder):
    programs.install(vendor, "done")
    seen = []
    worker = External(vendor, instructions="Be brief.", allow="*")
    result = await run(worker, "Why?", on_event=seen.append)

    assert (result.stop, result.output, result.usage.input_tokens) == ("done", "Wrote b.", 240)
    turns = [event for event in seen if isinstance(event, events.Turn)]
    assert sum(turn.token_delta for turn in turns) == result.usage.tokens
    (start,) = programs.starts(vendor)
    assert start["cwd"] == str(folder) and "worktree" not in start["stdin"]
    assert start["stdin"].startswith("Be brief.") and start["stdin"].endswith("Why?")
    if vendor == "claude-code":
        assert option(start, "--tools") == "Read,Glob,Grep"
    elif vendor == "codex":
        assert option(start, "--sandbox") == "read-only"
        assert "--skip-git-repo-check" in start["argv"]
    else:
        permissions = json.loads(start["env"]["OPENCODE_PERMISSION"])
        assert (permissions["edit"], permissions["bash"]) == ("deny", {"*": "deny"})


async def test_an_acp_agent_with_no_workspace_is_kept_out_of_the_current_folder(folder, tmp_path):
    calls = {"look": {"kind": "read"}, "build": command("make")}  # a yes makes it write a file
    script = f'pwd > {tmp_path}/cwd; exec "$@"'
    seen = []
    worker = External(acp=f"sh -c '{script}' sh {acp_agent(calls)}")
    result = await run(worker, "Why?", on_event=seen.append)

    assert (result.output, result.usage.tokens) == ("All done.", 130)
    stops = [e.stop_reason for e in seen if isinstance(e, events.Turn) and e.tool_name]
    assert stops == ["tool_use", "tool_error"]
    assert not list(folder.iterdir()) and not Path((tmp_path / "cwd").read_text().strip()).exists()


@pytest.mark.usefixtures("no_gateway")
async def test_a_login_is_not_overridden_by_a_key(programs, vendor, home, monkeypatch):
    programs.install(vendor, "done", "done")
    log_in(home, vendor)
    monkeypatch.setenv(KEYS[vendor], "dummy")
    await run(External(vendor), "Why?")
    await run(External(vendor, keys=KEYS[vendor]), "Why?")
    assert [KEYS[vendor] in start["env"] for start in programs.starts(vendor)] == [False, True]


async def test_its_history_resumes_the_session(programs, vendor):
    programs.install(vendor, "done", "repair")
    first = await run(External(vendor), "Why?")
    assert (await run(first.last_worker, "And?", history=first.history)).ok
    assert session_of(vendor, "done") in programs.starts(vendor)[1]["argv"]


async def test_as_a_tool_it_spends_the_callers_budget(programs):
    programs.install("codex", "done")
    model = ScriptedModel([call("codex", prompt="Why?"), "Never reached."])
    lead = Agent("lead", model=model, tools=[as_tool(External("codex"))])
    result = await run(lead, "Go.", budget=Budget(turns=2))
    assert result.stop == "max_turns" and result.usage.input_tokens >= 240


async def test_it_takes_a_handoff_and_nests_in_patterns(programs):
    programs.install("codex", "done", "summary", "summary")
    codex = External("codex")
    model = ScriptedModel([call("handoff_to_codex", prompt="Why?")])
    triage = Agent("triage", model=model, tools=[handoff(codex, history=True)])
    result = await run(graph([triage, fork(codex, choose="all")], {"triage": "codex"}), "Go.")
    assert [one.output for one in result.output] == ["It is in."] * 2
    assert "Wrote b." in programs.starts("codex")[-1]["stdin"]


async def test_in_a_worktree_it_edits_files(programs, vendor, repo):
    programs.install(vendor, writes("a"))
    calls = {"built": command("make"), "pushed": command("git push")}
    tasks = {"a": "Write a.", "b": (External(acp=acp_agent(calls), deny="git push*"), "Build.")}
    result = await run(worktree(External(vendor), tasks, repo=repo.path), "Go.")
    assert result.ok and repo.files(result.output.branch) == ["README.md", "a", "built"]
    assert result.usage.input_tokens == 240 + 120 and repo.git("status", "--short") == ""


async def test_cancelling_ends_the_program_and_its_children(programs, tmp_path):
    pid = tmp_path / "pid"
    runs = f"sleep 1000 & echo $! > {pid}.new; mv {pid}.new {pid}"
    programs.install("codex", {"runs": runs, "lingers": True})
    async with anyio.create_task_group() as group:
        group.start_soon(run, External("codex"), "Why?")
        while not pid.exists():
            await anyio.sleep(0.01)
        group.cancel_scope.cancel()
    assert not is_alive(int(pid.read_text()))


@pytest.mark.parametrize(
    ("worker", "words"),
    [
        (External("opencode"), "runs `opencode`, which is not on PATH. Install it"),
        (External("codex"), "Give it a `model`, or limit its time"),
        (External("codex", model="openai:unlisted"), "price of openai:unlisted is not known"),
        (External(acp="sh"), "sh does not report its cost. Remove the limit"),
        (External("codex", deny="rm *"), "`codex` cannot enforce that limit"),
    ],
)
async def test_what_cannot_run_is_blocked_before_it_starts(programs, worker, words):
    programs.install("codex")
    result = await run(worker, "Why?", budget=Budget(usd=1))
    assert result.stop == "blocked" and words in result.error and not programs.starts("codex")


async def test_a_priced_model_is_charged_in_dollars(programs):
    programs.install("codex", "done")
    result = await run(External("codex", model="openai:gpt-5"), "Why?", budget=Budget(usd=1))
    assert result.ok and result.usage.cost_usd > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "claude"}, "Name one of 'claude-code', 'codex', 'opencode'"),
        ({}, "Name one of"),
        ({"agent": "codex", "acp": "x"}, "pass only acp="),
        ({"acp": "x | y"}, "no shell runs it"),
        ({"agent": "codex", "state": "here"}, "must start with / or ~"),
        ({"agent": "codex", "max_turns": 0}, "above zero"),
        ({"agent": "codex", "model": "gpt-5"}, "gpt-5"),
    ],
)
def test_bad_options_raise_at_once(options, words):
    with pytest.raises(ValueError, match=words):
        External(**options)


def test_its_table_has_the_given_keys_of_a_named_worker():
    worker = External(acp="/bin/gemini --acp", deny="rm *", state=[Path("/s")], max_turns=3)
    table = {"acp": "/bin/gemini --acp", "deny": ["rm *"], "state": ["/s"], "max_turns": 3}
    assert (worker.name, worker.as_table()) == ("gemini", table)
    assert NamedWorker(**table).is_external
    assert vars(worker).keys() - {"name"} <= NamedWorker.model_fields.keys()
