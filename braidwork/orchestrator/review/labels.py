"""Headings and labels that all views of a review share."""

import re
from collections.abc import Iterable

from braidwork.orchestrator.review.findings import Concern, Kind
from braidwork.orchestrator.review.review import Review
from braidwork.orchestrator.storage.report import Report, TaskReport
from braidwork.workspaces.patches import LARGE_BYTES, Patch

HEADINGS: dict[Kind, str] = {
    "unmet": "Not met, or not verified",
    "head": "The branch",
    "held": "Held tasks",
    "secret": "Likely secrets",
    "tests": "Tests deleted, skipped or changed",
    "check": "The check or CI edited",
    "flaky": "Flaky check",
    "undone": "Others' lines taken back",
    "sequence": "One number taken twice",
    "plausible": "Merges to verify",
    "resolved": "Conflicts resolved",
    "large": "Large files",
}
SEVERE = ("unmet", "head", "held", "secret")
CODE = re.compile("((?<!`)`[^`\n]+`(?!`))")
"""Splits a text so that every second part is code, with its backticks."""


def by_kind(concerns: Iterable[Concern]) -> dict[Kind, list[Concern]]:
    groups: dict[Kind, list[Concern]] = {}
    for concern in concerns:
        groups.setdefault(concern.kind, []).append(concern)
    return groups


def place(concern: Concern) -> str:
    return (concern.path or "") + (f":{concern.line}" if concern.line else "")


def extent(review: Review) -> tuple[int, int, int]:
    """Count the files that the merged tasks change, and the lines that they add and remove."""
    tasks = review.merged
    files = {patch.path for task in tasks for patch in task.patches}
    return len(files), sum(task.added for task in tasks), sum(task.removed for task in tasks)


def check_result(task: TaskReport, report: Report) -> str:
    if task.status == "check_failed":
        return "check failed"
    # The queue checks a batch at its top, so a merged task shares the head's result.
    if task.status == "merged" and report.check != "unchecked":
        return f"check {report.check}"
    return "not checked"


def note(patch: Patch) -> str:
    """Describe what a patch does besides changing lines, such as a rename or a mode change."""
    change = f"renamed from {patch.old_path}" if patch.change == "renamed" else patch.change
    notes = [] if change == "modified" else [change]
    if patch.modes:
        notes.append(f"mode {' to '.join(patch.modes)}")
    if patch.binary:
        notes.append("too large to show" if patch.size > LARGE_BYTES else "binary")
    return ", ".join(notes)
