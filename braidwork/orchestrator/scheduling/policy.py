"""The scheduler's choices: what starts first, what overlaps, and what is verified or repaired.

Any of this may change between releases without changing what an old journal means. A repair is
stored with the fact that led to it, and the other choices are made afresh when a run is opened.
"""

from dataclasses import replace

from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import Verify
from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Landed, NextRepair
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.merging.landing import Landing

MOST_BATCHES = 3


def urgency(state: State, id: str) -> tuple[bool, bool, tuple[int, int]]:
    """A sort key: finished work and repairs first, as they go stale; then heads of long chains."""
    task = state.tasks[id]
    return not task.finished, not (task.repair or task.verifying), state.rank[id]


def may_overlap(state: State) -> bool:
    """Whether to check another batch at once. That is costly, so something must be waiting."""
    if not state.options.overlap or len(state.batches) >= min(state.options.jobs, MOST_BATCHES):
        return False
    return not state.working or any(map(state.pending_on, state.queued))


def must_wait_its_turn(state: State, task: TaskState) -> bool:
    """Whether another task is repairing a conflict in the same files, or is landing that repair.

    Two repairs that start from one head would only conflict with each other.
    """
    if not (task.repair and (files := task.contested)):
        return False
    busy = (state.tasks[id] for id in (*state.running, *state.queued, *state.landing))
    return any(other.status != "waiting" and files & other.contested for other in busy)


def is_verified(spec: PlanTask, verify: Verify, *, planners_own: bool = False) -> bool:
    """Whether a task's work must satisfy the verifier before it lands."""
    if verify == "tasks":
        return bool(spec.prompt or spec.done_when)
    return verify == "auto" and bool(spec.done_when) and not planners_own


def needs_verdict(state: State, id: str) -> bool:
    task, verify = state.tasks[id], state.options.verify
    return not task.brought and is_verified(task.spec, verify, planners_own=task.planners_own)


def rejection(fact: AttemptEnded) -> Landing | None:
    if not (fact.verdict and fact.verdict.met is False):
        return None
    reason = f"The verifier found this missing:\n{fact.verdict.shortfall}"
    return Landing(fact.id, "rejected", reason=reason)


def with_decision(state: State, fact: Fact) -> Fact:
    """The fact as it is to be stored: with the verification or the repair that follows."""
    if isinstance(fact, Landed):
        task = state.tasks[fact.landing.id]
        # A repair starts from the head, so it conflicts only if another task has landed since.
        refund = task.repairs > task.refunded and bool(
            replace(task, landing=fact.landing).contested
        )
        task = replace(task, refunded=task.refunded + refund)
        return replace(fact, next_repair=_next_repair(state, task, fact.landing), refund=refund)
    if not isinstance(fact, AttemptEnded):
        return fact
    task = state.tasks[fact.id]
    if rejected := rejection(fact):
        return replace(fact, next_repair=_next_repair(state, task, rejected))
    if needs_verdict(state, fact.id) and not (task.verifying or fact.verdict):
        fact = replace(fact, verify=bool(fact.commit or task.spec.read_only or task.spec.command))
    if task.repair and task.landing:
        repair = _next_repair(state, task, task.landing)
        # After a failed rerun a coder may still try, but nothing follows a coder that failed.
        is_last = not fact.retry and task.repair in ("coder", repair)
        return replace(fact, next_repair="none" if is_last else repair)
    return fact


def _next_repair(state: State, task: TaskState, landing: Landing) -> NextRepair:
    options, used = state.options, task.repairs - task.refunded
    if used >= options.max_repairs or not landing.repairable or task.spec.read_only:
        return "none"
    if task.by_hand:
        return "none"
    # A rerun would undo what a comment asked for, and would repeat what was rejected.
    may_rerun = task.spec.command and not task.comments and landing.status != "rejected"
    if may_rerun and used == 0:
        return "rerun"
    uses_coders = any(one.spec.prompt and not one.brought for one in state.tasks.values())
    if (
        options.has_model
        or (task.brought and uses_coders)
        or not (task.spec.command or task.brought)
    ):
        return "coder"
    return "rerun" if may_rerun and landing.status == "conflict" else "none"
