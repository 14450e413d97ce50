"""Agents that speak ACP, and command templates."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from braidwork.agents.external import acp

TASK = {"a": {"prompt": "Write a."}}


def acp_agent(calls):
    argument = calls if isinstance(calls, str) else json.dumps(calls)
    return shlex.join([sys.executable, str(Path(__file__).with_name("acp_agent.py")), argument])


def command(text):
    return {"kind": "execute", "raw_input": {"command": text}}


def run(cli, tasks=TASK, check="", **worker):
    return cli.run(tasks, "--worker", "own", workers={"own": worker}, check=check)


def test_an_acp_agents_requests_meet_the_rules_and_its_session_is_loaded(cli):
    calls = {
        "test": command("make test"),
        "push": command("make test && git push"),
        "edit": {"kind": "edit", "locations": [{"path": "src/new.py"}]},
    }
    check = "test ! -e edit || test -e loaded"
    ran = run(cli, check=check, acp=acp_agent(calls), deny="git push*")
    assert (ran.statuses, ran.tasks["a"]["files"]) == ({"a": "merged"}, ["edit", "loaded", "test"])
    assert ran.tasks["a"]["summary"] == "All done.\n\nRepair: All done."
    assert (ran.json["usage"]["input_tokens"], ran.json["usage"]["cost_usd"]) == (240, None)


@pytest.mark.parametrize(
    ("call", "answer", "files"),
    [
        (command("git push"), "approve", ["call", "loaded"]),
        ({"kind": "edit", "locations": [{"path": "../outside"}]}, "deny", ["loaded"]),
        ({"kind": "delete"}, "deny", ["loaded"]),
    ],
)
def test_what_the_rules_leave_open_waits_for_a_person(cli, call, answer, files):
    assert run(cli, acp=acp_agent({"call": call}), ask="git push*").code == 3
    assert cli(answer).code == 0
    assert cli("resume", "--json").tasks["a"]["files"] == files


def test_an_acp_agent_with_no_login_stops_the_run(cli):
    ran = run(cli, acp=acp_agent("logged-out"))
    assert (ran.json["status"], ran.tasks["a"]["stop"]) == ("stopped", "blocked")


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("sh -c 'echo Hello; cat > /dev/null'", "does not answer as an ACP agent does"),
        ("sh -c 'echo Unknown flag >&2'", "exited 0 without a result: Unknown flag"),
    ],
)
def test_a_program_that_does_not_speak_acp_fails(cli, monkeypatch, program, reason):
    monkeypatch.setattr(acp, "GREETING_SECONDS", 0.5 if "cat" in program else 60)
    ran = run(cli, acp=program)
    assert ran.statuses == {"a": "failed"} and reason in ran.tasks["a"]["reason"]


@pytest.mark.parametrize("way", ["acp", "command"])
def test_a_program_that_setup_did_not_make_stops_the_run_with_a_remedy(cli, way):
    ran = cli.run(TASK, worker="own", workers={"own": {way: "tools/missing"}}, setup="true")
    assert ran.json["status"] == "stopped" and "Cannot start `tools/missing`" in ran.json["reason"]


@pytest.mark.parametrize("way", ["acp", "command"])
@pytest.mark.parametrize(
    "program", ["missing", "/no/such/program", "/usr/bin", "tools/missing", "./README.md", "./new"]
)
def test_a_missing_program_is_refused_before_a_run_is_made(cli, repo, way, program):
    repo.write({"new": "#!/bin/sh\n"})
    (repo.path / "new").chmod(0o755)
    ran = run(cli, **{way: program})
    assert ran.code == 2 and f"runs `{program}`, which is not" in ran.err
    assert cli("status").code == 2 and not repo.refs("refs/heads/braidwork")


@pytest.mark.parametrize("source", ["commit", "link", "include", "setup", "task"])
def test_a_program_that_the_worktree_will_have_is_not_refused(cli, repo, source):
    make = "mkdir -p bin; printf '#!/bin/sh\\ntouch a' > bin/tool; chmod +x bin/tool"
    tasks, program = TASK, "alias/tool" if source == "link" else "./bin/tool"
    if source == "task":
        tasks = {"make": make, "a": {**TASK["a"], "needs": "make"}}
    elif source != "setup":
        subprocess.run(f"{make}; ln -s bin alias", shell=True, check=True)
        ignored = {".gitignore": "bin", ".worktreeinclude": "bin"}
        repo.commit(ignored if source == "include" else {})
    setup = make if source == "setup" else None
    ran = cli.run(tasks, worker="own", workers={"own": {"command": program}}, setup=setup)
    assert (ran.code, ran.tasks["a"]["files"]) == (0, ["a"])


def test_the_missing_extra_names_itself(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, acp.__name__)
    monkeypatch.setitem(sys.modules, "acp", None)
    ran = run(cli, acp="sh")
    assert ran.code == 2 and "braidwork[acp]" in ran.err


def test_a_templates_prompt_stays_text(cli, programs, repo, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "wanted")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not wanted")
    programs.install("tool", {"runs": "touch a", "prints": "Made a."})
    prompt = """'; touch oops; "$(touch oops)" `touch oops` {prompt}"""
    tasks = {"a": {"prompt": prompt}}
    ran = run(cli, tasks, command="tool --yes --message={prompt}", keys="OPENAI_API_KEY")

    assert (ran.tasks["a"]["files"], ran.tasks["a"]["summary"]) == (["a"], "Made a.")
    (start,) = programs.starts("tool")
    assert start["argv"][1].endswith(prompt) and start["stdin"] == ""
    assert [name for name in start["env"] if name.endswith("API_KEY")] == ["OPENAI_API_KEY"]
    assert ran.json["usage"]["estimated"] and ran.json["usage"]["cost_usd"] is None


@pytest.mark.parametrize(
    ("template", "status"),
    [
        ("sh -c 'grep \"Write a\" > a'", "merged"),
        ("sh -c 'echo Error: no good'", "empty"),
        ("sh -c 'touch a; read answer' sh {prompt}", "failed"),
        ("sh -c 'touch a; head -c 10000000 /dev/zero'", "merged"),
    ],
)
def test_a_templates_status_comes_from_its_exit_code_and_its_diff(cli, template, status):
    assert run(cli, command=template).statuses == {"a": status}


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("sh -c 'tool {prompt}'", "an argument by itself"),
        ("bash -lc {prompt}", "an argument by itself"),
        ("tool {prompt} | tee log", "no shell runs it"),
        ("tool 'open", "No closing quotation"),
        ("", "must start with a program"),
    ],
)
def test_a_template_that_would_need_a_shell_is_refused(cli, template, complaint):
    ran = run(cli, command=template)
    assert ran.code == 2 and complaint in ran.err
