"""What a person at a terminal is asked before a run starts."""

from tests.support.anthropic_server import use
from tests.support.cli import Terminal, by_task, said_last


def test_the_planner_interviews_and_the_user_edits_the_plan(cli, anthropic, tmp_path, monkeypatch):
    editor = tmp_path / "editor.sh"
    editor.write_text(
        'if grep -q comand "$1"; then sed "s/comand/command/" "$1" > "$1.new"; mv "$1.new" "$1"\n'
        """else printf '[[tasks]]\\nid = "mine"\\ncomand = "touch mine"\\n' >> "$1"; fi"""
    )
    monkeypatch.setenv("EDITOR", f"sh {editor}")
    ask, plan = (
        use("ask_user", question="Which colour?"),
        use("run_plan", tasks=[{"id": "a", "prompt": "Do."}]),
    )
    anthropic.script = by_task(
        planner=[ask, plan, ask, "Done."], a=[use("bash", command="touch a"), "Done."]
    )

    terminal = Terminal(cli, "run", "Go", "--json")
    terminal.read_until("Which colour?\r\n>")
    terminal.type("Teal")
    terminal.read_until("Run this plan?")
    terminal.type("e")
    assert "Did you mean 'command'?" in terminal.read_until("Run this plan?")
    terminal.type("")
    assert "touch mine" in terminal.read_until("Run this plan?")
    terminal.type("y")

    assert terminal.finish().statuses == {"a": "merged", "mine": "merged"}
    told = [said_last(body) for body in anthropic.requests]
    assert (
        told[1] == "Teal"
        and "The user edited your plan" in told[-3]
        and "Nobody is there" in told[-2]
    )


def test_a_repositorys_commands_are_confirmed_once_and_again_when_they_change(cli, repo, tmp_path):
    repo.write({"braidwork.toml": f'check = "touch {tmp_path}/ran"'})
    arguments = ("run", "--plan", cli.plan({"a": "touch a"}))

    for typed, code in (("n", 2), ("y", 0)):
        assert not (tmp_path / "ran").exists()
        terminal = Terminal(cli, *arguments)
        assert 'check = "touch ' in terminal.read_until("Allow that")
        terminal.type(typed)
        assert terminal.finish().code == code
    assert Terminal(cli, *arguments).finish().code == 0

    repo.write({"braidwork.toml": 'check = "true"'})
    assert 'braidwork execute:\n  check = "true"' in cli(*arguments).err
    assert "braidwork execute" not in cli(*arguments, "--check", "ls").err
