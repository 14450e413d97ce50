"""What to do next, as a pure function: no I/O, no clock. Replaying a run's facts resumes it.

A stored fact overrules what today's policy would have started, so older journals still replay.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, assert_never

from braidwork.orchestrator.scheduling import facts, format_1, policy
from braidwork.orchestrator.scheduling.actions import (
    Action,
    Announce,
    Attempt,
    Deliver,
    Interrupt,
    Land,
    Withdraw,
)
from braidwork.orchestrator.scheduling.commands import amendment, follow_up
from braidwork.orchestrator.scheduling.state import State, Status, TaskState
from braidwork.workspaces.merging.landing import Landing

STOPPED_IN_QUEUE = "It was stopped before it landed."
TAKING_OFF = "It is being taken off the branch."
DROPPED = {"dropped": "The user dropped it.", "skipped": "It needs a task that was dropped."}
VERIFYING = "It is being verified."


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
                self.state.answer, self.state.answered_at = fact, self.state.clock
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
                    self._update(id, landing=None)
                    self._set_aside(id, "It had merged, but its commit is no longer on the branch.")
                self._reindex()
            case facts.SentBack():
                self._update(fact.id, comments=(*self.state.tasks[fact.id].comments, fact.comment))
                self._send_back(fact.id)
                self._reindex()
            case facts.Told():
                self._told(fact)
            case facts.Dropped():
                self._drop(fact.id)
            case facts.Submitted():
                self._submitted(fact)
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
        if fact.retry_failed and state.verified and state.verified.verdict.met is None:
            state.verified_at = 0
        for id, task in list(state.tasks.items()):
            if task.dismissed:
                self._update(id, dismissed=False)
            if task.verifying and fact.verify == "off":
                self._update(id, verifying=0, finished=True)
            if (task.fate or task.submitted) and task.status in ("running", "waiting", "stopped"):
                self._diverted(id)
            elif task.status in ("running", "waiting", "stopped"):
                self._update(id, status="pending", reason=task.reason if task.repair else "")
            elif task.status == "queued" and not (task.fate or self._is_ready(id)):
                self._update(id, status="pending", finished=True)  # what it needs was unlanded
            elif task.failed and fact.retry_failed:
                self._retry(id)
        state.queued = tuple(id for id, task in state.tasks.items() if task.status == "queued")
        self._reindex()

    def _retry(self, id: str) -> None:
        task = self.state.tasks[id]
        afresh = task.afresh()
        if task.fate:
            self._evict(id)
        elif task.by_hand:
            self._update(id, status="pending", finished=True)
        elif task.comments and (task.spec.command or task.brought):  # only a coder can act on them
            self.state.tasks[id] = replace(afresh, work=task.work, landing=task.landing)
            self._send_back(id)
        elif task.brought and task.work:
            self.state.tasks[id] = replace(afresh, status="queued", work=task.work)
        else:
            self.state.tasks[id] = afresh

    def _send_back(self, id: str) -> None:
        self._update(id, repairs=0, refunded=0, repair="coder", begun=None)
        self._update(id, finished=False, verifying=0, by_hand=False)
        self._set(id, "pending", f"A reviewer sent it back: {self.state.tasks[id].comments[-1]}")

    def _plan(self, fact: facts.Planned) -> None:
        state = self.state
        state.rounds, state.changed_at = state.rounds + (not fact.added), state.clock
        for spec in fact.tasks:
            replaced = state.tasks.get(spec.id)
            comments = replaced.comments if replaced else ()
            state.tasks[spec.id] = TaskState(
                spec, comments=comments, is_sync=fact.is_sync, amends=fact.amends
            )
            if replaced and spec.id in fact.continued:
                earlier = replace(replaced, earlier=None) if replaced.work else replaced.earlier
                self._update(spec.id, earlier=earlier)
        for id in fact.planners_own:
            self._update(id, planners_own=True)
        for work in fact.brought:
            # Work that the user brings again takes the place of what they had asked for.
            self._update(work.id, brought=True, work=work, comments=(), finished=True)
            if not state.tasks[work.id].spec.needs:
                self._queue(work.id)
        self._reindex()

    def _told(self, fact: facts.Told) -> None:
        state, id = self.state, fact.id
        self._update(id, comments=(*state.tasks[id].comments, fact.message))
        if id in state.running:
            self.actions.append(Deliver(id))
        elif id in state.landing:
            self.actions.append(Withdraw(id))
        elif id in state.queued:
            state.queued = _without(state.queued, id)
            self._diverted(id)

    def _submitted(self, fact: facts.Submitted) -> None:
        state, id = self.state, fact.work.id
        self._update(id, submitted=fact, heard=len(state.tasks[id].comments))
        if id in state.running:
            self.actions.append(Interrupt(id))
        elif id in state.landing:
            self.actions.append(Withdraw(id))
        else:
            state.queued = _without(state.queued, id)
            self._diverted(id)

    def _drop(self, id: str) -> None:
        state = self.state
        for one in (*reversed(state.needing(id)), id):
            self._update(one, fate="dropped" if one == id else state.tasks[one].fate or "skipped")
            if one in state.running:
                self.actions.append(Interrupt(one))
            elif one not in state.landing:
                state.ready, state.queued = _without(state.ready, one), _without(state.queued, one)
                self._evict(one)
            elif not state.tasks[one].commit:
                self.actions.append(Withdraw(one))

    def _evict(self, id: str) -> None:
        """End a task as its `fate` says. If it has merged, a revert is queued first."""
        task = self.state.tasks[id]
        assert task.fate
        if task.commit:
            self.state.queued += (id,)
            self._set(id, "queued", TAKING_OFF, finished=False)
        else:
            self._set(id, task.fate, DROPPED[task.fate], finished=False, verifying=0, verdict=None)

    def _diverted(self, id: str) -> bool:
        """Keep a task from landing or ending, if the user has dropped, replaced or told it."""
        task = self.state.tasks[id]
        if task.fate:
            self._evict(id)
        elif given := task.submitted:
            own = replace(task.afresh(), work=given.work, lock_files=given.lock_files, by_hand=True)
            self.state.tasks[id] = replace(own, repairs=task.repairs, heard=task.heard)
            self._set(id, "pending", finished=True)
            self._reindex()
        elif task.is_unheard:
            self._send_back(id)
            if task.dismissed:
                self._set(id, "stopped", self.state.tasks[id].reason)
            else:
                self.state.ready = (id, *self.state.ready)
        return bool(task.fate or task.submitted or task.is_unheard)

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
        if task.fate or task.submitted:
            self._update(id, work=fact if fact.commit else task.work)
            self._diverted(id)
            return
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

        heard = len(task.comments) if fact.heard is None else fact.heard
        self._update(id, begun=None, repair=None, heard=heard)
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
        if self._diverted(id):
            return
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
        if self._diverted(id):
            return
        if task.work and (rejection := policy.rejection(fact)):
            self._update(id, landing=rejection, rejected=replace(task.work, verdict=fact.verdict))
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
        if state.tasks[id].fate and state.tasks[id].commit:
            self._reverted(landing)
            return
        if landing.status == "stopped":
            if not self._diverted(id):
                self._set_aside(id, STOPPED_IN_QUEUE)
            return
        refunded = state.tasks[id].refunded + fact.refund
        self._update(id, landing=landing, finished=False, refunded=refunded)
        task = state.tasks[id]
        if landing.commit and not task.fate:
            self._update(id, heard=len(task.comments), submitted=None)
            self._end(id, landing.status)
            # What came too late to change this work becomes a follow-up.
            if task.submitted:
                self._plan(amendment(state, task.submitted.work))
            if task.is_unheard:
                self._plan(follow_up(state, id, "\n".join(task.comments[task.heard :])))
        elif self._diverted(id):
            pass
        elif landing.status in ("merged", "empty"):
            self._end(id, landing.status)
        else:
            repair = fact.next_repair or format_1.implied_repair(state.options, task, landing, None)
            self._hold(id, landing, repair)

    def _reverted(self, landing: Landing) -> None:
        """The queue has tried to take a dropped task off the branch."""
        id = landing.id
        if landing.status in ("merged", "empty"):
            self._update(id, landing=None)
            self.state.changed_at = self.state.clock
            self._evict(id)
        elif landing.status == "stopped":
            self._set(id, "stopped", TAKING_OFF)
        else:
            self._set(id, "merged", f"It could not be taken off the branch. {landing.reason}")

    def _hold(self, id: str, landing: Landing, repair: facts.NextRepair, failure: str = "") -> None:
        """Send a task that did not land back for repair, or end it if it gets none."""
        task = self.state.tasks[id]
        if self._diverted(id):
            return
        if repair == "none":
            self._end(id, landing.status, landing.reason + failure)
            return
        self._update(id, repair=repair, repairs=task.repairs + 1)
        self._set(id, "stopped" if task.dismissed else "pending", landing.reason + failure)
        if not task.dismissed:
            self.state.ready = (id, *self.state.ready)

    def _queue(self, id: str) -> None:
        if self._diverted(id):
            return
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
            if task.status == "skipped" and not self._failed_need(id):  # it has another chance
                state.tasks[id] = task.afresh() if task.fate else task
                self._update(id, status="pending", reason="")
            elif task.status == "pending" and (failed := self._failed_need(id)):
                self._skip(id, failed)
        ready = (id for id in needs if state.tasks[id].status == "pending" and self._is_ready(id))
        state.ready = tuple(sorted(ready, key=partial(policy.urgency, state)))

    def _is_ready(self, id: str) -> bool:
        tasks = self.state.tasks
        return all(tasks[need].done for need in reversed(tasks[id].spec.needs))

    def _failed_need(self, id: str) -> str | None:
        tasks = self.state.tasks
        needs = tasks[id].spec.needs
        return next((need for need in needs if tasks[need].failed or tasks[need].fate), None)

    def _skip(self, id: str, need: str) -> None:
        self._set(id, "skipped", f"It needs {need}, which is not done.")

    def _set(self, id: str, status: Status, reason: str = "", **changes: Any) -> None:
        self._update(id, status=status, reason=reason, **changes)
        self.actions.append(Announce(id, status, reason))

    def _update(self, id: str, **changes: Any) -> None:
        self.state.tasks[id] = replace(self.state.tasks[id], **changes)


def _without(ids: tuple[str, ...], id: str) -> tuple[str, ...]:
    return tuple(other for other in ids if other != id)
