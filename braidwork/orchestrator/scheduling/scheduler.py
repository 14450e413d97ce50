"""What to do next, as a pure function: no I/O, no clock. Replaying a run's facts resumes it.

A stored fact overrules what today's policy would have started, so older journals still replay.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, assert_never

from braidwork.orchestrator.scheduling import facts, format_1, policy
from braidwork.orchestrator.scheduling.state import State, Status, TaskState
from braidwork.workspaces.merging.landing import Landing

STOPPED_IN_QUEUE = "It was stopped before it landed."
VERIFYING = "It is being verified."


@dataclass(frozen=True)
class Attempt:
    id: str


@dataclass(frozen=True)
class Land:
    ids: tuple[str, ...]


@dataclass(frozen=True)
class Interrupt:
    id: str


@dataclass(frozen=True)
class Withdraw:
    id: str


@dataclass(frozen=True)
class Announce:
    id: str
    status: Status
    reason: str


Action = Attempt | Land | Interrupt | Withdraw | Announce


def step(state: State, fact: facts.Fact) -> tuple[State, list[Action]]:
    change = _Change(replace(state, tasks=dict(state.tasks)))
    change.apply(fact)
    change.dispatch()
    return change.state, change.actions


def replay(history: Iterable[facts.Fact], state: State | None = None) -> State:
    """The state that the facts lead to, from the start or from an earlier state."""
    change = _Change(replace(state, tasks=dict(state.tasks)) if state else State())
    for fact in history:
        change.apply(fact)
        change.dispatch()
    return change.state


class _Change:
    def __init__(self, state: State) -> None:
        self.state = state
        self.actions: list[Action] = []

    def apply(self, fact: facts.Fact) -> None:
        self.state.clock += 1
        match fact:
            case facts.RunOpened():
                self._open(fact)
            case facts.Planned():
                self._plan(fact)
            case facts.PlannerAnswered():
                self.state.answer = fact
            case facts.GoalVerified():
                self.state.verified, self.state.verified_at = fact, self.state.clock
                self.state.answer = None if fact.replan else self.state.answer
            case facts.AttemptStarted():
                self._started(fact)
            case facts.AttemptEnded():
                self._ended(fact)
            case facts.Paused():
                self._set(fact.id, "waiting" if fact.reason else "running", fact.reason or "")
            case facts.TaskStopped():
                self._stop(fact.id)
            case facts.Landed():
                self._landed(fact)
            case facts.Unlanded():
                self.state.changed_at = self.state.clock
                for id in fact.ids:
                    self._set_aside(id, "It had merged, but its commit is no longer on the branch.")
                self._reindex()
            case facts.SentBack():
                self._update(fact.id, comments=(*self.state.tasks[fact.id].comments, fact.comment))
                self._send_back(fact.id)
                self._reindex()
            case facts.Halted():
                self.state.halted = self.state.halted or fact.reason
            case _:
                assert_never(fact)

    def dispatch(self) -> None:
        state = self.state
        if not state.halted:
            self._start_ready()
        # Landing goes on after a halt: that work is finished, and already paid for.
        if state.queued and (not state.batches or policy.may_overlap(state)):
            self.actions.append(Land(state.queued))
            state.batches, state.queued = (*state.batches, frozenset(state.queued)), ()
        if state.idle and not state.options.attended:  # only waiting tasks are left: save them
            self.actions += map(Interrupt, state.running)

    def _start_ready(self) -> None:
        state, waiting = self.state, []
        free = state.options.jobs - state.working
        while state.ready and (free > 0 or state.tasks[state.ready[0]].finished):
            id, state.ready = state.ready[0], state.ready[1:]
            task = state.tasks[id]
            if task.finished:
                self._queue(id)
            elif policy.must_wait_its_turn(state, task):
                waiting.append(id)
            else:
                free -= 1
                state.running += (id,)
                self._set(id, "running", VERIFYING if task.verifying else task.reason)
                self.actions.append(Attempt(id))
        state.ready = (*waiting, *state.ready)

    def _open(self, fact: facts.RunOpened) -> None:
        state = self.state
        state.options, state.halted, state.running, state.batches = fact, None, (), ()
        for id, task in list(state.tasks.items()):
            if task.dismissed:
                self._update(id, dismissed=False)
            if task.verifying and fact.verify == "off":
                self._update(id, verifying=0, finished=True)
            if task.status in ("running", "waiting", "stopped"):
                self._update(id, status="pending", reason=task.reason if task.repair else "")
            elif task.status == "queued" and not self._is_ready(id):  # what it needs was unlanded
                self._update(id, status="pending", finished=True)
            elif task.failed and fact.retry_failed:
                self._retry(id)
        state.queued = tuple(id for id, task in state.tasks.items() if task.status == "queued")
        self._reindex()

    def _retry(self, id: str) -> None:
        task = self.state.tasks[id]
        afresh = TaskState(
            task.spec, brought=task.brought, comments=task.comments, planners_own=task.planners_own
        )
        if task.comments and (task.spec.command or task.brought):  # only a coder can act on them
            self.state.tasks[id] = replace(afresh, work=task.work, landing=task.landing)
            self._send_back(id)
        elif task.brought and task.work:
            self.state.tasks[id] = replace(afresh, status="queued", work=task.work)
        else:
            self.state.tasks[id] = afresh

    def _send_back(self, id: str) -> None:
        self._update(id, repairs=0, refunded=0, repair="coder", begun=None)
        self._update(id, finished=False, verifying=0)
        self._set(id, "pending", f"A reviewer sent it back: {self.state.tasks[id].comments[-1]}")

    def _plan(self, fact: facts.Planned) -> None:
        state = self.state
        state.rounds, state.changed_at = state.rounds + 1, state.clock
        for spec in fact.tasks:
            replaced = state.tasks.get(spec.id)
            state.tasks[spec.id] = TaskState(spec, comments=replaced.comments if replaced else ())
            if replaced and spec.id in fact.continued:
                earlier = replace(replaced, earlier=None) if replaced.work else replaced.earlier
                self._update(spec.id, earlier=earlier)
        for id in fact.planners_own:
            self._update(id, planners_own=True)
        for work in fact.brought:
            self._update(work.id, brought=True, work=work)
            self._queue(work.id)
        self._reindex()

    def _started(self, fact: facts.AttemptStarted) -> None:
        state, id = self.state, fact.id
        self._update(id, begun=fact)
        if id not in state.running:  # an earlier policy started it sooner than today's would
            state.ready, state.running = _without(state.ready, id), (*state.running, id)
            self._update(id, status="running")

    def _ended(self, fact: facts.AttemptEnded) -> None:
        state, id = self.state, fact.id
        task = state.tasks[id]
        state.ready, state.running = _without(state.ready, id), _without(state.running, id)
        if fact.warnings:
            self._update(id, warnings=tuple(dict.fromkeys(task.warnings + fact.warnings)))
        if task.verifying and (fact.stop == "budget" or not fact.stopped):
            self._judged(fact)  # with no budget left, the work goes on unverified
            return
        if fact.stopped:
            asked = task.status == "waiting"
            # A spent budget or a wrong key would stop every other task too.
            if fact.cut_off or not (asked or fact.stop == "interrupted"):
                state.halted = state.halted or fact.error
            self._update(id, work=task.work if task.repair or task.verifying else fact)
            self._set(id, "stopped", task.reason if task.repair or asked else fact.error)
            return

        self._update(id, begun=None, repair=None)
        repaired_it = fact.stop == "done" and (fact.commit or task.repair == "rerun")
        if task.repair and task.landing and not repaired_it:
            failure = fact.error or "It dropped all of the task's work."
            repair = fact.next_repair or format_1.implied_repair(
                state.options, task, task.landing, task.repair
            )
            told = fact.retry or repair == "none"  # a coder need not hear of a failed rerun
            self._hold(id, task.landing, repair, f" The repair failed: {failure}" if told else "")
            return
        undone = tuple(dict.fromkeys(task.undone + fact.undone))
        self._update(id, work=fact, undone=undone, verdict=None)
        if task.begun:
            repaired = task.repaired + task.begun.conflicts
            self._update(id, repaired=repaired, lock_files=task.begun.lock_files)
        if fact.stop != "done":
            self._end(id, "failed", fact.error)
        elif fact.verify:
            self._update(id, verifying=state.clock, status="pending", reason="")
            if task.dismissed:
                self._set(id, "stopped", "It was stopped before it was verified.")
            else:
                state.ready = (id, *state.ready)
        else:
            self._judged(fact)

    def _judged(self, fact: facts.AttemptEnded) -> None:
        """Reject finished work that a verifier found wanting, and pass any other to the queue."""
        id, task = fact.id, self.state.tasks[fact.id]
        self._update(id, verifying=0, verdict=fact.verdict)
        if fact.verdict and (rejection := policy.rejection(fact)):
            self._update(id, landing=rejection, rejected_for=fact.verdict.shortfall)
            self._hold(id, rejection, fact.next_repair or "none")
        elif task.spec.check or (task.work and task.work.commit and not task.spec.read_only):
            self._queue(id)
        else:
            self._end(id, "empty")

    def _stop(self, id: str) -> None:
        state = self.state
        self._update(id, dismissed=True)
        if id in state.running:
            self.actions.append(Interrupt(id))
        elif id in state.landing:
            self.actions.append(Withdraw(id))
        elif id in state.queued:
            state.queued = _without(state.queued, id)
            self._set_aside(id, STOPPED_IN_QUEUE)
        elif (task := state.tasks[id]).status == "pending":
            state.ready = _without(state.ready, id)
            reason = task.reason if task.repair else "It was stopped before it started."
            self._set(id, "stopped", reason)

    def _landed(self, fact: facts.Landed) -> None:
        state, landing, id = self.state, fact.landing, fact.landing.id
        state.batches = tuple(filter(None, (batch - {id} for batch in state.batches)))
        state.queued = _without(state.queued, id)
        if landing.status == "stopped":
            self._set_aside(id, STOPPED_IN_QUEUE)
            return
        refunded = state.tasks[id].refunded + fact.refund
        self._update(id, landing=landing, finished=False, refunded=refunded)
        if landing.status in ("merged", "empty"):
            self._end(id, landing.status)
        else:
            task = state.tasks[id]
            repair = fact.next_repair or format_1.implied_repair(state.options, task, landing, None)
            self._hold(id, landing, repair)

    def _hold(self, id: str, landing: Landing, repair: facts.NextRepair, failure: str = "") -> None:
        """Send a task that did not land back for repair, or end it if it gets none."""
        task = self.state.tasks[id]
        if repair == "none":
            self._end(id, landing.status, landing.reason + failure)
            return
        self._update(id, repair=repair, repairs=task.repairs + 1)
        self._set(id, "stopped" if task.dismissed else "pending", landing.reason + failure)
        if not task.dismissed:
            self.state.ready = (id, *self.state.ready)

    def _queue(self, id: str) -> None:
        if self.state.tasks[id].dismissed:  # it finished just as it was stopped
            self._set_aside(id, STOPPED_IN_QUEUE)
        else:
            self.state.queued += (id,)
            self._set(id, "queued", finished=False)

    def _set_aside(self, id: str, reason: str) -> None:
        self._set(id, "stopped", reason, finished=True)

    def _end(self, id: str, status: Status, reason: str = "") -> None:
        """End a task, and release or skip those that were waiting for it."""
        state = self.state
        self._update(id, status=status, ended_at=state.clock)
        if status in ("merged", "empty"):
            state.changed_at = state.clock
        if status == "empty" and not state.tasks[id].done:
            reason = "It changed nothing."
        self._set(id, status, reason)
        if state.tasks[id].done:
            ready = list(state.ready)
            for other in state.pending_on(id):
                if self._is_ready(other):
                    insort(ready, other, key=partial(policy.urgency, state))
            state.ready = tuple(ready)
            return
        not_done = [id]
        for need in not_done:  # which grows as it is read
            for other in state.pending_on(need):
                self._skip(other, need)
                not_done.append(other)

    def _reindex(self) -> None:
        """Recompute what follows from the tasks' needs: dependents, rank, skipped and ready."""
        state = self.state
        needs = {id: dict.fromkeys(task.spec.needs) for id, task in state.tasks.items()}
        order = list(TopologicalSorter(needs).static_order())
        dependents: dict[str, list[str]] = {id: [] for id in needs}
        for id in needs:
            for need in needs[id]:
                dependents[need].append(id)
        chain: dict[str, int] = {}
        for id in reversed(order):
            chain[id] = 1 + max((chain[other] for other in dependents[id]), default=0)
        state.dependents = {id: tuple(others) for id, others in dependents.items()}
        state.rank = {id: (-chain[id], position) for position, id in enumerate(needs)}

        for id in order:
            task = state.tasks[id]
            if task.status == "skipped" and not self._failed_need(id):
                self._update(id, status="pending", reason="")  # what it needed has another chance
            elif task.status == "pending" and (failed := self._failed_need(id)):
                self._skip(id, failed)
        ready = (id for id in needs if state.tasks[id].status == "pending" and self._is_ready(id))
        state.ready = tuple(sorted(ready, key=partial(policy.urgency, state)))

    def _is_ready(self, id: str) -> bool:
        tasks = self.state.tasks
        return all(tasks[need].done for need in reversed(tasks[id].spec.needs))

    def _failed_need(self, id: str) -> str | None:
        tasks = self.state.tasks
        return next((need for need in tasks[id].spec.needs if tasks[need].failed), None)

    def _skip(self, id: str, need: str) -> None:
        self._set(id, "skipped", f"It needs {need}, which is not done.")

    def _set(self, id: str, status: Status, reason: str = "", **changes: Any) -> None:
        self._update(id, status=status, reason=reason, **changes)
        self.actions.append(Announce(id, status, reason))

    def _update(self, id: str, **changes: Any) -> None:
        self.state.tasks[id] = replace(self.state.tasks[id], **changes)


def _without(ids: tuple[str, ...], id: str) -> tuple[str, ...]:
    return tuple(other for other in ids if other != id)
