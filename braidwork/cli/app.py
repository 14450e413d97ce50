"""The `braidwork` command: its subcommands, and how errors become exit codes."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import Literal

import cyclopts
import trio

from braidwork.cli import demo, finishing, following, starting, steering, tracing, upkeep
from braidwork.cli.review.command import review
from braidwork.cli.terminal import Exit, complain
from braidwork.core.errors import BraidworkError, UserError, innermost


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script with which a shell completes commands and options.

    Example: `source <(braidwork completion bash)`

    Args:
        shell: Which shell it is for.
    """
    print(build().generate_completion(shell=shell))


COMMANDS: dict[str, list[Callable[..., object]]] = {
    "Start": [starting.run, starting.plan, starting.merge, demo.demo],
    "Follow": [following.status, steering.stop, steering.approve, steering.deny, starting.resume],
    "Finish": [review, finishing.accept, finishing.discard],
    "Look into": [tracing.trace, tracing.replay],
    "Look after": [upkeep.clean, upkeep.doctor, completion],
}


def build() -> cyclopts.App:
    app = cyclopts.App(
        name="braidwork",
        help="From a goal to one tested branch, with coding agents working in parallel.",
        version=lambda: version("braidwork"),
        default_parameter=cyclopts.Parameter(negative=(), show_default=False),
    )
    app["--help"].group = app["--version"].group = cyclopts.Group("About", sort_key=len(COMMANDS))
    for rank, (title, commands) in enumerate(COMMANDS.items()):
        group = cyclopts.Group(title, sort_key=rank)
        for order, command in enumerate(commands):
            app.command(command, group=group, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["-C"] and len(words) > 2:  # before the command too, as with git
        words = [words[2], *words[:2], *words[3:]]
    try:
        command, bound, _ = build().parse_args(words, print_error=False, exit_on_error=False)
        work = partial(command, *bound.args, **bound.kwargs)
        return int(
            (trio.run(work) if inspect.iscoroutinefunction(command) else work()) or Exit.DONE
        )
    except cyclopts.CycloptsError as misuse:
        misuse.verbose = False
        complain(f"{misuse} See `braidwork --help`.")
        return Exit.REFUSED
    except BaseException as raised:
        error = innermost(raised)
        if isinstance(error, KeyboardInterrupt):
            return Exit.INTERRUPTED
        if not isinstance(error, BraidworkError | OSError):
            raise
        complain(str(error))
        return Exit.REFUSED if isinstance(error, UserError) else Exit.NOT_DONE
