"""The `braidwork` command: its subcommands, and how errors become exit codes.

Only the command that is named gets imported, so that help and a typing mistake are answered fast.
"""

import atexit
import gc
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cyclopts

COMMANDS = {
    "Start": {
        "init:init": "Try the project's setup and check, and write braidwork.toml.",
        "run:run": "Plan a goal, work on it in parallel, and land it on one checked branch.",
        "run:plan": "Only write a plan, for you to edit and run.",
        "run:merge": "Put branches or worktrees through the merge queue.",
        "worker:worker": "Do tasks for runs on many machines.",
        "mcp:mcp": "Let your own Claude Code or Codex plan and steer runs.",
        "demo:demo": "See a whole run on a sample repository, with no key.",
    },
    "Follow": {
        "status:status": "Show how a run stands.",
        "control:stop": "Stop a run and save its work.",
        "control:approve": "Let a task run the command that it asked about.",
        "control:deny": "Refuse the command that a task asked about.",
        "run:resume": "Go on with a run that was stopped.",
    },
    "Steer": {
        "steer:add": "Add a task, or a branch, to a run.",
        "steer:tell": "Give a task a message, or send it back with one.",
        "steer:drop": "Keep a task from landing, or take it off the run's branch.",
        "steer:open": "Make a worktree in which to try a task's work, or finish it by hand.",
        "steer:submit": "Put that worktree through the merge queue.",
        "steer:sync": "Bring your branch's new commits into the run.",
    },
    "Finish": {
        "review:review": "Show what a run did, and what needs your attention.",
        "accept:accept": "Bring a run's branch into the branch that it started from.",
        "pr:pr": "Push a run's branch, and open a pull request.",
        "accept:discard": "Drop a run's branch.",
    },
    "Look into": {
        "trace:trace": "Show who worked for whom, with time and cost.",
        "trace:replay": "Do a run again, with its record in the place of the model.",
    },
    "Look after": {
        "maintenance:clean": "Free idle worktrees, and runs that have been accepted.",
        "maintenance:doctor": "Check git, keys, sandbox, agents and disk.",
        "merge_driver:merge_driver": "Merge one file by rule, as a merge driver for git.",
        "completion:completion": "Print the script with which a shell completes commands.",
    },
}
"""By heading: where each is in `commands`, and its line in the list."""


def name_of(place: str) -> str:
    return place.partition(":")[2].replace("_", "-")


def build(words: Sequence[str] = ()) -> cyclopts.App:
    app = cyclopts.App(
        name="braidwork",
        help="From a goal to one tested branch, with coding agents working in parallel.",
        version=_version,
        default_parameter=cyclopts.Parameter(negative=(), show_default=False),
    )
    app["--help"].group = app["--version"].group = cyclopts.Group("About", sort_key=len(COMMANDS))
    for rank, (title, commands) in enumerate(COMMANDS.items()):
        group = cyclopts.Group(title, sort_key=rank)
        for order, (place, summary) in enumerate(commands.items()):
            named = name_of(place) in words  # then its help is its whole docstring
            app.command(
                f"braidwork.cli.commands.{place}",
                help=None if named else summary,
                group=group,
                sort_key=order,
            )
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    # Collecting among the libraries' classes, as they load and at exit, would cost a third of both.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["-C"] and len(words) > 2:  # before the command too, as with git
        words = [words[2], *words[:2], *words[3:]]
    try:
        command, bound, _ = build(words).parse_args(words, print_error=False, exit_on_error=False)
        return int(_call(partial(command, *bound.args, **bound.kwargs)) or 0)
    except BaseException as raised:
        return _explain(raised)


def _call(command: Callable[[], Any]) -> Any:
    if not inspect.iscoroutinefunction(command):
        return command()
    import trio

    from braidwork.core.awake_clock import AwakeClock

    return trio.run(command, clock=AwakeClock())


def _explain(raised: BaseException) -> int:
    """Say what went wrong, and give the exit code. A fault of our own is raised again."""
    from braidwork.cli.terminal.console import Exit, complain
    from braidwork.core.errors import BraidworkError, UserError, innermost

    match error := innermost(raised):
        case KeyboardInterrupt():
            return Exit.INTERRUPTED
        case cyclopts.CycloptsError():
            error.verbose = False
            command = " ".join(["braidwork", *(error.command_chain or ())])
            complain(f"{error} See `{command} --help`.")
            return Exit.REFUSED
        case BraidworkError() | OSError():
            complain(str(error))
            return Exit.REFUSED if isinstance(error, UserError) else Exit.NOT_DONE
    raise raised


def _version() -> str:
    from importlib.metadata import version

    return version("braidwork")
