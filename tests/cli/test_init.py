"""`init`, and how a failed setup is explained."""

import tomllib

import trio

from braidwork import Run
from tests.support.cli import Terminal

PACKAGE = '{"scripts": {"test": "test -e package.json"}}'
MAKEFILE = {"Makefile": "test:\n\ttest -e README.md\n"}


def settings_in(folder):
    return tomllib.loads((folder / "braidwork.toml").read_text())


def test_the_proposal_is_agreed_tried_and_written_once(cli, repo):
    assert cli("init").code == 2
    repo.commit(MAKEFILE)
    terminal = Terminal(cli, "init")
    assert "make test" in terminal.read_until("Go ahead?")
    terminal.type("y")
    assert "check passed" in terminal.finish().out
    assert settings_in(repo.path) == {"check": "make test"}

    repo.write({"braidwork.toml": (mine := "# Mine.\ncheck = 'echo mine'\n")})
    again = cli("init", "--fix", "true")
    assert again.code == 0 and "has braidwork execute" in again.err
    assert "left as it is" in again.out and 'fix = "true"' in again.out
    assert (repo.path / "braidwork.toml").read_text() == mine


def test_a_part_gets_its_own_file_and_any_other_folder_does_not(cli, repo):
    repo.commit({"web/package.json": PACKAGE, "web/src/a.js": "", "docs/a.md": "", **MAKEFILE})
    assert trio.run(Run.init, repo.path / "docs").path == str(repo.path / "braidwork.toml")
    assert cli("init", "-C", "web/src").code == 0
    assert settings_in(repo.path / "web") == {"check": "CI=true npm test"}


def test_what_fails_is_named_and_nothing_is_written(cli, repo):
    setup = "echo no index; exit 7"
    ran = cli("init", "--check", "true", "--setup", setup)
    assert ran.code == 1 and "setup failed" in ran.out and "no index" in ran.out
    assert "check failed" not in ran.out
    ran = cli("init", "--check", "echo red; false", "--setup", "true", "--json")
    assert [(one["name"], one["passed"]) for one in ran.json["trials"]] == [
        ("setup", True),
        ("check", False),
    ]
    assert not (repo.path / "braidwork.toml").exists()


def test_a_run_does_not_call_a_failed_setup_a_red_check(cli, repo):
    repo.branch("side", {"broken": ""})
    ran = cli("merge", "side", "--check", "true", "--setup", "echo no index; exit 7")
    said = ran.out + ran.err
    assert ran.code and "The setup command `echo no index; exit 7` exited 7" in said
    assert "check failed" not in said and "allow-red-base" not in said

    ran = cli("merge", "side", "--check", "true", "--setup", "test ! -e broken", "--json")
    assert ran.tasks["side"]["reason"] == "It makes the setup command fail."
