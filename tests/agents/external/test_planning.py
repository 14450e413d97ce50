"""Another agent as the planner, and the offer to someone who has no key."""

import json
import os
import pty
from contextlib import suppress

import pytest

from braidwork import Agent, Coder, External, Run, UserError, orchestrate, run
from braidwork.orchestrator.config.plan import read_plan
from braidwork.testing import ScriptedModel, call
from tests.agents.external.recordings import stream
from tests.support.sandboxes import backend  # noqa: F401

WORK = {"runs": "touch a", "plays": "done"}


def says(answer):
    return {"prints": stream("codex", "summary").replace('"It is in."', json.dumps(answer))}


def plans(*tasks):
    return says(json.dumps({"tool": "run_plan", "arguments": {"tasks": tasks}}))


def test_it_plans_read_only_and_hears_how_the_plan_went(cli, programs, vendor):
    programs.install(vendor, "plan", dict(WORK), "summary")
    ran = cli("run", "Make a", "--worker", vendor, "--json")

    assert (ran.code, ran.statuses, ran.json["summary"]) == (0, {"a": "merged"}, "It is in.")
    planning, _, closing, verifying = programs.starts(vendor)
    assert "The goal to verify:\nMake a" in verifying["stdin"]
    assert "Make a" in planning["stdin"] and "- coder:" not in planning["stdin"]
    assert closing["stdin"].startswith("1 of 1 tasks are done")
    limits = [*planning["argv"], planning["env"].get("OPENCODE_PERMISSION", "")]
    assert {"Read,Glob,Grep", "read-only"} & set(limits) or '"edit": "deny"' in limits[-1]


@pytest.mark.anyio
async def test_a_program_uses_its_own_worker_and_then_a_team(repo, programs, caplog):
    mine = Coder(Agent("mine", model=ScriptedModel([call("write", path="own", content=""), "OK."])))
    plan = {"tasks": [{"id": "own", "prompt": "...", "worker": "mine"}]}
    job = await Run.create(repo.path, plan=plan, workers={"mine": mine}, check="true")
    report = await job.execute(on_event=print)
    with pytest.raises(UserError, match="Did you mean 'own'"):
        await job.accept(without=["onw"])
    assert (await job.accept(without=["docs"])).tasks == ("own",)
    assert "no task docs to leave out" in caplog.text
    assert (await (await Run.open(repo.path, report.run)).stop()).accepted

    programs.install("claude-code", "plan", dict(WORK), "summary")
    team = orchestrate(External("claude-code"), repo=repo.path, check="true")
    result = await run(team, "Retry failed requests")
    assert (result.stop, result.output.summary) == ("done", "It is in.")
    assert result.usage.tokens == result.output.usage.tokens > 0


def test_another_agent_verifies_and_is_reminded_of_its_verdict(cli, programs):
    verdict = {"met": False, "missing": ["b"], "evidence": "I ran ls."}
    programs.install(
        "codex", "summary", says(json.dumps({"tool": "verdict", "arguments": verdict}))
    )
    ran = cli.run({"a": {"command": "touch a", "done_when": "b exists"}}, "--verifier", "codex")

    assert (ran.statuses, ran.tasks["a"]["verdict"]) == ({"a": "rejected"}, verdict)
    first, second = programs.starts("codex")
    assert "- b exists" in first["stdin"] and "read-only" not in first["argv"]
    assert "Call verdict" in second["stdin"]


def test_a_bad_plan_goes_back_with_the_reason(cli, programs):
    task = {"id": "a", "prompt": "Do."}
    bad = [says('{"tool": "run_plan", "arguments": {'), plans(task | {"worker": "opencode"})]
    programs.install("codex", *bad, plans(task), dict(WORK), *[plans(task | {"command": "x"})] * 3)
    ran = cli("run", "Go", "--worker", "codex", "--json")

    told = [start["stdin"] for start in programs.starts("codex")]
    assert "not valid JSON" in told[1] and "no worker opencode" in told[2]
    assert "command: Extra" in told[-1] and (ran.statuses, len(told)) == ({"a": "merged"}, 7)


def test_the_sandbox_keeps_a_planner_from_writing(cli, programs, tmp_path, backend, monkeypatch):  # noqa: F811
    monkeypatch.setenv("BRAIDWORK_SANDBOX_WRITABLE", str(programs.folder))
    programs.install("codex", {"runs": f"touch x || touch {programs.folder}/no", "plays": "plan"})
    assert cli("plan", "Go", "-o", tmp_path / "plan.toml", "--worker", "codex").code == 0
    plan = read_plan(tmp_path / "plan.toml")
    assert (plan.worker, plan.tasks[0].id) == ("codex", "a") and (programs.folder / "no").exists()


def test_one_agent_plans_for_another(cli, programs):
    programs.install("claude-code", "plan", "summary")
    programs.install("codex", dict(WORK))
    ran = cli("run", "Go", "--planner", "claude-code", "--worker", "codex", "--json")
    assert ran.statuses == {"a": "merged"} and len(programs.starts("claude-code")) == 3


def test_with_no_key_and_no_terminal_it_names_the_flags(cli, programs):
    assert "--worker" not in cli("run", "Go").err
    programs.install("codex")
    ran = cli("run", "Go")
    assert ran.code == 2 and "`--worker codex --planner codex`" in ran.err
    assert "ANTHROPIC_API_KEY" in ran.err and programs.starts("codex") == []


def test_with_no_key_at_a_terminal_it_offers_the_agent(cli, programs):
    programs.install("codex", "plan", dict(WORK), "summary")
    ours, theirs = pty.openpty()
    process = cli.spawn("run", "Go", "--json", stdin=theirs, stderr=theirs)
    os.close(theirs)
    for question in (b"with codex, billed to its own login?", b"Run this plan?"):
        screen = b""
        while question not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"y\n")
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while terminal.read(4096):
            pass
    assert cli.finish(process).statuses == {"a": "merged"}


def test_doctor_knows_them(cli, programs, monkeypatch):
    def finding(name):
        return next(one for one in cli("doctor", "--json").json["findings"] if one["name"] == name)

    monkeypatch.setenv("BRAIDWORK_WORKER", "codex")
    assert finding("agents")["state"] == "problem"
    programs.install("codex")
    assert finding("agents")["detail"] == "on PATH: codex (billed to its own login)"
    assert finding("keys")["state"] == "ok"
