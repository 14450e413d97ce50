"""What workers and the planner are told about a run."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest

from braidwork.core.messages import Message, ToolCall, text_of
from braidwork.core.text import clip, count_tokens, few, one_line, plural
from braidwork.core.worker import as_text
from braidwork.orchestrator.scheduling.facts import Verification
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.merging.conflict_hunks import ConflictHunk

SUMMARY_TOKENS = 2_000
NEEDS_TOKENS = 6_000
DIGEST_TOKENS = 1_500
DIGEST_TASKS = 20
MERGED = "Others have also merged this, newest first"
RESUMED = "You were interrupted. Your files are as you left them. Go on with your task."
MESSAGE = "A message from the user, about your task: "
BESIDE = "Being done by others right now, and not yours to do"
PROTECTED = (
    "Your work is rejected if it changes, renames or deletes an existing file that matches one of "
    "these globs. You may add new files. `git checkout HEAD -- FILE` restores one"
)
LINTERS = (
    "The project has these linters. Before you finish, run those that are installed, and fix what "
    "they find in your own changes"
)
VERDICTS = {True: "It is verified.", False: "", None: "The verifier gave no verdict."}
"""A false verdict is in the task's reason already."""
BY_TIMING = (
    rf"\n\n({BESIDE}|{MERGED}):(?:\n- .*)*",
    r"(?s)\ATask [^\n]*, which runs beside yours, .*",
    re.escape(RESUMED),
)
"""Patterns for what a worker is told in one run and not in the next, which a replay ignores."""


def task_brief(
    goal: str, state: State, id: str, protect: Sequence[str] = (), linters: Sequence[str] = ()
) -> str:
    """The goal, the task, what those it needs reported, and what runs beside it."""
    spec = state.tasks[id].spec
    needs = [report_line(state.tasks[need]) for need in dict.fromkeys(spec.needs)]
    beside = [
        f"- {other}: {state.tasks[other].spec.headline}" for other in state.running if other != id
    ]
    others = (task for task in state.tasks.values() if task.done and task.spec.id not in spec.needs)
    newest = nlargest(DIGEST_TASKS, others, key=lambda task: task.ended_at)
    sections = {
        "The goal of the whole run": goal,
        f"Your task ({id})": spec.prompt
        or f"Make the change that this command makes:\n{spec.text}",
        "It is done when all of this is true": bullets(spec.done_when),
        PROTECTED: bullets(protect),
        LINTERS: "" if spec.read_only else bullets(linters),
        "Done already, and in your worktree": fit(needs, NEEDS_TOKENS),
        MERGED: fit([_digest(task) for task in newest], DIGEST_TOKENS),
        BESIDE: fit(beside, 1_000),
    }
    return titled(sections)


def titled(sections: Mapping[str, str]) -> str:
    """Each section that is not empty, under its title."""
    return "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def with_comments(prompt: str, task: TaskState) -> str:
    """Add what reviewers have asked of a task, unless the prompt says it already."""
    if unsaid := [f"- {comment}" for comment in task.comments if f": {comment}" not in prompt]:
        return "\n".join([f"{prompt}\n\nA reviewer has asked of this task:", *unsaid])
    return prompt


def message(text: str) -> str:
    return MESSAGE + text


def is_message(note: str) -> bool:
    return note.startswith(MESSAGE)


def unsaid(task: TaskState, history: Sequence[Message]) -> list[str]:
    """The user's messages that a conversation lacks, as when they came while it was stopped."""
    said = "\n".join(text_of(one) for one in history if one["role"] == "user")
    return [
        message(one) for one in task.comments if f": {one}" not in said and f"- {one}" not in said
    ]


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
    return f"{opening}\n{fit([_outcome(task) for task in tasks], room)}\n{closing}"


def report_line(task: TaskState) -> str:
    summary = task.work.summary if task.work else ""
    return f"- {task.spec.id}: {summary or task.spec.headline}"


def _digest(task: TaskState) -> str:
    """One line on what a task did and learnt."""
    files = f" ({few(task.work.files)})" if task.work and task.work.files else ""
    said = (task.work and task.work.summary) or task.spec.headline
    return " ".join(f"- {task.spec.id}{files}: {said}".split())


def unmet_goal(verdict: Verification) -> str:
    return titled(
        {
            "A verifier has tried the branch, and the goal is not met. Missing": verdict.shortfall,
            "Its evidence": verdict.evidence,
            "What to do": "Call run_plan for what is missing, or give_up if that cannot be done.",
        }
    )


def _outcome(task: TaskState) -> str:
    output = task.landing.output[-600:] if task.landing and not task.done else ""
    files = task.work.files if task.work else ()
    changed = f"It changed {plural(len(files), 'file')}: {clip(', '.join(files), 100)}."
    verdict = VERDICTS[task.verdict.met] if task.verdict else ""
    summary = task.work.summary if task.work else ""
    details = (task.reason, verdict, changed if files else "", output, summary)
    return f"- {task.spec.id}: {task.status}. {' '.join(' '.join(details).split())}".rstrip()


def fit(lines: Sequence[str], tokens: int) -> str:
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


def hunk_warning(other: str, path: str, hunk: ConflictHunk | None) -> str:
    """`hunk.theirs` is the other task's side. With no hunk, the conflict is about the file."""
    place = f"{hunk.before}{hunk.theirs}{hunk.after}" if hunk else ""
    return (
        f"Task {one_line(other, 200)}, which runs beside yours, is changing the same "
        f"{'lines of' if hunk else 'file,'} {path}. As things stand the two will conflict. If you "
        "can, keep your change apart from it, or make the two fit together."
    ) + (f" Its version of that place:\n{clip(place, 500)}" if place else "")
