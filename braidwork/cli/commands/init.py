"""The command that writes a project's first braidwork.toml."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.text import Text

from braidwork.cli.confirm import AtTerminal
from braidwork.cli.options import COMMON, Cmd, Common, Flags
from braidwork.cli.terminal.console import Exit, is_attended, line, show, show_json
from braidwork.cli.terminal.signals import interruptible
from braidwork.orchestrator.first_settings import Initialized, initialize

REMEDIES = {
    "setup": "The check has not run. Fix the setup, or give another with --setup.",
    "check": "Fix what fails, or give another check with --check.",
    "fix": 'Give another with --fix, or none with --fix "".',
}


async def init(
    *,
    check: Cmd = None,
    setup: Cmd = None,
    fix: Cmd = None,
    sandbox: Literal["auto", "on", "off"] | None = None,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    common: Common = COMMON,
) -> Exit:
    """Try the proposed setup and check in a worktree, and write them to braidwork.toml.

    If that file exists, its commands are tried, and it is left as it is.

    Example: `braidwork init --check "make test"`

    Args:
        check: Use this check, in place of the proposed one.
        setup: Use this command to prepare a worktree. "" means none.
        fix: Use this formatter. "" means none.
        sandbox: For this trial only.
        yes: Do not ask before running the commands.
    """
    repo, done = await common.repository(), None
    flags = Flags(check=check, setup=setup, fix=fix, sandbox=sandbox).settings()
    consent = AtTerminal(not yes and is_attended(), ask_to_start=True)
    async with interruptible("Stopping.") as interrupt:
        with interrupt.scope:
            done = await initialize(repo, flags, consent)
    if not done:
        return Exit.INTERRUPTED
    if common.as_json:
        show_json(asdict(done))
    else:
        show(*_lines(done))
    return Exit.DONE if done.passed else Exit.NOT_DONE


def _lines(done: Initialized) -> Iterator[Text | str]:
    for trial in done.trials:
        yield line(f"{trial.name} ", ("passed", "green") if trial.passed else ("failed", "red"))
        if trial.output:
            yield line((textwrap.indent(trial.output, "  "), "dim"))
    text = textwrap.indent(done.text.strip(), "  ")
    if done.written:
        yield f"Wrote {done.path}:\n{text}"
    elif not done.passed:
        yield f"Nothing was written. {REMEDIES[done.trials[-1].name]}"
    else:
        yield f"{done.path} exists, and was left as it is."
        if text:
            yield f"To keep what was tried, put this at its top:\n{text}"
