"""How a review's findings are put, the same in each of its views."""

import re
from collections.abc import Iterable

from braidwork.cli.views.format import dollars, rounded
from braidwork.core.text import plural
from braidwork.core.usage import Usage
from braidwork.orchestrator.review.findings import Concern, Kind
from braidwork.orchestrator.review.review import Review
from braidwork.orchestrator.storage.report import Report, TaskReport
from braidwork.workspaces.patches import LARGE_BYTES, Patch

HEADINGS: dict[Kind, str] = {
    "head": "The branch",
    "held": "Held tasks",
    "secret": "Likely secrets",
    "tests": "Tests deleted or skipped",
    "check": "The check or CI edited",
    "flaky": "Flaky check",
    "undone": "Others' lines taken back",
    "resolved": "Conflicts resolved",
    "large": "Large files",
}
GRAVE = ("head", "held", "secret")
CODE = re.compile("((?<!`)`[^`\n]+`(?!`))")
"""Splits a text so that every second part is code, with its backticks."""


def by_kind(concerns: Iterable[Concern]) -> dict[Kind, list[Concern]]:
    groups: dict[Kind, list[Concern]] = {}
    for concern in concerns:
        groups.setdefault(concern.kind, []).append(concern)
    return groups


def place(concern: Concern) -> str:
    return (concern.path or "") + f":{concern.line}" * bool(concern.line)


def tally(report: Report) -> str:
    done = sum(task.done for task in report.tasks)
    return f"{done:,} of {plural(len(report.tasks), 'task')} done"


def extent(review: Review) -> tuple[int, int, int]:
    """The files that the merged tasks change, and the lines that they add and remove."""
    tasks = review.merged
    files = {patch.path for task in tasks for patch in task.patches}
    return len(files), sum(task.added for task in tasks), sum(task.removed for task in tasks)


def verdict(report: Report) -> str:
    return "unchecked" if report.check == "unchecked" else f"the check {report.check}"


def check_result(task: TaskReport, report: Report) -> str:
    if task.status == "check_failed":
        return "check failed"
    # The queue checks a batch at its top, so a merged task shares the head's result.
    if task.status == "merged" and report.check != "unchecked":
        return f"check {report.check}"
    return "not checked"


def note(patch: Patch) -> str:
    """What there is to say of a file's change, beside its lines."""
    notes = [
        {"modified": "", "renamed": f"renamed from {patch.old_path}"}.get(
            patch.change, patch.change
        ),
        f"mode {' to '.join(patch.modes)}" if patch.modes else "",
        ("too large to show" if patch.size > LARGE_BYTES else "binary") * patch.binary,
    ]
    return ", ".join(filter(None, notes))


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"


def price(usage: Usage) -> str:
    """In dollars, or failing that in tokens."""
    if usage.cost_usd:
        return dollars(usage.cost_usd)
    return f"{rounded(usage.tokens)} tokens" if usage.tokens else ""
