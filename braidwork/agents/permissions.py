"""Rules for which of a coder's commands run, are refused, or wait for a person.

They catch what a model does in good faith. They cannot see inside a script, so they are no
security boundary: that is the sandbox's job.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Literal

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
        certain, possible = _commands(script)
        if any(_fit(command, self.deny) for command in possible):
            return "deny"
        # Between allow and ask, the rule that says more wins. An allow list asks about the rest.
        if any(0 < _fit(command, self.ask) >= _fit(command, self.allow) for command in possible):
            return "ask"
        unlisted = self.allow and not all(_fit(command, self.allow) for command in certain)
        return "ask" if unlisted else "allow"


def commands_in(script: str) -> list[str]:
    return _commands(script)[0]


def _fit(command: str, rules: Sequence[str]) -> int:
    """How specific the best rule that matches is; 0 if none does."""
    matching = (r for r in rules if fnmatchcase(command, r) or fnmatchcase(f"{command} ", r))
    return max((1 + len(rule.replace("*", "")) for rule in matching), default=0)


def _commands(script: str) -> tuple[list[str], list[str]]:
    """The commands that a shell will run; and those that it may, by a path or by `sh -c`."""
    script = script.replace("\\\n", "")

    def mask(quoted: re.Match[str]) -> str:
        expands = quoted[0].startswith('"') and _RUNS_SOMETHING.search(quoted[0])
        return quoted[0] if expands else "x" * len(quoted[0])

    cuts = [
        -1,
        *(cut.start() for cut in _SEPARATOR.finditer(_QUOTED.sub(mask, script))),
        len(script),
    ]
    parts = [_words(script[start + 1 : end]) for start, end in pairwise(cuts)]
    certain = [" ".join(words) for words in parts if words]
    scripts = [
        word
        for words in parts
        for before, word in pairwise(words)
        if re.fullmatch(r"-[a-z]*c|eval", before) and word != script
    ]
    by_name = [re.sub(r"^\S*/", "", command) for command in certain]
    return certain, certain + by_name + [one for text in scripts for one in _commands(text)[1]]


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.replace('"', " ").replace("'", " ").split()
    while words and _BEFORE_THE_PROGRAM.fullmatch(words[0]):
        words.pop(0)
    return words
