"""Runs any program from a command template with a `{prompt}` placeholder, without a shell."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from braidwork.agents.command import OUTPUT_CHARACTERS
from braidwork.agents.external.adapter import Adapter, Job
from braidwork.agents.external.transcript import Transcript
from braidwork.core.errors import FatalError
from braidwork.core.processes.run import Completed
from braidwork.core.text import utf8
from braidwork.core.workspace import Program

PROMPT = "{prompt}"
LONGEST_ARGUMENT = 128 * 1024 - 1_000
OPERATORS = {"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1"}
SCRIPT_HINT = """pass it as an argument, as in: sh -c 'tool "$1" | tee log' sh {prompt}"""


def split_command(command: str) -> list[str]:
    """Split a command into words. Raises ValueError if a prompt in it could be run as code."""
    if not (words := shlex.split(command)) or PROMPT in words[0]:
        raise ValueError("the command must start with a program")
    for before, word in pairwise(words):
        if word in OPERATORS:
            raise ValueError(f"no shell runs it, so {word} means nothing. Put it in `sh -c '...'`")
        alone = re.fullmatch(r"(--?[\w-]+=)?\{prompt\}", word)
        is_script = re.fullmatch(r"-[a-z]*c", before) and any(w.endswith("sh") for w in words)
        if PROMPT in word and (not alone or is_script):
            raise ValueError(f"{PROMPT} must be an argument by itself. To a script, {SCRIPT_HINT}")
    return words


@dataclass
class Template(Adapter):
    command: str

    def __post_init__(self) -> None:
        self.program = split_command(self.command)[0]

    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        prompt = utf8(job.prompt).replace(b"\0", b"")
        on_stdin = PROMPT not in self.command
        if not on_stdin and len(prompt) > LONGEST_ARGUMENT:
            raise FatalError(
                f"The prompt's {len(prompt):,} bytes do not fit in an argument.",
                hint=f"Leave {PROMPT} out of the command, and it comes on stdin.",
            )
        argv = [word.replace(PROMPT, prompt.decode()) for word in split_command(self.command)]
        program = self.configured(Program(argv), job.options)
        ran = await job.workspace.execute(program, stdin=prompt if on_stdin else None)
        # A read-only answer may be a plan, so keep it whole. Otherwise the end is the summary.
        printed = ran.stdout.decode(errors="replace").strip()
        transcript.add_text(printed if job.options.read_only else printed[-OUTPUT_CHARACTERS:])
        if ran.ok:
            transcript.end()
        return ran
