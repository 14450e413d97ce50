"""File names in {files}, as real shells read them."""

import shlex
import subprocess

import pytest

from braidwork.orchestrator.config.placeholder import command_filler

ORDINARY = ["a.txt", "two words.txt", "café (1) [x].txt"]
HOSTILE = [
    "$(touch RAN)",
    "`touch RAN`",
    "a;touch RAN;b",
    "a touch RAN",
    "';touch RAN;'",
    '";touch RAN;"',
    "\\';touch RAN;#",
    '\\";touch RAN;#',
    "\\$(touch RAN)",
    "a);touch RAN;(b",
    "}$(touch RAN)",
    "a\ntouch RAN\n",
    "a\nEOF\ntouch RAN\n",
    "ends in \\",
    "{files}",
    "*",
]
READS_ANY_NAME = [
    "cat {files}",
    'cat "{files}"',
    "cat '{files}'",
    'cat ./{files} && test -f "$PWD/{files}"',
    "cat < {files}",
    'f={files}; cat "$f"',
    'f="{files}"; cat "$f"',
    'for f in {files}; do cat "$f"; done',
    """for f in {files}; do sh -c 'cat "$1"' sh "$f"; done""",
    """sh -c 'cat "$@"' sh {files}""",
    "sh -c 'cat {files}'",
    'sh -c "cat {files}"',
    """sh -c 'cat "{files}"'""",
    '''bash -euc "cat '{files}'"''',
    """timeout 60 env A=1 sh -c 'sh -c "cat {files}"'""",
    "eval cat {files}",
    'eval "cat {files}"',
    "trap 'cat {files}' EXIT",
    'echo "$(cat {files})"',
    'echo "$(cat "{files}")"',
    "echo `cat {files}`",
    'echo "`cat {files}`"',
    'echo "`cat "{files}"`"',
    ': "Reading {files}"; cat {files}',
    ": 'Reading {files}'; cat {files}",
    "# it's for {files}\ncat {files}",
    """bash -c 'all=({files}); cat "${all[@]}"'""",
    'eval "$(echo A=1)"; for f in {files}; do cat "$f"; done',
    "case {files} in *) cat {files};; esac",
    "if [ -f {files} ]; then cat {files}; fi",
]
READS_ORDINARY_NAMES = [
    "sh <<EOF\ncat {files}\nEOF",
    "sh <<'EOF'\ncat {files}\nEOF",
    "cat <<EOF\n$(cat {files})\nEOF",
    "cat <<-EOF >/dev/null\n\tIt's {files}\n\tEOF\ncat {files}",
    "cat <<'EOF' | sh\ncat {files}\nEOF",
    'echo "cat {files}" | sh',
    """make -s --eval 'all:; cat $(F)' F="{files}" """,
    'c="cat {files}"; eval "$c"',
    'sh -c "$(echo "cat {files}")"',
    """awk 'BEGIN { getline < "{files}"; print }'""",
    """python3 -c "print(open('{files}').read())" """,
    "python3 - <<'EOF'\n# It's short.\nprint(open('{files}').read())\nEOF",
]
READS_PLAIN_NAMES = [
    "eval " * 20 + "cat {files}",
    ": {files}; " * 200 + "cat {files}",
    'cat "${UNSET:-{files}}"',
    "cat <<EOF; f='{files}'; cat \"$f\"\nEOF",
]


def printed(command, names, folder, shell="sh"):
    script = command_filler(command)(names)
    ran = subprocess.run(
        [shell, "-c", script], cwd=folder, input="", text=True, capture_output=True
    )
    return ran.stdout.strip()


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "command", READS_ANY_NAME + READS_ORDINARY_NAMES + READS_PLAIN_NAMES, ids=lambda text: text[:60]
)
def test_a_name_reaches_the_program_as_it_is_or_is_refused(command, shell, tmp_path):
    names = ORDINARY + HOSTILE
    required = ORDINARY[:1] if command in READS_PLAIN_NAMES else ORDINARY
    for number, name in enumerate(names):
        (tmp_path / name).write_text(f"file {number}")
    for number, name in enumerate(names):
        try:
            assert printed(command, [name], tmp_path, shell) == f"file {number}", name
        except ValueError:
            assert name not in required and command not in READS_ANY_NAME, name
    assert {path.name for path in tmp_path.iterdir()} == set(names)


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'a=({files}); cat \"${a[@]}\"'",
        "cat {files}",
        "sh -c 'cat {files}'",
        'sh -c "cat {files}"',
        "echo $(cat {files})",
    ],
)
def test_each_name_of_a_batch_is_an_argument(command, tmp_path):
    names = ORDINARY + HOSTILE
    for name in names:
        (tmp_path / name).write_text("x")
    assert printed(command, names, tmp_path) == "x" * len(names)


@pytest.mark.parametrize(
    "command", ['echo "Did {files}"', "echo 'Did {files}'", "cat <<EOF\nDid {files}\nEOF"]
)
def test_plain_names_in_a_message_are_joined_by_spaces(command, tmp_path):
    assert printed(command, ["é.txt", "b/c.txt"], tmp_path) == "Did é.txt b/c.txt"


@pytest.mark.parametrize(
    ("command", "filled"),
    [
        ("npx prettier -c {files}", "npx prettier -c a 'b c'"),
        ("bash lint.sh -c {files}", "bash lint.sh -c a 'b c'"),
        ("flock lock cc -c {files}", "flock lock cc -c a 'b c'"),
        ("parallel gzip ::: {files}", "parallel gzip ::: a 'b c'"),
        ('ssh -p 22 box "wc {files}"', """ssh -p 22 box "wc a 'b c'\""""),
        ("ssh box wc {files}", "ssh box wc " + shlex.quote("a 'b c'")),
    ],
)
def test_names_are_quoted_once_for_each_shell_that_reads_them(command, filled):
    assert command_filler(command)(["a", "b c"]) == filled


def test_xargs_gets_names_in_quotes_that_it_honours(tmp_path):
    for name in ORDINARY:
        (tmp_path / name).write_text("x")
    assert printed('echo "{files}" | xargs cat', ORDINARY, tmp_path) == "xxx"


@pytest.mark.parametrize(
    "command",
    ['run() { eval "$@"; }; run cat {files}', "grep -l x {files} | xargs -I{} sh -c 'cat {}'"],
)
def test_a_command_that_evaluates_its_arguments_takes_no_name_that_is_code(command):
    assert "a.txt" in command_filler(command)(["a.txt"])
    with pytest.raises(ValueError, match="could be read as code"):
        command_filler(command)(["$(touch RAN)"])
