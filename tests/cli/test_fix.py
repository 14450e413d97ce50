"""The `fix` and `generated` settings, and what a run says of hooks and linters."""

import json
import os

import pytest

from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from tests.support.anthropic_server import prompt_of, use
from tests.support.cli import Terminal, by_task

# Like pre-commit, it exits 1 if it has changed a file.
FORMAT = "files=$(grep -l ugly *.txt) || exit 0; sed -i s/ugly/neat/ $files; exit 1"
INDEX = "cat parts/* > out/index; ls parts | wc -l > out/count"


def test_a_task_is_fixed_in_its_own_commit_and_nothing_else_is(cli, repo):
    repo.commit({"old.txt": "ugly\n", "names": "", "guarded": ""})
    fix = f"ls *.txt | grep -v old | tee guarded > names; {FORMAT}"
    tasks = {"a": {"command": "echo ugly > a.txt", "attempts": 2}}
    ran = cli.run(tasks, "--fix", fix, "--protect", "guarded", check="! grep -s ugly a.txt b.txt")
    head = ran.json["head"]
    assert (ran.code, ran.json["warnings"]) == (0, [])
    assert repo.git("show", "--format=", "--name-only", head).split() == ["a.txt", "names"]
    assert (repo.read(head, "a.txt"), repo.read(head, "names")) == ("neat", "a.txt")

    repo.branch("side", {"b.txt": "ugly\n"})
    repo.commit({"mine.txt": "ugly\n"})
    assert cli("add", "--task", "b", "--from", "side").code == cli("sync").code == 0
    head = cli("resume", "--json").json["head"]
    assert (repo.read(head, "b.txt"), repo.read(head, "mine.txt")) == ("neat", "ugly")


@pytest.mark.parametrize(
    ("fix", "text", "warning"),
    [
        ("echo neat > a; echo unused import; exit 1", "neat", "exited 1.\nunused import"),
        (": > a; exit 3", "ugly", "exited 3"),
        (": > a; sleep 60", "ugly", "timed out"),
    ],
)
def test_a_fixer_that_fails_is_reported_and_holds_nothing(cli, repo, fix, text, warning):
    ran = cli.run({"a": "echo ugly > a"}, fix=fix, check_timeout=1)
    assert (ran.code, repo.read(ran.json["head"], "a")) == (0, text)
    assert warning in ran.json["warnings"][0]


def test_a_repository_has_to_be_trusted_for_both(cli, repo):
    repo.commit({"sub/braidwork.toml": 'fix = "tidy"\n[generated]\n"out/*" = "make"\n'})
    terminal = Terminal(cli, "run", "--plan", cli.plan({"a": "touch a"}), "-C", "sub")
    asked = terminal.read_until("Allow that")
    terminal.type("n")
    assert terminal.finish().code == 2
    assert 'fix = "cd ./sub || exit; tidy"' in asked
    assert 'generated.sub/out/* = "cd ./sub || exit; make"' in asked


def test_generated_files_in_conflict_are_made_again(cli, repo):
    def table(command):
        return {"braidwork.toml": f'[generated]\n"out/*" = {json.dumps(command)}\n'}

    repo.commit({"parts/0": "0\n", "out/index": "0\n", "out/count": "1\n", **table("true")})
    tasks = {id: f"echo {id} > parts/{id}; {INDEX}" for id in "ab"}
    ran = cli.run(tasks, setup="echo ready > .tool")
    (held,) = (task for task in ran.tasks.values() if task["status"] == "conflict")
    assert "`true` wrote nothing for out/index" in held["check_output"]

    repo.write(table(f"test -e .tool && {INDEX}; touch junk"))
    assert cli("open", "--task", held["id"]).code == 0
    repo.write({"parts/c": "c\n", "out/index": "0\nc\n", "out/count": "2\n"})
    repo.commit({})
    assert cli("resume", "--retry-failed").code == 0
    accepted = cli("accept", "--json").json
    assert {"path": "out/index", "resolved_by": "tool", "doubts": []} in accepted["conflicts"]
    assert (repo.read("main", "out/index"), repo.read("main", "out/count")) == ("0\na\nb\nc", "4")
    assert "junk" not in repo.files("main")


def test_pre_commit_is_proposed_where_it_can_run(cli, repo, tmp_path, monkeypatch):
    def start():
        return cli("run", "Do it", "--dry-run").out

    repo.write({".git/hooks/commit-msg": "", ".git/hooks/pre-commit": "", "../bin/pre-commit": ""})
    assert "hooks" not in start()
    for path in (repo.path / ".git/hooks/commit-msg", tmp_path / "bin/pre-commit"):
        path.chmod(0o755)
    assert "Git hooks do not run on a run's commits: commit-msg." in start()
    repo.commit({".pre-commit-config.yaml": "repos: []\n"})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    assert "pre-commit run  (proposed)" in start() and "hooks do not run" in start()
    repo.commit({"braidwork.toml": 'fix = ""\n'})
    assert "pre-commit run" not in start() and "set `fix`" in start()


def test_models_hear_of_the_linters_and_of_the_commit_convention(cli, repo, anthropic):
    repo.commit({"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]\n"}, "chore: configure")
    repo.commit({"package.json": '{"scripts": {"lint": "eslint"}}'}, "feat(ui): add a page")
    anthropic.script = by_task(
        planner=[use("run_plan", tasks=[{"id": "a", "prompt": "A.", "title": "feat: a"}]), "Done."],
        a=[use("write", path="a", content="a"), "Done."],
    )
    ran = cli("run", "Make a", "--json", "--check", "true || mypy", "--verify", "off")
    planner, coder, *_ = anthropic.requests
    assert "- feat(ui): add a page\n- chore: configure" in planner["system"][0]["text"]
    assert "changes:\n- ruff check .\n- npm run lint" in prompt_of(coder)
    assert repo.git("log", "-1", "--format=%s", ran.json["head"]) == "feat: a"


def test_another_agent_may_run_the_linters():
    agent = WorkerRegistry(Settings(), linters=["make lint"]).external(ANY_TASK, "claude-code")
    assert "make lint" in agent.options.allowed and "make lint" not in agent.instructions
