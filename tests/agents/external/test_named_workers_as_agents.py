"""Named workers in a run on another agent, and a change of agent on the way."""

import json

import pytest

from tests.agents.external.test_planning import plans
from tests.agents.external.test_vendors import TASK, option, writes
from tests.support.anthropic_server import use

REVIEWER = """\
---
name: reviewer
tools: Read, Grep, Bash(git diff:*)
model: haiku
maxTurns: 7
---
You review code.
"""
REVIEW = {"a": {"prompt": "Look.", "worker": "reviewer"}}


@pytest.fixture
def reviewer(repo):
    repo.write({".claude/agents/r.md": REVIEWER})


def test_claude_code_is_a_files_worker_within_its_limits(cli, programs, anthropic, reviewer):
    programs.install("claude-code", writes("a"))
    own = {"claude-code": {"allow": "*", "deny": "git diff secret*"}}
    ran = cli.run(REVIEW, "--worker", "claude-code", check="true", workers=own)

    assert (ran.statuses, anthropic.requests) == ({"a": "merged"}, [])
    (start,) = programs.starts("claude-code")
    flags = ("--tools", "--permission-mode", "--max-turns", "--model")
    expected = ["Read,Glob,Grep,Bash", "dontAsk", "7", "claude-haiku-5-5"]
    assert [option(start, flag) for flag in flags] == expected
    assert json.loads(option(start, "--settings"))["permissions"] == {
        "allow": ["Bash(git diff *)"],
        "deny": ["Bash(git diff secret*)"],
    }
    assert "You review code." in start["stdin"] and "Run this" not in start["stdin"]


def test_no_tools_does_not_mean_all(cli, repo, programs):
    repo.write({".claude/agents/reviewer.md": "---\ntools: WebSearch\n---\n"})
    programs.install("claude-code", "done")
    cli.run(REVIEW, "--worker", "claude-code")
    assert option(programs.starts("claude-code")[0], "--tools") == ""


def test_opencode_is_a_files_worker_on_its_own_model(cli, programs, reviewer):
    programs.install("opencode", "done")
    cli.run(REVIEW, "--worker", "opencode", check="true")
    (start,) = programs.starts("opencode")
    may = json.loads(start["env"]["OPENCODE_PERMISSION"])
    assert (may["edit"], may["bash"]) == ("deny", {"*": "deny", "git diff *": "allow"})
    assert "--model" not in start["argv"]


@pytest.mark.parametrize(
    ("agent", "tools", "limit"),
    [
        ("codex", "Read, Grep", "its list of tools"),
        ("codex", "Read, Grep, Edit, Write, Bash(ls)", "a list of allowed commands"),
        ("opencode", "Read, Edit", "its list of tools"),
    ],
)
def test_an_agent_that_would_have_more_is_refused(cli, repo, programs, agent, tools, limit):
    repo.write({".claude/agents/reviewer.md": f"---\ntools: {tools}\n---\n"})
    programs.install(agent)
    ran = cli.run(REVIEW, "--worker", agent)
    assert ran.code == 2 and f"reviewer cannot be held to {limit}" in ran.err


def test_the_planner_is_offered_only_those_that_the_agent_can_be(cli, repo, programs, reviewer):
    repo.write(
        {
            ".claude/agents/writer.md": "---\nmodel: opus\n---\nYou write.",
            ".claude/agents/codex.md": "---\ntools: Bash\n---\nCall codex.",
            "braidwork.toml": "workers.coder.max_turns = 5\nworkers.dba.description = 'SQL'",
        }
    )
    plan = plans({"id": "a", "prompt": "Do.", "worker": "writer"})
    programs.install("codex", plan, writes("a"), "summary")
    ran = cli("run", "Go", "--worker", "codex", "--json")

    assert ran.statuses == {"a": "merged"} and "restrictions: codex-agent" in ran.err
    planning, working, *_ = programs.starts("codex")
    listed = planning["stdin"].partition("Workers (")[2].partition("\n\n")[0].splitlines()[1:]
    assert [line.partition(":")[0] for line in listed] == ["- codex", "- writer", "- dba"]
    assert "You write." in working["stdin"] and "--model" not in working["argv"]


def test_a_plan_for_a_program_that_is_missing_goes_back(cli, repo, programs):
    repo.write({"braidwork.toml": "workers.other.agent = 'opencode'"})
    task = {"id": "a", "prompt": "Do."}
    programs.install(
        "codex", plans(task | {"worker": "other"}), plans(task), writes("a"), "summary"
    )
    assert cli("run", "Go", "--worker", "codex", "--json").statuses == {"a": "merged"}
    assert "`opencode`, which is not on PATH" in programs.starts("codex")[1]["stdin"]


def test_a_table_with_a_model_stays_ours_and_needs_its_key_at_the_start(cli, repo, programs):
    repo.write({"braidwork.toml": "workers.dba.model = 'anthropic:claude-opus-5-5'"})
    programs.install("codex")
    ran = cli("run", "Go", "--worker", "codex")
    assert (ran.code, programs.starts("codex")) == (2, []) and "ANTHROPIC_API_KEY" in ran.err


def test_a_callers_allow_list_binds_another_agent(cli, programs, anthropic):
    programs.install("claude-code", writes("a"))
    turns = iter([use("helper", prompt="Do."), "Done."])
    anthropic.script = lambda body: next(turns)
    helper = {"agent": "claude-code", "allow": ["make test", "curl *"]}
    ran = cli.run(TASK, workers={"coder": {"allow": "make *"}, "helper": helper})
    assert ran.statuses == {"a": "merged"}
    settings = json.loads(option(programs.starts("claude-code")[0], "--settings"))
    assert settings["permissions"]["allow"] == ["Bash(make test)"]


def test_resume_gives_a_begun_task_to_the_new_agent(cli, programs):
    programs.install("claude-code", "wrong-key", "wrong-key")
    programs.install("codex", writes("a"))
    assert cli.run(TASK, "--worker", "claude-code").json["status"] == "stopped"
    assert cli("resume", "--worker", "codex", "--json").statuses == {"a": "merged"}
    assert len(programs.starts("claude-code")) == 1
    assert "Write a." in programs.starts("codex")[0]["stdin"]


def test_resume_gives_a_begun_task_to_our_coder(cli, programs, anthropic):
    programs.install("codex", "wrong-key", "wrong-key")
    turns = iter([use("write", path="a", content=""), "Done."])
    anthropic.script = lambda body: next(turns)
    assert cli.run(TASK, "--worker", "codex").json["status"] == "stopped"
    assert cli("resume", "--worker", "coder", "--json").statuses == {"a": "merged"}
    assert all(message["content"] for message in anthropic.requests[0]["messages"])
    assert "Write a." in json.dumps(anthropic.requests[0]["messages"])


def test_a_repositorys_choice_of_agent_is_shown(cli, repo, programs):
    repo.write({"braidwork.toml": "worker = 'claude-code'\nworkers.claude-code.allow = '*'"})
    programs.install("claude-code", writes("a"))
    shown = 'execute:\n  worker = "claude-code"\n  workers.claude-code.allow = ["*"]'
    assert shown in cli.run(TASK).err
