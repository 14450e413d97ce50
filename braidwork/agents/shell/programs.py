"""Finds what a script runs, also through programs that run others, such as `env` and `sh -c`."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from braidwork.agents.shell.syntax import SimpleCommand, parse, text_of

Argv = tuple[str, ...]
_KEYWORD_OR_ASSIGNMENT = re.compile(
    r"\w+\+?=.*|[!{}]|if|then|else|elif|fi|while|until|do|done|esac|coproc", re.DOTALL
)
_SHELL = re.compile(r"(a|ba|c|da|k|mk|tc|z|fi)?sh|\$\{?(SHELL|BASH)\b.*")
_DASH_C = re.compile(r"-[a-zA-Z]*c[a-z]*|--command")
_SCRIPT_IN_THE_REST = re.compile(
    r"(env (-\w+ )*(-S|--split-string=?)"
    r"|git (submodule foreach( --\w+)*|bisect run|rebase (\S+ )*?(-x |--exec[= ])))"
    r"(?P<script>.*)",
    re.DOTALL,
)
_WRAPPERS = re.compile(
    r"env|nice|nohup|command|builtin|exec|sudo|doas|time|xargs|stdbuf|setsid|ionice|busybox|strace"
    r"|unbuffer|xvfb-run|caffeinate|npx|uvx|(?P<after_an_operand>timeout|flock|chrt|taskset|chroot)"
)
_WRAPPING_SUBCOMMANDS = re.compile(
    r"(uv|poetry|pipenv|pipx|pdm|hatch|conda) run|(npm|pnpm|yarn|bundle) exec|python[\d.]* -m"
)
_OPTIONS_WITH_A_VALUE = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source",
    "env": "-u -C -S -a -P --unset --chdir --split-string --argv0",
    "sudo": "-C -D -g -h -p -R -r -T -t -U -u --close-from --chdir --group --host --prompt"
    " --chroot --role --command-timeout --type --other-user --user",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    "time": "-f -o --format --output",
    "nice": "-n --adjustment",
    "ssh": "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
    "exec": "-a",
    "command": "",
}
"""For any other program, each option may or may not have one."""
_MAX_SCRIPTS, _MAX_WRAPPINGS, _MAX_READINGS = 500, 50, 20


class Call(NamedTuple):
    argv: Argv
    complete: bool = True
    """If not, `argv` is only how it starts, and the rest is known only when it runs."""


UNKNOWN = Call((), complete=False)


def calls_in(text: str) -> Iterator[Call]:
    """Every way to write each command that a script may run."""
    scripts = [text]
    for script in map(parse, islice(scripts, _MAX_SCRIPTS)):  # the list grows meanwhile
        if not script.understood:
            yield UNKNOWN
        for command in script.commands:
            calls = list(dict.fromkeys(_calls(command.argv)))
            yield from calls
            if files := [(op, text_of(word)) for op, word in command.redirections if op != "<<"]:
                for space in ("", " "):  # for a rule such as `* > /etc/*`
                    written = [space.join(file) for file in files]
                    yield from (Call((*call.argv, *written)) for call in calls or [UNKNOWN])
            if None in (inner := scripts_run_by(command)):
                yield UNKNOWN
            scripts += filter(None, [*inner, *command.substitutions])
    if len(scripts) > _MAX_SCRIPTS:
        yield UNKNOWN


def commands_run_by(words: Argv) -> list[Argv]:
    """A command from its program on, and those that it runs from its arguments."""
    found = [words]
    for argv in islice(found, _MAX_WRAPPINGS):  # the list grows meanwhile
        argv = without_prefixes(argv)
        inner = _wrapped(_name(argv[0]), argv[1:]) if argv else ()
        found += [one for one in inner if one not in found]
    return [argv for argv in map(without_prefixes, found) if argv]


def without_prefixes(words: Argv) -> Argv:
    words = words[2:] if words[:1] == ("function",) else words
    return tuple(dropwhile(_KEYWORD_OR_ASSIGNMENT.fullmatch, words))


def _calls(words: Argv) -> Iterator[Call]:
    """Each command as written, by its program's name, and without its leading options."""
    commands, under_xargs = commands_run_by(words), False
    if len(commands) > _MAX_WRAPPINGS:
        yield UNKNOWN
    for argv in commands:
        yield Call(argv)
        program, arguments = _name(argv[0]), argv[1:]
        readings = [arguments, *_operands(program, arguments)]
        if len(readings) > _MAX_READINGS:
            yield Call((program,), complete=False)
        for form in ((program, *rest) for rest in readings):
            yield Call(form)
            known = tuple(takewhile(lambda word: not is_computed(word), form))
            if under_xargs or known != form:
                yield Call(known, complete=False)
        under_xargs = under_xargs or program == "xargs"


def is_computed(text: str) -> bool:
    """Whether it holds a variable, a substitution, {a,b} or the {} of `find` and `xargs`."""
    return bool(re.search(r"[$`]|\{\}|\{[\w-]*,", text))


def scripts_run_by(command: SimpleCommand) -> list[str | None]:
    """The scripts that a command gives to a shell. None stands for one that comes from a pipe."""
    given = [text_of(word) for op, word in command.redirections if op.endswith("<<")]
    scripts: list[str | None] = []
    for argv in commands_run_by(command.argv):
        program, arguments = _name(argv[0]), argv[1:]
        if program in ("eval", "watch", "parallel"):  # parallel quotes what comes after :::
            scripts += [" ".join(rest).split(" :::")[0] for rest in _operands(program, arguments)]
        elif program == "ssh":
            scripts += [" ".join(rest[1:]) for rest in _operands(program, arguments)]
        elif program == "trap":
            scripts += [rest[0] for rest in _operands(program, arguments)]
        elif found := _SCRIPT_IN_THE_REST.match(" ".join([program, *arguments])):
            scripts.append(found["script"])
        elif program not in ("echo", "printf") and (script := _after_dash_c(argv)):
            scripts += script
        elif (_SHELL.fullmatch(program) or program in (".", "source")) and _reads_stdin(arguments):
            scripts += given or [None]
    return list(dict.fromkeys(scripts))


def _name(program: str) -> str:
    return program.rpartition("/")[2]


def _reads_stdin(arguments: Argv) -> bool:
    file = next(iter(_shell_operands(arguments)), "/dev/stdin")
    return "-s" in arguments or file == "/dev/stdin" or file.startswith("<(")


def _after_dash_c(argv: Argv) -> Argv:
    """The script after a shell's -c. In `sh lint.sh -c FILE`, that option is the script's own."""
    # A shell may come anywhere, as it does in `docker exec db sh -c SCRIPT`.
    starts = [argv[at + 1 :] for at, word in enumerate(argv) if _SHELL.fullmatch(_name(word))]
    program, arguments = _name(argv[0]), argv[1:]
    if program in ("su", "runuser", "script"):
        starts.append(tuple(dropwhile(lambda word: not _DASH_C.fullmatch(word), arguments)))
    elif program == "flock":
        starts += [rest[1:] for rest in _operands(program, arguments)]
    elif program == "npx":
        starts.append(arguments)
    for rest in starts:
        operands = _shell_operands(rest)
        if any(map(_DASH_C.fullmatch, rest[: len(rest) - len(operands)])):
            return operands[:1]
    return ()


def _shell_operands(arguments: Argv) -> Argv:
    at = 0
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        at += 2 if re.fullmatch(r"[-+][a-z]*[oO]|--rcfile|--init-file", arguments[at]) else 1
    return arguments[at:]


def _wrapped(program: str, arguments: Argv) -> Iterator[Argv]:
    """The commands that a program runs from its arguments."""
    if program == "command" and {"-v", "-V"} & set(arguments[:1]):  # it only looks a name up
        return
    if program == "xargs" and (marker := re.search(r"(?:^| )-I ?(\S+)", " ".join(arguments))):
        arguments = tuple(word.replace(marker[1], "{}") for word in arguments)
    if wrapper := _WRAPPERS.fullmatch(program):
        skipped = 1 if wrapper["after_an_operand"] else 0
        yield from (rest[skipped:] for rest in _operands(program, arguments))
    if (program, *arguments[:2]) == ("uv", "tool", "run"):
        yield ("uvx", *arguments[2:])
    for rest in [arguments, *_operands(program, arguments)]:
        if rest and _WRAPPING_SUBCOMMANDS.fullmatch(f"{program} {rest[0]}"):
            yield from _operands(program, rest[1:])
    for at, word in enumerate(arguments):
        if program == "find" and word in ("-exec", "-execdir", "-ok", "-okdir"):
            yield tuple(takewhile(lambda word: word not in (";", "+"), arguments[at + 1 :]))


def _operands(program: str, arguments: Argv) -> list[Argv]:
    """The arguments from the first that is no option, for each way to read the options."""
    listed = _OPTIONS_WITH_A_VALUE.get(program)
    found: list[Argv] = []
    starts = {0}
    for at, word in enumerate(arguments):
        if at not in starts or len(found) == _MAX_READINGS:
            continue
        if not word.startswith("-"):
            found.append(arguments[at:])
        elif word == "--" or "=" in word:
            starts.add(at + 1)
        elif listed is None:
            starts |= {at + 1, at + 2}
        else:
            starts.add(at + 2 if _takes_next_word(word, listed.split()) else at + 1)
    return found


def _takes_next_word(option: str, with_a_value: Sequence[str]) -> bool:
    if option.startswith("--"):
        return option in with_a_value
    # In -iu NAME the value follows. In -uNAME it is the rest of the word.
    first = next((at for at, c in enumerate(option) if f"-{c}" in with_a_value), None)
    return first == len(option) - 1
