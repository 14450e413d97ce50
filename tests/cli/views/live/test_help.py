import pkgutil
import re
import shlex
import subprocess

import pytest

from braidwork.cli.app import COMMANDS, build
from tests.support.programs import require

EVERY = [
    pkgutil.resolve_name(f"braidwork.cli.commands.{p}")
    for group in COMMANDS.values()
    for p in group
]


@pytest.mark.parametrize("command", EVERY, ids=lambda command: command.__name__)
def test_each_commands_help_has_an_example_that_parses(cli, command):
    assert "Example:" in cli(command.__name__.replace("_", "-"), "--help").out
    example = re.search(r"Example: `[^`]*?braidwork ([^`)]*)", command.__doc__)[1]
    assert build().parse_args(shlex.split(example), exit_on_error=False)[0] is command


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sta", "status"), ("run --det", "--detach"), ("run --output-format s", "stream-json")],
)
def test_bash_completes_commands_options_and_choices(cli, typed, offered):
    ask = f"COMP_WORDS=(braidwork {typed}); COMP_CWORD={len(typed.split())}; _braidwork"
    script = f'{cli("completion", "bash").out}\n{ask}; echo "${{COMPREPLY[@]}}"'
    bash = subprocess.run([require("bash")], input=script, capture_output=True, text=True)
    assert bash.stdout.split() == [offered]


def test_completion_knows_other_shells_and_refuses_the_unknown(cli):
    assert "#compdef braidwork" in cli("completion", "zsh").out
    assert "complete -c braidwork" in cli("completion", "fish").out
    assert cli("completion", "csh").code == 2


def test_a_wrong_flag_points_to_the_help_of_its_command(cli):
    assert "See `braidwork accept --help`." in cli("accept", "--nonsense").err
    assert "See `braidwork --help`." in cli("nonsense").err
