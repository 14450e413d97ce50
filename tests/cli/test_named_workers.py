import pytest

from tests.support.anthropic_server import prompt_of, tools_of, turn_of, use
from tests.support.cli import said_last

REVIEWER = """\
---
name: reviewer
description: Use it to review. Example: user: "check this"
tools: Read, Grep, Glob, Bash(git diff:*), mcp__github__issues
disallowedTools:
  - Bash(git diff --no-index*)
model: haiku
maxTurns: 7
color: blue
hooks:
  PreToolUse: [{command: ./never-run.sh}]
---

You review code.
"""


@pytest.fixture
def workers(cli):
    return lambda *flags: cli.run({"a": "true"}, "--dry-run", *flags).json["workers"]


@pytest.mark.parametrize("text", [REVIEWER, "\ufeff" + REVIEWER.replace("\n", "\r\n")])
def test_an_agent_file_is_a_named_worker(repo, workers, text):
    repo.write({".claude/agents/team/r.md": text, ".claude/agents/README.md": "Our agents."})
    assert workers() == {
        "reviewer": {
            "description": 'Use it to review. Example: user: "check this"',
            "instructions": "You review code.",
            "model": "anthropic:claude-haiku-5-5",
            "max_turns": 7,
            "tools": ["read", "search", "bash"],
            "allow": ["git diff *"],
            "deny": ["git diff --no-index*"],
            "file": ".claude/agents/team/r.md",
        }
    }
    assert "model" not in workers("--model", "openai:local")["reviewer"]


def test_tools_can_be_taken_away_and_the_settings_file_wins(repo, workers):
    text = (
        "---\ndescription: >\n  Two\n  lines\nmodel: inherit\ndisallowedTools: [Write, Task]\n---\n"
    )
    repo.write({".claude/agents/a.md": text, ".claude/agents/b.md": text})
    repo.write({"braidwork.toml": '[workers.b]\ndescription = "Mine"'})
    found = workers()
    assert (found["a"]["description"], found["a"]["tools"]) == (
        "Two lines",
        ["read", "edit", "search", "bash"],
    )
    assert found["b"] == {"description": "Mine"}


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ("tools: Read, Edit(docs/**), NotebookEdit", "read"),
        ("tools: LS, Grep", "search"),
        ("tools: []", ""),
        ("tools:\n  read: true\n  write: false", "read"),
        ("tools:\ndisallowedTools: Bash", "read write edit search delegate"),
        ("tools: All tools\ndisallowedTools: NotebookEdit, Task", "read write edit search bash"),
        ("disallowedTools: Write(.env), Edit(.env), Agent", "read search bash"),
    ],
)
def test_it_has_the_tools_that_its_file_gives_and_no_more(repo, workers, keys, tools):
    repo.write({".claude/agents/a.md": f"---\n{keys}\n---\n"})
    assert workers()["a"]["tools"] == tools.split()


@pytest.mark.parametrize("model", ["us.anthropic.claude-opus-v1:0", "qwen:7b"])
def test_a_model_that_is_not_ours_to_call_is_the_runs(repo, workers, model):
    repo.write({".claude/agents/a.md": f"---\nmodel: {model}\n---\n"})
    assert "model" not in workers()["a"]


def test_two_files_for_one_name_are_refused(cli, repo):
    repo.write({".claude/agents/a.md": "---\nname: b\n---\n", ".claude/agents/b.md": "---\n---\n"})
    ran = cli.run({"a": "true"})
    assert ran.code == 2 and all(words in ran.err for words in ("a.md", "b.md", "another `name`"))


def test_a_bad_value_names_its_file(cli, repo):
    repo.write({".claude/agents/a.md": "---\nmaxTurns: many\n---\n"})
    ran = cli.run({"a": "true"})
    assert ran.code == 2 and "a.md: max_turns: 'many'" in ran.err


def test_the_planner_assigns_them_and_a_coder_calls_them_under_its_own_rules(cli, repo, anthropic):
    repo.write(
        {".claude/agents/r.md": REVIEWER, "braidwork.toml": 'workers.coder.deny = "*secret*"'}
    )
    tasks = [
        {"id": "look", "prompt": "Look.", "worker": "reviewer", "read_only": True},
        {"id": "a", "prompt": "Write.", "needs": ["look"]},
    ]
    peek = use("bash", command="git diff secret")

    def script(body):
        if "run_plan" in tools_of(body):
            return [use("run_plan", tasks=tasks), "Done."][turn_of(body)]
        if "You review code." in body["system"][0]["text"]:
            turns = (
                ["Fine."]
                if "Look." in prompt_of(body)
                else [[use("read", path="a"), peek], "Good."]
            )
        else:
            turns = [
                use("write", path="a", content="new"),
                use("reviewer", prompt="Review a."),
                "Done.",
            ]
        return turns[turn_of(body)]

    anthropic.script = script
    assert cli("run", "Go", "--verify=off", "--json").statuses == {"look": "empty", "a": "merged"}
    planner, look, coder, *_, reviewed, answered, _ = anthropic.requests
    assert "- reviewer: Use it to review." in planner["system"][0]["text"]
    assert (look["model"], tools_of(look)) == (
        "claude-haiku-5-5",
        ["read", "search", "bash", "give_up"],
    )
    assert {"reviewer", "handoff_to_reviewer"} <= set(tools_of(coder))
    assert said_last(reviewed) == "1\tnew\nThe user's rules forbid this command, so it was not run."
    assert said_last(answered) == "Good."
