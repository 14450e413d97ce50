"""Rules for which of a coder's commands run, are refused, or wait for a person.

They catch what a model does in good faith. They cannot see inside a script, so they are no
security boundary: that is the sandbox's job.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import dropwhile, pairwise
from typing import Literal

from braidwork.agents.shell.programs import calls_in
from braidwork.agents.shell.syntax import parse
from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.messages import ToolCall
from braidwork.core.wrapper import Use, Wrapper

Ruling = Literal["allow", "ask", "deny"]
_SEPARATOR = re.compile(r"[;|\n()`]|(?<![<>])&(?!>)")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_RUNS_SOMETHING = re.compile(r"\$\(|`")
_BEFORE_THE_PROGRAM = re.compile(
    r"\w+=.*|[!{}]|if|then|else|elif|fi|while|until|do|done|time|exec|env|command|nohup", re.DOTALL
)


@dataclass(frozen=True)
class Permissions(Wrapper):
    """Each rule is a glob for one command with its arguments, such as `git push*`."""

    allow: Sequence[str] = ()
    ask: Sequence[str] = ()
    deny: Sequence[str] = ()

    async def tool(self, call: ToolCall, ctx: Context, proceed: Use) -> object:
        command = call["arguments"].get("command")
        if call["name"] == "bash" and isinstance(command, str):
            ruling = self.rule_on(command)
            if ruling == "deny":
                raise ToolError("The user's rules forbid this command, so it was not run.")
            if ruling == "ask" and not await ctx.approve(call):
                raise ToolError("The user denied this command, so it was not run.")
        return await proceed(call)

    def rule_on(self, script: str) -> Ruling:
        """The strictest ruling on any command in a script."""
        if not (self.allow or self.ask or self.deny):
            return "allow"
        calls = set(calls_in(script)) if self.ask or self.deny else set()
        commands = [" ".join(call.argv) for call in calls if call.complete]
        starts = [call.argv for call in calls if not call.complete]
        if any(_fit(one, self.deny) for one in commands) or _may_fit(starts, self.deny, script):
            return "deny"
        # Between allow and ask, the rule that says more wins. An allow list asks about the rest.
        asked = any(0 < _fit(one, self.ask) >= _fit(one, self.allow) for one in commands)
        if asked or _may_fit(starts, self.ask, script):
            return "ask"
        return "ask" if self.allow and not self._all_allowed(script) else "allow"

    def _all_allowed(self, script: str) -> bool:
        """An allow rule must fit the text as written: it vouches for no wrapper or option."""
        parts = commands_in(script)
        # An apostrophe in a comment or a here-document can hide a command from `commands_in`.
        parsed = (" ".join(_from_program(command.argv)) for command in parse(script).commands)
        hidden = [one for one in parsed if not any(part.startswith(one) for part in parts)]
        return all(_fit(command, self.allow) for command in [*parts, *hidden])


def _fit(command: str, rules: Sequence[str]) -> int:
    """How specific the best rule that matches is; 0 if none does."""
    matching = (r for r in rules if fnmatchcase(command, r) or fnmatchcase(f"{command} ", r))
    return max((1 + len(rule.replace("*", "")) for rule in matching), default=0)


def _may_fit(starts: Sequence[Sequence[str]], rules: Sequence[str], script: str) -> bool:
    """Whether a command that has one of these starts could match a rule when it runs.

    It could if the rule starts in the same way, and the script has all the rule's words somewhere.
    """
    text = re.sub(r"""\\\n|['"]""", "", script.lower())
    unescaped = re.sub(r"\\[nt]", " ", text) + " " + text.replace("\\", "")
    mentioned = {*text.split(), *re.split(r"[\s;&|()<>`$={},/]+|:-", unescaped)}
    return any(
        any(len(start) < len(globs) and all(map(fnmatchcase, start, globs)) for start in starts)
        and all(any(fnmatchcase(word, glob.lower()) for word in mentioned) for glob in globs)
        for globs in map(str.split, rules)
    )


def commands_in(script: str) -> list[str]:
    """A script's text, cut wherever a command could start, with redirections left in."""
    script = script.replace("\\\n", "")

    def mask(quoted: re.Match[str]) -> str:
        expands = quoted[0].startswith('"') and _RUNS_SOMETHING.search(quoted[0])
        return quoted[0] if expands else "x" * len(quoted[0])

    cuts = [
        -1,
        *(cut.start() for cut in _SEPARATOR.finditer(_QUOTED.sub(mask, script))),
        len(script),
    ]
    parts = (_from_program(_words(script[start + 1 : end])) for start, end in pairwise(cuts))
    return [" ".join(words) for words in parts if words]


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.replace('"', " ").replace("'", " ").split()


def _from_program(words: Sequence[str]) -> list[str]:
    return list(dropwhile(_BEFORE_THE_PROGRAM.fullmatch, words))
