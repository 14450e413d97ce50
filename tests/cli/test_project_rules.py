"""A project's own guidance for agents, and what a run does with it."""

import json

import pytest

from tests.support.anthropic_server import results_of, tools_of, use
from tests.support.cli import said_last

TASK = {"a": {"prompt": "Go.", "read_only": True}}


@pytest.fixture
def system(cli, repo, anthropic):
    def of(files):
        repo.commit(files)
        anthropic.script = lambda body: "Done."
        assert cli.run(TASK).code == 0
        return json.dumps(anthropic.requests[0]["system"])

    return of


def test_every_guide_at_the_root_is_read_once_with_its_imports(system):
    said = system(
        {
            "AGENTS.md": "ONE",
            "CLAUDE.md": "\ufeff@AGENTS.md\r\nSee @docs/two.md.\r\n",
            "docs/two.md": "TWO @three.md @../CLAUDE.md",
            "docs/three.md": "THREE",
            ".claude/CLAUDE.md": "ONE",
            ".claude/rules/api/style.md": "FOUR",
        }
    )
    assert [said.count(word) for word in ("ONE", "TWO", "THREE", "FOUR")] == [1, 1, 1, 1]


def test_code_addresses_and_files_outside_the_repository_are_not_imported(system, tmp_path):
    (tmp_path / "outside").write_text("HIDDEN")
    guide = f"`see @a`\n```\n@a\n```\nme@a @{tmp_path}/outside @.git @{'x' * 300} KEPT"
    said = system({"CLAUDE.md": guide, "a": "HIDDEN"})
    assert "KEPT" in said and "HIDDEN" not in said and "gitdir" not in said


def test_a_guide_that_there_is_no_room_for_is_named(system):
    said = system({"AGENTS.md": "word " * 60_000, ".claude/rules/late.md": "LATE"})
    assert "Read them: .claude/rules/late.md" in said and len(said) < 70_000


def test_hundreds_of_rules_have_a_bounded_size_and_those_for_all_files_come_first(system):
    rules = {
        f".claude/rules/{n}.md": f"---\npaths: {n}/**\n---\n{'word ' * 99}" for n in range(900)
    }
    said = system(rules | {".claude/rules/z.md": "ALWAYS"})
    assert "ALWAYS" in said and len(said) < 70_000


def test_guides_are_read_by_the_rules_of_their_own_tools(system):
    guide = "@1.md **@my\\ doc.md#part** ``a ` @no.md ``\n\n<!-- HIDDEN @no.md -->\n\n    @no.md\n"
    said = system(
        {"CLAUDE.md": guide, "my doc.md": "SPACED", "no.md": "HIDDEN"}
        | {"AGENTS.override.md": "OVERRIDE", "AGENTS.md": "HIDDEN"}
        | {f"{n}.md": f"HOP{n} @{n + 1}.md" for n in range(1, 6)}
    )
    assert all(word in said for word in ("SPACED", "OVERRIDE", "HOP4"))
    assert not any(word in said for word in ("HIDDEN", "HOP5", "@1.md"))


def test_untracked_guides_are_given_and_never_committed(cli, repo, anthropic):
    ignored = "CLAUDE.local.md\n.claude/\n.env\nvendor/\nnotes/\n"
    repo.commit({".gitignore": ignored, "CLAUDE.md": "ONE", "pay/sum.py": ""})
    repo.write(
        {"CLAUDE.md": "HIDDEN", ".env": "HIDDEN", "vendor/AGENTS.md": "HIDDEN"}
        | {"CLAUDE.local.md": "TWO @notes/a.md @.env", "notes/a.md": "THREE"}
        | {".claude/rules/a.md": "FOUR", "AGENTS.md": "FIVE", "pay/CLAUDE.local.md": "SIX"}
    )
    work = use("bash", command="echo x > new.txt && git add --all --force")
    anthropic.script = lambda body: work if len(body["messages"]) == 1 else "Done."
    head = cli.run({"a": {"prompt": "Go."}}).json["head"]
    said = json.dumps(anthropic.requests[0]["system"])
    assert [said.count(word) for word in ("ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX")] == [1] * 6
    assert "HIDDEN" not in said and "for the files in pay" in said
    assert set(repo.files(head)) - set(repo.files("HEAD")) == {"new.txt"}


def test_reading_a_file_names_the_guides_of_its_folders(cli, repo, anthropic):
    repo.commit({"AGENTS.md": "All.", "pay/AGENTS.md": "Integers.", "pay/in/sum.py": "x = 1\n"})
    reads = [use("read", path=path) for path in ("pay/in/sum.py", "pay/AGENTS.md")]
    anthropic.script = lambda body: reads if len(body["messages"]) == 1 else "Done."
    cli.run(TASK)
    code, guide = results_of(anthropic.requests[-1])
    assert "pay/AGENTS.md" in str(code) and "pay/AGENTS.md" not in str(guide)


@pytest.mark.parametrize(
    ("settings", "is_said"),
    [('{"permissions": {"deny": ["Read(./.env)"]}}', True), ("{", True), ('{"env": {}}', False)],
)
def test_a_run_says_that_project_deny_rules_do_not_bind(cli, repo, anthropic, settings, is_said):
    anthropic.script = lambda body: "Done."
    repo.commit({".claude/settings.json": settings})
    assert ("do not bind workers" in cli.run(TASK).err) == is_said
    assert "do not bind" not in cli.run({"a": "true"}).err


def test_many_named_workers_share_two_tools(cli, repo, anthropic):
    def expert(number):
        return f"---\ndescription: {'Knows a part. ' * 30}\n---\nYou are number {number}.\n"

    def script(body):
        if "You are number 7." in json.dumps(body["system"]):
            return "Seven here."
        if "You are number 150." in json.dumps(body["system"]):
            return "Finished by 150."
        turns = [("ask_worker", "expert7"), ("ask_worker", "expert-7"), ("hand_off", "expert-150")]
        tool, worker = turns[len(body["messages"]) // 2]
        return use(tool, worker=worker, prompt="Help.")

    repo.commit({f".claude/agents/expert-{n}.md": expert(n) for n in range(200)})
    anthropic.script = script
    assert cli.run(TASK).tasks["a"]["summary"] == "Finished by 150."
    first, mistyped, _, answered, _ = anthropic.requests
    assert len(tools_of(first)) < 10 and len(json.dumps(first)) < 20_000
    assert "Did you mean 'expert-7'?" in said_last(mistyped) and "Seven here" in said_last(answered)
