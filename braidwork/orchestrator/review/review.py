"""Builds the review of a run. The number of git processes does not grow with the merged tasks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from braidwork.core import redaction
from braidwork.core.text import one_line
from braidwork.orchestrator.review.findings import Concern, concerns
from braidwork.orchestrator.review.history import (
    HistoryEntry,
    TranscriptLine,
    histories,
    transcript,
)
from braidwork.orchestrator.review.timeline import Timeline, timeline_of
from braidwork.orchestrator.scheduling.facts import Landed
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.report import Report, TaskReport, report_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.storage.trace_recovery import whole_trace
from braidwork.workspaces.merging.conflict_hunks import ConflictHunk, conflict_hunks
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import landed_on
from braidwork.workspaces.patches import Patch, fork_point, patches

LONGEST_WORD = 12
"""A secret of at most this many letters is treated as an ordinary word, and is not redacted."""


@dataclass(frozen=True)
class TaskReview:
    report: TaskReport
    assignment: str
    """Its prompt or command."""
    patches: tuple[Patch, ...]
    history: tuple[HistoryEntry, ...]
    conflicts: tuple[tuple[Conflict, tuple[ConflictHunk, ...]], ...] = ()
    conversation: tuple[TranscriptLine, ...] = ()

    @property
    def added(self) -> int:
        return sum(patch.added for patch in self.patches)

    @property
    def removed(self) -> int:
        return sum(patch.removed for patch in self.patches)


@dataclass(frozen=True)
class Review:
    """A run's review. Likely secrets are already redacted, so that no view can show one."""

    report: Report
    attention: tuple[Concern, ...]
    tasks: Mapping[str, TaskReview]
    timeline: Timeline
    """Empty unless all the tasks are read in full."""
    accepted: frozenset[str] = frozenset()
    """The tasks that the target has already."""

    def of_only(self, ids: Collection[str], left_out: Collection[str]) -> "Review":
        """The review of a pull request that has these tasks. What is not done is still listed."""
        tasks = {
            id: replace(task, report=replace(task.report, left_out=id in left_out))
            for id, task in self.tasks.items()
            if id in ids or id in left_out
        }
        about = {None, *ids, *(task.id for task in self.report.tasks if task.is_wanting)}
        reports = tuple(replace(one, left_out=one.id in left_out) for one in self.report.tasks)
        attention = tuple(one for one in self.attention if one.task in about)
        return Review(
            replace(self.report, tasks=reports, accepted=None), attention, tasks, self.timeline
        )

    @property
    def merged(self) -> list[TaskReview]:
        """The merged tasks, except those that `accept` left out."""
        merged = (task for task in self.tasks.values() if task.report.status == "merged")
        return [task for task in merged if not task.report.left_out]

    @property
    def shared_files(self) -> dict[str, list[str]]:
        """The files that several tasks change, starting with those that the most tasks change."""
        touching: dict[str, list[str]] = {}
        for id, task in self.tasks.items():
            for path in dict.fromkeys(patch.path for patch in task.patches):
                touching.setdefault(path, []).append(id)
        ranked = sorted(touching.items(), key=lambda entry: (-len(entry[1]), entry[0]))
        return {path: ids for path, ids in ranked if len(ids) > 1}


async def review_of(run: StoredRun, *, in_full: Collection[str] | None = None) -> Review:
    """Build a review. `in_full` limits which tasks get their conversations and conflict hunks."""
    report = await report_of(run)
    state, history = run.state(), histories(run.journal)
    for id in in_full or ():
        state.require_task(id)
    changes = await _changes(run, report)
    known = known_secrets(run)
    made = {fact.landing.commit for fact in run.journal.facts() if isinstance(fact, Landed)}
    checks, changed = run.journal.checks(), set(await run.repo.changed(report.base, report.head))
    merged = {id: t.landing for id, t in state.tasks.items() if t.landing and t.status == "merged"}
    attention = concerns(
        report, changes, _commands(run, state), known, checks, changed, merged, made
    )
    hunks = (hunk for files in changes.values() for patch in files for hunk in patch.hunks)
    found = (value for hunk in hunks for _, _, value in redaction.find(hunk.text))
    redactor = redaction.Redactor([*found, *known])

    detailed = {task.id: task for task in report.tasks if in_full is None or task.id in in_full}
    hunks_of = await conflict_hunks(
        run.repo,
        {c: _resolved_in(c, state.tasks[id], t) for id, t in detailed.items() for c in t.conflicts},
    )
    tasks = {}
    for task in report.tasks:
        id, spec = task.id, state.tasks[task.id].spec
        # Redact before shortening the title: a truncated secret would not be recognised.
        titled = replace(task, title=one_line(redactor(spec.title or spec.text), 72))
        one = TaskReview(titled, spec.text, changes.get(id, ()), tuple(history.get(id, ())))
        if id in detailed:
            conversation = tuple(transcript(run.journal.conversation(id)[1]))
            conflicts = tuple((conflict, hunks_of[conflict]) for conflict in task.conflicts)
            one = replace(one, conflicts=conflicts, conversation=conversation)
        tasks[id] = redactor(one)
    reports = tuple(task.report for task in tasks.values())
    redacted = replace(redactor(replace(report, tasks=())), tasks=reports)
    timeline = timeline_of(whole_trace(run) if in_full is None else ())
    return Review(
        redacted, redactor(attention), tasks, timeline, await _accepted_tasks(run, report)
    )


def known_secrets(run: StoredRun) -> list[str]:
    # Redacting a password such as "postgres" would hide that word throughout the code.
    return [one for one in run.redactor.known if not one.isalpha() or len(one) > LONGEST_WORD]


async def _accepted_tasks(run: StoredRun, report: Report) -> frozenset[str]:
    if not (acceptance := await acceptances.in_effect(run)):
        return frozenset()
    landed = await landed_on(run.repo, run.id, report.base, acceptance.head)
    return frozenset(landed).difference(acceptance.left_out)


async def _changes(run: StoredRun, report: Report) -> dict[str, tuple[Patch, ...]]:
    """Return each merged task's diff, and the diff that each unmerged task would add."""
    ranges = {}
    for task in report.tasks:
        if task.commit:
            ranges[task.id] = f"{task.commit}^", task.commit
        elif task.ref and not task.done:
            start = await fork_point(run.repo, task.ref, report.head) or report.base
            ranges[task.id] = start, task.ref
    return await patches(run.repo, ranges)


def _commands(run: StoredRun, state: State) -> list[str]:
    settings = run.journal.header.settings
    own = (task.spec.check for task in state.tasks.values())
    return [command for command in (settings.check, settings.setup, *own) if command]


def _resolved_in(conflict: Conflict, state: TaskState, task: TaskReport) -> str | None:
    """Find a conflict's resolution. The queue's own is in no commit unless the task landed."""
    return task.commit or (task.ref if conflict in state.repaired else None)
