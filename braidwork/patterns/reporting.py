"""Task summaries and check events, shared by the `worktree` pattern and the orchestrator."""

from collections.abc import Callable

from braidwork.core.context import Context
from braidwork.core.events import Checked, Notice
from braidwork.core.text import clip, few, plural
from braidwork.core.worker import Result, as_text
from braidwork.workspaces.merging.checks import Verdict, rewrite_warning, unhooked_warning

SUMMARY_TOKENS = 600


def summary_of(result: Result) -> str:
    return "" if result.output is None else clip(as_text(result.output).strip(), SUMMARY_TOKENS)


def announce_partial_run(ctx: Context, commit: str, tests: int) -> None:
    ctx.emit(Notice(ctx.span, f"Taking a closer look at {plural(tests, 'test')} on {commit[:8]}."))


def announcer(ctx: Context) -> Callable[[Verdict], None]:
    has_warned = False

    def announce(v: Verdict) -> None:
        nonlocal has_warned
        if v.setup_failed:
            ctx.emit(Notice(ctx.span, f"The setup command failed on {v.commit[:8]}."))
            return
        ctx.emit(Checked(ctx.span, v.command, v.commit, v.passed, v.seconds, v.output))
        if failed := list(v.results.failed):
            ctx.emit(Notice(ctx.span, f"Failing on {v.commit[:8]}: {few(failed)}"))
        if v.passed and (retried := list(v.results.recovered)):
            ctx.emit(Notice(ctx.span, f"Passed only on a retry on {v.commit[:8]}: {few(retried)}"))
        if v.unhooked and not has_warned:
            has_warned = True
            ctx.emit(Notice(ctx.span, unhooked_warning(v.command)))
        if v.passed and v.changed:
            ctx.emit(Notice(ctx.span, rewrite_warning(v.command, v.changed)))

    return announce
