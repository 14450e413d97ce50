"""What a run has done, from its journal and from git. No model has a say in a status."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from braidwork.core.errors import Stop
from braidwork.core.text import few, one_line
from braidwork.core.usage import Usage
from braidwork.core.worker import Result
from braidwork.orchestrator.scheduling.facts import Landed, Verification
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import UNENDED, State, Status, TaskState
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.header import Header
from braidwork.orchestrator.storage.journal import Journal, Question
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.merging.checks import rewrite_warning, unhooked_warning
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Flag

RunStatus = Literal["running", "waiting", "stopped", "done", "partial", "failed"]


@dataclass(frozen=True)
class TaskReport:
    id: str
    status: Status
    stop: Stop | None
    """None if no worker has ended on it."""
    summary: str
    ref: str | None
    """The ref that holds its work, whatever its status."""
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
    """The output of the last check that it failed, after the failing tests and their messages."""
    against: tuple[str, ...]
    """The tasks that it conflicts with, or fails together with."""
    conflicts: tuple[Conflict, ...]
    repairs: int
    undone: tuple[str, ...]
    """Files in which its repair took back lines of other tasks."""
    brought: bool
    """Whether its work was made elsewhere, and given to `merge`."""
    left_out: bool
    """Whether the target has the run without it, because of `accept --without`."""
    verdict: Verification | None
    """None if nobody verified its work."""
    failing_tests: tuple[str, ...] = ()
    """The tests for which the check held it."""

    @property
    def is_wanting(self) -> bool:
        """Whether it counts against the run."""
        return not self.done and self.status != "dropped"


@dataclass(frozen=True)
class Tests:
    """The check's results on the head."""

    passed: int
    failed: int
    skipped: int
    known_failing: tuple[str, ...]
    """The failing tests that fail on the base too."""


@dataclass(frozen=True)
class Report:
    """How a run stands. `--json` prints the same fields."""

    run: str
    status: RunStatus
    base: str
    head: str
    branch: str
    usage: Usage
    tasks: tuple[TaskReport, ...]
    goal: str
    summary: str
    """The planner's final answer."""
    reason: str
    """Why it stopped, or what else went wrong that is no one task's."""
    check: Literal["passed", "failed", "unchecked"]
    """The result of the check on the head."""
    check_command: str | None
    warnings: tuple[str, ...]
    """What the statuses do not show, such as a change to the user's files with no sandbox."""
    questions: tuple[Question, ...]
    """Commands that wait for `approve` or `deny`."""
    target: str | None
    """The branch that `accept` brings it into."""
    accepted: str | None
    """The commit that brought the head's work into the target, while the target still has it."""
    discarded: bool
    seconds: float | None
    """From its start to its end, any time spent stopped included."""
    verdict: Verification | None
    """On the goal. None if nobody verified it."""
    tests: Tests | None = None
    """None if the check gives no results by test."""

    @property
    def is_unmet(self) -> bool:
        return bool(self.verdict and self.verdict.met is False)

    @property
    def left_out(self) -> list[str]:
        return [task.id for task in self.tasks if task.left_out]


async def report_of(run: StoredRun) -> Report:
    live = run.live  # first: if it ends just now, what is read after is still the whole story
    header, state, spend = run.journal.header, run.state(), run.journal.spend()
    refs = await run.repo.refs(run.names.task_refs)
    on_branch = await run.repo.resolve(run.names.branch_ref)
    head = on_branch or await _last_head(run)
    tree = await run.repo.tree_of(head)
    check = run.journal.verdict(tree, header.settings.check)
    going, questions = live and header.ended is None, tuple(run.journal.open_questions())
    reason = "Its process died." if not live and header.ended is None else header.reason
    if not (on_branch or header.discarded or head == header.base):
        reason += (
            f" The branch was deleted. To get it back: `git branch {run.names.branch} {head[:12]}`."
        )
    acceptance = await acceptances.in_effect(run) or await acceptances.merged_by_hand(run, head)
    accepted = acceptance.commit if acceptance and acceptance.head == head else None
    if accepted and acceptance and await acceptances.is_reverted(run, acceptance):
        accepted = None
        reason += f" It was accepted, and later commits on {header.target or 'HEAD'} undid that."
    forward = acceptances.fast_forward_of(run.repo, run.id)
    if forward.unfinished and not run.is_being_accepted:
        reason += (
            " An accept was interrupted, so your checkout may be partly updated."
            f" `{forward.command}` finishes it."
        )

    # Without its branch, a run's tasks are merged only if the user has accepted or discarded it.
    has_head = on_branch or header.discarded or accepted or await run.repo.is_on_a_branch(head)
    if missing := await run.unlanded(state, head if has_head else header.base):
        state = replay([missing], state)

    verdict = _goal_verdict(state, head)
    if run.journal.pending_changes():  # one came just as the run ended
        header = header.model_copy(update={"stopped": True})

    def task_report(id: str) -> TaskReport:
        ref = run.names.ref(id)
        left_out = bool(acceptance and id in acceptance.left_out)
        return _task_report(
            state.tasks[id], ref if ref in refs else None, spend.get(id), going, left_out
        )

    return Report(
        run=run.id,
        status=_status(header, state, check, verdict, going=going, asking=bool(questions)),
        base=header.base,
        head=head,
        branch=run.names.branch,
        usage=sum(spend.values(), Usage()),
        tasks=tuple(map(task_report, state.tasks)),
        goal=header.goal,
        summary=header.answer or "",
        reason=reason.strip(),
        check=check,
        check_command=header.settings.check or None,
        questions=questions,
        warnings=(*header.warnings, *_warnings(run, state, tree)),
        target=header.target,
        accepted=accepted,
        discarded=header.discarded and not on_branch,
        seconds=header.ended and round(header.ended - header.started, 3),
        verdict=verdict,
        tests=await _tests(run, tree),
    )


def _goal_verdict(state: State, head: str) -> Verification | None:
    """A model's word can take success away, and only a verdict on this very head supports it."""
    verified = state.verified
    if state.answer and state.has_given_up:
        missing = verified.verdict.missing if verified and verified.commit == head else ()
        return Verification(False, (*missing, state.answer.text), "The planner gave up.")
    if not verified:
        return None
    if verified.verdict.met and verified.commit != head:
        return Verification(None, (), f"It was met at {verified.commit[:8]}, but the branch moved.")
    return verified.verdict


def outcome_of(state: State, journal: Journal) -> Result:
    """How the plan stands, once the scheduler has nothing more to start."""
    if not state.unfinished:
        return Result()
    stopped = [id for id, task in state.tasks.items() if task.status == "stopped"]
    cause = f"{few(stopped)} {'needs an answer' if journal.open_questions() else 'did not finish'}."
    return Result(stop="blocked", error=state.halted or cause)


def was_interrupted(run: StoredRun) -> bool:
    """Whether the run's last execution, in any process, ended because it was told to stop."""
    ends = [one["stop"] for one in run.events() if "stop" in one and one["parent_id"] is None]
    return run.journal.header.ended is not None and ends[-1:] == ["interrupted"]


def _warnings(run: StoredRun, state: State, tree: str) -> Iterator[str]:
    own = {check.task: check for check in run.journal.checks() if check.task}
    for check in (run.journal.last_check(tree), *own.values()):
        if check and check.passed and check.changed:
            whose = f"Task {check.task}: " if check.task else ""
            yield whose + rewrite_warning(check.command, check.changed)
    if (check := run.journal.last_check(tree)) and check.unhooked:
        yield unhooked_warning(check.command)
    # A new project holds no task until its check first passes, so no task shows why it fails.
    if check and check.output and run.journal.header.empty_root:
        yield f"The check fails on the branch:\n{run.redactor(check.output)}"
    if state.answer and state.answer.error:
        yield f"The planner stopped before it said whether the goal is met: {state.answer.error}"
    for id, task in state.tasks.items():
        in_queue = task.landing.warnings if task.landing else ()
        yield from (f"Task {id}: {warning}" for warning in (*task.warnings, *in_queue))
        if task.landing and task.status == "merged":
            yield from (flag_warning(id, flag) for flag in task.landing.flags)


def flag_warning(id: str, flag: Flag) -> str:
    return f"Task {id}: {one_line(flag.text, 300)}"


async def _tests(run: StoredRun, tree: str) -> Tests | None:
    check = run.journal.last_check(tree)
    if not (check and check.counts):
        return None
    base = run.journal.last_check(await run.repo.tree_of(run.journal.header.base))
    known = set(base.failing if base else ())
    passed, failed, skipped = (check.counts.get(one, 0) for one in ("passed", "failed", "skipped"))
    return Tests(passed, failed, skipped, tuple(name for name in check.failing if name in known))


async def _last_head(run: StoredRun) -> str:
    """The last known head of a run whose branch is gone, or is not made yet."""
    commits = [f.landing.commit for f in run.journal.facts() if isinstance(f, Landed)]
    for name in (run.names.discarded, *[commit for commit in commits if commit][-1:]):
        if commit := await run.repo.resolve(name):
            return commit
    return run.journal.header.base


def _status(
    header: Header,
    state: State,
    check: str,
    verdict: Verification | None,
    *,
    going: bool,
    asking: bool,
) -> RunStatus:
    if asking and (state.idle or not going):
        return "waiting"
    if going:
        return "running"
    if header.ended is None or header.stopped or state.unfinished:
        return "stopped"
    if check == "failed":  # only from a red base, where the last check decides
        return "failed"
    if state.all_done and not (verdict and verdict.met is False):
        return "done"
    return "partial" if any(task.done for task in state.tasks.values()) else "failed"


def _task_report(
    task: TaskState, ref: str | None, usage: Usage | None, going: bool, left_out: bool
) -> TaskReport:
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
        commit=task.commit,
        check_output=f"{held.failures}\n\n{held.output}".strip() if held else "",
        against=held.against if held else (),
        conflicts=task.repaired + (landing.conflicts if landing else ()),
        repairs=task.repairs,
        undone=task.undone,
        brought=task.brought,
        left_out=left_out,
        verdict=task.verdict,
        failing_tests=held.failing_tests if held else (),
    )
