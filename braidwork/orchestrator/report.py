"""What a run has done, from its journal and from git. No model has a say in a status."""

from dataclasses import dataclass
from typing import Literal

from braidwork.core.errors import Stop
from braidwork.core.usage import Usage
from braidwork.orchestrator.journal import Header, Question
from braidwork.orchestrator.runs import Run
from braidwork.orchestrator.state import UNENDED, State, Status, TaskState
from braidwork.workspaces.conflicts import Conflict

RunStatus = Literal["running", "waiting", "stopped", "done", "partial", "failed"]


@dataclass(frozen=True)
class TaskReport:
    id: str
    status: Status
    stop: Stop | None
    """None if no worker has ended on it."""
    summary: str
    ref: str | None
    """Holds its work, whatever its status."""
    files: tuple[str, ...]
    usage: Usage
    title: str
    needs: tuple[str, ...]
    done: bool
    reason: str
    """Why it is not done."""
    commit: str | None
    """Its commit on the branch."""
    check_output: str
    """Of the last check that it failed."""
    against: tuple[str, ...]
    """The tasks that it conflicts with, or fails together with."""
    conflicts: tuple[Conflict, ...]
    repairs: int
    undone: tuple[str, ...]
    """Files in which its repair took back lines of other tasks."""


@dataclass(frozen=True)
class Report:
    run: str
    status: RunStatus
    base: str
    head: str
    branch: str
    usage: Usage
    tasks: tuple[TaskReport, ...]
    goal: str
    summary: str
    """The planner's last word."""
    reason: str
    """Why it stopped, or what else went wrong that is no one task's."""
    check: Literal["passed", "failed", "unchecked"]
    """On the head."""
    check_command: str | None
    warnings: tuple[str, ...]
    """What changed of the user's while it ran with no sandbox."""
    questions: tuple[Question, ...]
    """Commands that wait for `approve` or `deny`."""
    target: str | None
    """The branch that `accept` brings it into."""
    accepted: str | None
    discarded: bool
    seconds: float | None
    """From its start to its end, any time spent stopped included."""


async def report_of(run: Run) -> Report:
    live = run.live  # first: if it ends just now, what is read after is still the whole story
    header, state, spend = run.journal.header, run.state(), run.journal.spend()
    refs = await run.repo.refs(run.names.task_refs)
    head = await run.repo.resolve(f"refs/heads/{run.names.branch}")
    going = live and header.ended is None
    tasks = (
        _task_report(
            task, run.names.ref(id) if run.names.ref(id) in refs else None, spend.get(id), going
        )
        for id, task in state.tasks.items()
    )
    questions = tuple(run.journal.open_questions())
    crashed = not live and header.ended is None
    gated = header.settings.check and not header.settings.allow_red_base
    landed_green = gated and any(task.status == "merged" for task in state.tasks.values())
    return Report(
        run=run.id,
        status="waiting"
        if questions and (state.idle or not going)
        else _status(header, state, going),
        base=header.base,
        head=head or await run.repo.resolve(run.names.discarded) or header.base,
        branch=run.names.branch,
        usage=sum(spend.values(), Usage()),
        tasks=tuple(tasks),
        goal=header.goal,
        summary=header.answer or "",
        reason="Its process died." if crashed else header.reason,
        check="passed" if landed_green else header.check,
        check_command=header.settings.check or None,
        questions=questions,
        warnings=header.warnings,
        target=header.target,
        accepted=header.accepted if header.accepted_head == head else None,
        discarded=header.discarded and not head,
        seconds=header.ended and round(header.ended - header.started, 3),
    )


def _status(header: Header, state: State, going: bool) -> RunStatus:
    if going:
        return "running"
    if header.ended is None or header.stopped or state.unfinished:
        return "stopped"
    if header.check == "failed":  # only from a red base, where the last check decides
        return "failed"
    if state.all_done:
        return "done"
    return "partial" if any(task.done for task in state.tasks.values()) else "failed"


def _task_report(task: TaskState, ref: str | None, usage: Usage | None, going: bool) -> TaskReport:
    work, landing = task.work, task.landing
    held = landing if landing and not task.done else None
    return TaskReport(
        id=task.spec.id,
        status="stopped" if task.status in UNENDED and not going else task.status,
        stop=work.stop if work else None,
        summary=work.summary if work else "",
        ref=ref,
        files=work.files if work else (),
        usage=usage or Usage(),
        title=task.spec.headline,
        needs=task.spec.needs,
        done=task.done,
        reason=task.reason,
        commit=landing.commit if landing else None,
        check_output=held.output if held else "",
        against=held.against if held else (),
        conflicts=task.repaired + (landing.conflicts if landing else ()),
        repairs=task.repairs,
        undone=task.undone,
    )
