"""Renders a review for a terminal."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence

from rich.text import Text

from braidwork.cli.options import Common
from braidwork.cli.terminal.console import line
from braidwork.cli.views.report import LISTED, OUTPUT_LINES, status_of, verdict_lines
from braidwork.core.text import few, plural
from braidwork.orchestrator.review import labels
from braidwork.orchestrator.review.findings import Concern
from braidwork.orchestrator.review.format import (
    STYLES,
    acceptance,
    clock,
    cost,
    ruling,
    tally,
    verdict,
)
from braidwork.orchestrator.review.review import Review, TaskReview
from braidwork.workspaces.merging.conflict_hunks import ConflictHunk
from braidwork.workspaces.patches import Patch

SIGNS = {"+": "green", "-": "red", "\\": "dim"}


def review_lines(review: Review, common: Common) -> Iterator[Text]:
    report = review.report
    status = (report.status, f"bold {STYLES[report.status]}")
    yield line(f"Run {report.run}: ", status, f", {tally(report)}")
    if report.goal:
        yield line(report.goal.strip())
    if report.verdict:
        yield line()
        yield from verdict_lines(report.verdict, "Goal", evidence=True)
    if report.summary:
        yield line(("Planner ", "bold"), report.summary.strip().replace("\n", "\n" + " " * 8))
    yield line()
    yield from _attention_lines(review.attention)
    for task in review.tasks.values():
        yield Text("\n").join([line(), *_summary_lines(task, review, OUTPUT_LINES)])

    files, added, removed = labels.extent(review)
    yield line()
    yield line(("Branch  ", "bold"), f"{report.branch} at {report.head[:8]}, {verdict(report)}")
    yield line(("Merged  ", "bold"), f"{plural(files, 'file')}, +{added:,} -{removed:,}")
    if accepted := acceptance(report):
        yield line(("Target  ", "bold"), accepted)
    yield line(("Cost    ", "bold"), cost(report.usage))
    where = f" -C {shlex.quote(str(common.directory))}" if common.directory.parts else ""
    yield line(
        ("Next    ", "bold"),
        f"braidwork review {report.run}{where} --serve",
        ("  # read the diffs, accept, or send a task back", "dim"),
    )


def task_lines(review: Review, id: str) -> Iterator[Text]:
    task = review.tasks[id]
    yield from _summary_lines(task, review)
    if concerns := [concern for concern in review.attention if concern.task == id]:
        yield line()
        yield from _attention_lines(concerns)
    for conflict, hunks in task.conflicts:
        for hunk in hunks:
            yield Text("\n").join([line(), *_conflict_lines(conflict.path, hunk)])
    for patch in task.patches:
        yield Text("\n").join([line(), *_patch_lines(patch)])
    yield line("\n", ("Log", "bold"))
    for event in task.history:
        yield line((f"{clock(event.seconds):>7} ", "dim"), event.text)
        if event.output:
            yield _indented(event.output, 8, "dim")
    for message in task.conversation:
        yield line("\n  ", (message.by, "cyan"), "\n") + _indented(message.text, 4)


def _attention_lines(concerns: Sequence[Concern]) -> Iterator[Text]:
    if not concerns:
        yield line(("Nothing needs your attention.", "green"))
    for kind, group in labels.by_kind(concerns).items():
        yield line((labels.HEADINGS[kind], "bold red" if kind in labels.SEVERE else "bold yellow"))
        for concern in group[:LISTED]:
            who = f"{concern.task}  " if concern.task else ""
            where = f"{labels.place(concern)}  " if concern.path else ""
            yield line("  ", (who, "bold"), (where, "cyan"), concern.text.replace("\n", "\n    "))
        if len(group) > LISTED:
            yield line(f"  and {len(group) - LISTED:,} more, which --json lists")


def _summary_lines(task: TaskReview, review: Review, limit: int | None = None) -> Iterator[Text]:
    """Describe one task. `limit` caps the lines of its summary and of the check's output."""
    report = task.report
    yield line((report.id, "bold"), "  ", status_of(report), f"  {report.title}")
    if report.summary.strip():
        yield _indented(_truncate(report.summary, limit, keep_end=report.status == "failed"), 4)
    if report.check_output.strip():
        output = _truncate(report.check_output, limit, keep_end=not report.failing_tests)
        yield _indented(output, 4, "dim")
    if report.verdict:
        yield line("    Verdict: ", ruling(report.verdict))
        if report.verdict.evidence:
            yield _indented(_truncate(report.verdict.evidence, limit, keep_end=False), 6, "dim")
    if task.patches:
        files = few([patch.path for patch in task.patches])
        yield line(f"    {files}  ", (f"+{task.added:,}", "green"), (f" -{task.removed:,}", "red"))
    yield line((f"    {labels.check_result(report, review.report)}; {cost(report.usage)}", "dim"))


def _conflict_lines(path: str, hunk: ConflictHunk) -> Iterator[Text]:
    yield line((f"Conflict in {path}", "bold"))
    sides = {"The branch had": hunk.ours, "This task wrote": hunk.theirs}
    for label, text in (sides | {"It became": hunk.resolution}).items():
        if text is not None:
            yield line("  ", (label, "cyan"), "\n") + _indented(text, 4)


def _patch_lines(patch: Patch) -> Iterator[Text]:
    note = labels.note(patch)
    yield line((patch.path, "bold"), (f"  ({note})" if note else "", "dim"))
    for hunk in patch.hunks:
        old, new = (sum(one.sign in signs for one in hunk.lines()) for signs in (" -", " +"))
        span = f"@@ -{hunk.old},{old} +{hunk.new},{new} @@ {hunk.heading}"
        yield line((span.rstrip(), "cyan"))
        for row in hunk.text.split("\n"):
            yield line((row.removesuffix("\r"), SIGNS.get(row[:1], "")))


def _truncate(text: str, limit: int | None, *, keep_end: bool) -> str:
    rows = text.strip().split("\n")
    if limit and len(rows) > limit:
        rows = ["...", *rows[-limit:]] if keep_end else [*rows[:limit], "..."]
    return "\n".join(rows)


def _indented(text: str, width: int, style: str = "") -> Text:
    return line((textwrap.indent(text.strip("\n"), " " * width), style))
