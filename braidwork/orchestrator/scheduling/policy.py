"""The scheduler's choices: what starts first, when batches overlap, and what gets a repair.

Any of this may change between releases without changing what an old journal means. A repair is
stored with the fact that led to it, and the other choices are made afresh when a run is opened.
"""

from dataclasses import replace

from braidwork.orchestrator.scheduling.facts import AttemptEnded, Fact, Landed, NextRepair
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.workspaces.merging.landing import Landing

MOST_BATCHES = 3


def urgency(state: State, id: str) -> tuple[bool, bool, tuple[int, int]]:
    """A sort key: finished work and repairs first, as they go stale; then heads of long chains."""
    task = state.tasks[id]
    return not task.finished, not task.repair, state.rank[id]


def may_overlap(state: State) -> bool:
    """Whether to check another batch at once. That is costly, so something must be waiting."""
    if not state.options.overlap or len(state.batches) >= min(state.options.jobs, MOST_BATCHES):
        return False
    return not state.working or any(map(state.pending_on, state.queued))


def with_decision(state: State, fact: Fact) -> Fact:
    """The fact as it is to be stored: with the repair that follows if its task is now held."""
    if isinstance(fact, Landed):
        task = state.tasks[fact.landing.id]
        return replace(fact, next_repair=_next_repair(state, task, fact.landing))
    if isinstance(fact, AttemptEnded) and (task := state.tasks[fact.id]).repair and task.landing:
        repair = _next_repair(state, task, task.landing)
        # After a failed rerun a coder may still try, but nothing follows a coder that failed.
        is_last = not fact.retry and task.repair in ("coder", repair)
        return replace(fact, next_repair="none" if is_last else repair)
    return fact


def _next_repair(state: State, task: TaskState, landing: Landing) -> NextRepair:
    options = state.options
    if task.repairs >= options.max_repairs or not landing.repairable or task.spec.read_only:
        return "none"
    # A rerun would undo what a comment asked for, and would repeat what was rejected.
    may_rerun = task.spec.command and not task.comments and landing.status != "rejected"
    if may_rerun and task.repairs == 0:
        return "rerun"
    if options.has_model or not (task.spec.command or task.brought):
        return "coder"
    return "rerun" if may_rerun and landing.status == "conflict" else "none"
