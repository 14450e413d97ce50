"""Renders a review as Markdown, for the description of a pull request."""

import re
from collections.abc import Iterator

from braidwork.core.text import few, one_line, plural
from braidwork.orchestrator.review import labels
from braidwork.orchestrator.review.format import acceptance, cost, ruling, tally
from braidwork.orchestrator.review.review import Review, TaskReview

# An @ would notify whoever has that name, and # and a number would link to an issue.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#@$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]")


def description(review: Review) -> str:
    return "\n\n".join(_blocks(review))


def _blocks(review: Review) -> Iterator[str]:
    report = review.report
    title = report.goal or few([task.report.title for task in review.merged]) or report.branch
    yield f"# {_text(one_line(title, 200))}"
    if verdict := report.verdict:
        yield f"**The goal is {ruling(verdict)[0]}.**"
        points = [*(f"Missing: {one}" for one in verdict.missing), *verdict.evidence.split("\n")]
        yield "\n".join(f"- {_text(one.removeprefix('- '))}" for one in points if one.strip())
    if report.summary:
        yield _text(report.summary)
    files, added, removed = labels.extent(review)
    check = f"{_code(report.check_command or '')} {report.check}"
    yield (
        f"{tally(report)}: {plural(files, 'file')}, +{added:,} -{removed:,}. "
        f"{'Unchecked' if report.check == 'unchecked' else check} at {report.head[:8]}. "
        f"Cost: {cost(report.usage)}."
    )
    if report.accepted and (accepted := acceptance(report)):
        yield _text(accepted)
    if review.attention:
        yield "## Needs attention"
    for kind, group in labels.by_kind(review.attention).items():
        yield f"**{labels.HEADINGS[kind]}**"
        items = (
            [*(_code(name) for name in (one.task, labels.place(one)) if name), _text(one.text)]
            for one in group
        )
        yield "\n".join(f"- {' '.join(item)}" for item in items)
    if review.merged:
        yield "## Changes"
        yield "\n".join(map(_item, review.merged))
    if report.left_out:
        yield "## Left out"
        yield "\n".join(_item(task) for task in review.tasks.values() if task.report.left_out)


def _item(task: TaskReview) -> str:
    report = task.report
    files = few([_code(patch.path) for patch in task.patches])
    lines = f"+{task.added:,} -{task.removed:,}"
    head = f"- **{_text(report.title)}** ({_code(report.id)}): {files}, {lines}"
    summary = _text(one_line(" ".join(report.summary.split()), 600))
    return f"{head}\\\n  {summary}" if summary else head


def _text(text: str) -> str:
    """Put text on one line and escape its Markdown, except for code in backticks."""
    parts = labels.CODE.split(" ".join(text.split()))
    parts[::2] = [_MARKUP.sub(r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{' '.join(text.split())}{pad}{fence}"
