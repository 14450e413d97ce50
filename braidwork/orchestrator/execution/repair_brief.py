"""What a coder is told of work that did not land: why, and which lines are in conflict."""

import re
from collections.abc import Iterator

from braidwork.core.text import few
from braidwork.orchestrator.execution.prompts import NEEDS_TOKENS, fit, report_line, titled
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.merging.conflicts import Combined
from braidwork.workspaces.repository import Repository

HUNK_TOKENS = 8_000
MERGED_IN = (
    "Your worktree now holds the branch's newest commit with that work merged in, "
    "so files may differ from what you last saw."
)
CONFLICTS = (
    "These files are in conflict: {paths}. Keep what both sides meant, and remove the markers. "
    "A file with no markers is binary, or was deleted or renamed on one side."
)
_HUNK = re.compile(
    r"(?:.*\n){0,2}(<{7,}) [0-9a-f]{40}.*\n(?s:.*?)^>{7,} .*\n?(?:(?!\1).*\n){0,2}", re.M
)


async def repair_brief(
    repo: Repository, state: State, held: TaskState, head: str, merged: Combined, brief: str
) -> str:
    """`merged` is the held work on `head`. `held` may be a task that a new plan has replaced.

    `brief` is the task's own, for a coder that has not seen it.
    """
    id, work, landing = held.spec.id, held.work, held.landing
    failures = titled({"These tests fail": landing.failures if landing else ""})
    parts = [failures, brief, f"The work on task {id} has not landed. {held.reason}", MERGED_IN]
    others = dict.fromkeys(landing.against if landing else ())
    if merged.unresolved:
        since = set((await repo.git("rev-list", head, f"^{work.base if work else head}")).split())
        landed = [
            one for one in state.tasks.values() if one.landing and one.landing.commit in since
        ]
        hunks: list[str] = []
        for path in merged.unresolved:
            authors = [one.spec.id for one in landed if one.work and path in one.work.files]
            others |= dict.fromkeys(authors)
            text = (await repo.read_file(merged.tree, path) or b"").decode(errors="replace")
            hunks += _hunks(path, text, few(authors) or "the branch", id)
        parts += [CONFLICTS.format(paths=", ".join(merged.unresolved)), fit(hunks, HUNK_TOKENS)]
    if merged.stale:
        parts.append(f"Leave {', '.join(merged.stale)} alone: its own tool will make it again.")
    is_replaced = held is not state.tasks[id]
    reports = [report_line(state.tasks[other]) for other in others if other in state.tasks]
    sections = {
        "What its worker said": work.summary if work and is_replaced else "",
        "The output of the check": landing.output if landing else "",
        "Do not undo what these tasks did": fit(reports, NEEDS_TOKENS),
    }
    return "\n\n".join(filter(None, [*parts, titled(sections)]))


def _hunks(path: str, text: str, landed: str, own: str) -> Iterator[str]:
    """Each is quoted exactly, so that the coder can edit it without reading the file first."""
    for hunk in _HUNK.finditer(text):
        line = text.count("\n", 0, hunk.start()) + 1
        yield (
            f"{path}, from line {line}. The first side is from {landed}, the middle is what both "
            f"started from, and the last side is from {own}:\n{hunk[0]}"
        )
