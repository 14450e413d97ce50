"""What workers and the planner are told about a run."""

import re
from collections import Counter
from collections.abc import Sequence

from braidwork.core.messages import ToolCall
from braidwork.core.text import clip, count_tokens, one_line
from braidwork.core.worker import as_text
from braidwork.orchestrator.scheduling.state import State, TaskState

SUMMARY_TOKENS = 2_000
NEEDS_TOKENS = 6_000
RESUMED = "You were interrupted. Your files are as you left them. Go on with your task."
BESIDE = "Being done by others right now, and not yours to do"
PROTECTED = (
    "Your work is rejected if it changes, renames or deletes an existing file that matches one of "
    "these globs. You may add new files. `git checkout HEAD -- FILE` restores one"
)
BY_TIMING = (
    rf"\n\n{BESIDE}:(?:\n- .*)*",
    r"(?s)\ATask [^\n]*, which runs beside yours, .*",
    re.escape(RESUMED),
)
"""Patterns for what a worker is told in one run and not in the next, which a replay ignores."""


def task_brief(goal: str, state: State, id: str, protect: Sequence[str] = ()) -> str:
    """The goal, the task, what those it needs reported, and what runs beside it."""
    spec = state.tasks[id].spec
    needs = [_said(state.tasks[need]) for need in dict.fromkeys(spec.needs)]
    beside = [
        f"- {other}: {state.tasks[other].spec.headline}" for other in state.running if other != id
    ]
    sections = {
        "The goal of the whole run": goal,
        f"Your task ({id})": spec.prompt
        or f"Make the change that this command makes:\n{spec.text}",
        PROTECTED: "\n".join(f"- {glob}" for glob in protect),
        "Done already, and in your worktree": _fit(needs, NEEDS_TOKENS),
        BESIDE: _fit(beside, 1_000),
    }
    return "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)


def repair_brief(
    state: State, id: str, unresolved: Sequence[str], lock_files: Sequence[str]
) -> str:
    task = state.tasks[id]
    parts = [
        f"The work on task {id} has not landed. {task.reason}",
        "Your worktree now holds the branch's newest commit with that work merged in, "
        "so read a file again before you change it.",
    ]
    if unresolved:
        parts.append(
            f"These files are in conflict: {', '.join(unresolved)}. Between the markers, the first "
            "side is the branch's and the last is the task's. Keep what both sides meant, and "
            "remove the markers. A file with no markers is binary, or was deleted or renamed on "
            "one side."
        )
    if lock_files:
        parts.append(f"Leave {', '.join(lock_files)} alone: its own tool will make it again.")
    if task.landing and task.landing.output:
        parts.append(f"The output of the check:\n{task.landing.output}")
    if task.landing and task.landing.against:
        others = [
            _said(state.tasks[other]) for other in task.landing.against if other in state.tasks
        ]
        parts.append(f"Do not undo what these tasks did:\n{_fit(others, NEEDS_TOKENS)}")
    return "\n\n".join(parts)


def with_comments(prompt: str, task: TaskState) -> str:
    """Add what reviewers have asked of a task, unless the prompt says it already."""
    if unsaid := [f"- {comment}" for comment in task.comments if f": {comment}" not in prompt]:
        return "\n".join([f"{prompt}\n\nA reviewer has asked of this task:", *unsaid])
    return prompt


def resume_brief(cut: Sequence[ToolCall]) -> str:
    if not cut:
        return RESUMED
    calls = "\n".join(
        one_line(f"- {call['name']} {as_text(call['arguments'])}", 300) for call in cut
    )
    warning = "You had begun these calls, and each may have run whole, in part or not at all:"
    return f"{RESUMED}\n\n{warning}\n{calls}"


def run_summary(state: State, closing: str) -> str:
    """For the planner, in a fixed space however many tasks there were. Trouble comes first."""
    counts = Counter(task.status for task in state.tasks.values())
    done = sum(task.done for task in state.tasks.values())
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    opening = f"{done} of {len(state.tasks)} tasks are done ({tally})."
    tasks = sorted(state.tasks.values(), key=lambda task: (task.done, task.status == "skipped"))
    room = SUMMARY_TOKENS - count_tokens(opening + closing) - 10
    return f"{opening}\n{_fit([_outcome(task) for task in tasks], room)}\n{closing}"


def _said(task: TaskState) -> str:
    summary = task.work.summary if task.work else ""
    return f"- {task.spec.id}: {summary or task.spec.headline}"


def _outcome(task: TaskState) -> str:
    output = task.landing.output[-600:] if task.landing and not task.done else ""
    details = (task.reason, output, task.work.summary if task.work else "")
    return f"- {task.spec.id}: {task.status}. {' '.join(' '.join(details).split())}".rstrip()


def _fit(lines: Sequence[str], tokens: int) -> str:
    """Fit lines into a number of tokens, in their order. Those that are left over are counted."""
    least, room, kept = 60, tokens - 30, []
    for index, line in enumerate(lines):
        if room < least:
            kept.append(f"- and {len(lines) - index} more")
            break
        # Early lines matter most, so each may take more than an even share.
        kept.append(clip(line, min(room - 1, max(least, 3 * room // (len(lines) - index + 2)))))
        room -= count_tokens(kept[-1]) + 1
    return "\n".join(kept)


def hunk_warning(other: str, paths: Sequence[str], hunk: str) -> str:
    return (
        f"Task {one_line(other, 200)}, which runs beside yours, is changing the same lines of "
        f"{', '.join(paths)}. As things stand the two will conflict. If you can, keep your change "
        f"apart from it, or make the two fit together. Its change so far:\n{clip(hunk, 1_500)}"
    )
