"""The workflow's own arithmetic, which needs no server."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from braidwork.orchestrator.config.plan import MAX_TASKS, PlanTask
from braidwork.orchestrator.scheduling.actions import Announce
from braidwork.orchestrator.scheduling.facts import (
    AttemptEnded,
    Landed,
    Paused,
    Planned,
    RunOpened,
    Verification,
)
from braidwork.orchestrator.scheduling.policy import with_decision
from braidwork.orchestrator.scheduling.scheduler import step
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.temporal import log_activity
from braidwork.orchestrator.temporal.budget import BudgetAllocator
from braidwork.orchestrator.temporal.checkpoints import ActivityState
from braidwork.orchestrator.temporal.payloads import (
    PART_CHARACTERS,
    Amount,
    Completion,
    pack,
    unpack,
)
from braidwork.orchestrator.temporal.worker import heartbeat_interval
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing


def choices(actions):
    return [(one.id, one.status) if isinstance(one, Announce) else one for one in actions]


@settings(max_examples=60)
@given(st.data())
def test_the_scheduler_chooses_the_same_without_the_text(data):
    def any_of(*values):
        return data.draw(st.sampled_from(values))

    def task(n):
        needs = [f"t{other}" for other in range(n) if any_of(False, False, True)]
        text = {any_of("prompt", "command"): "Do it.", "check": any_of(None, "test")}
        text["done_when"] = any_of(None, "It works.")
        return PlanTask(id=f"t{n}", needs=needs, read_only=any_of(False, False, True), **text)

    whole = slim = State()
    facts = [
        Planned(tuple(map(task, range(5)))),
        RunOpened(2, 2, any_of(True, False), attended=True, verify="auto"),
    ]
    while facts:
        whole, actions = step(whole, fact := with_decision(whole, facts.pop()))
        slim, same = step(slim, *unpack(pack([fact])))
        assert choices(actions) == choices(same)
        assert bool(whole.halted) == bool(slim.halted)
        for id in sorted(whole.landing)[:1]:
            status = any_of("merged", "empty", "conflict", "check_failed")
            landing = Landing(id, status, reason="Why.", repairable=any_of(True, False))
            conflicts = (Conflict(any_of("x", "y"), "", ""),) if status == "conflict" else ()
            facts = [Landed(replace(landing, conflicts=conflicts))]
        for id in () if facts else whole.running[:1]:
            stop = any_of("done", "done", "done", "failed", "budget", "blocked", "interrupted")
            ended = AttemptEnded(
                id, stop, "base", any_of("commit", None), "Said.", any_of("Why.", "")
            )
            if whole.tasks[id].verifying:
                ended = replace(ended, verdict=Verification(any_of(True, False, None), ("Why.",)))
            facts = [any_of(ended, ended, Paused(id, "It asks."))]


def test_the_largest_plan_fits_in_one_payload():
    ids = [f"migrate-{n}" for n in range(MAX_TASKS)]
    tasks = [PlanTask(id=id, prompt="word " * 200) for id in ids[1:]]
    tasks.append(PlanTask(id=ids[0], command="make", needs=ids[1:]))
    assert len(pack([Planned(tuple(tasks))])) < PART_CHARACTERS


@given(st.integers(1, 10**7), st.integers(1, 8), st.data())
def test_what_is_spent_and_lent_never_passes_the_limit(tokens, seats, data):
    allocator, out = BudgetAllocator(Amount(tokens, 5.0), Amount()), []
    for _ in range(20):
        last_allocation = data.draw(st.sampled_from([None, Amount(tokens // 3, 1.0)]))
        if share := allocator.allocate(seats, last_allocation=last_allocation):
            assert not (share.whole and out)
            out.append(share)
        else:
            assert out  # it waits only for what can come back
        total = sum((one.amount for one in out), allocator.spent)
        assert total.tokens <= tokens and total.usd <= 5.0 + 1e-9
        if data.draw(st.booleans()):
            share = out.pop(0)
            allocator.release(share, share.amount * data.draw(st.sampled_from([0, 0.5, 1])))


def test_a_blocked_task_waits_only_for_a_question_that_is_open():
    blocked = AttemptEnded("a", "blocked", "base", error="The key is wrong.")
    completion = Completion("attempt", "a", "1-1", last=False)
    outcomes = [
        log_activity._outcome(
            None, completion, ActivityState(outcome=blocked, asked={"deploy": answer})
        )
        for answer in (None, True)
    ]
    assert outcomes == [None, blocked]


def test_heartbeats_are_fewer_where_each_is_billed():
    addresses = ["localhost:7233", "ns.acct.tmprl.cloud:7233", "eu.aws.api.temporal.io:7233"]
    assert [heartbeat_interval(address).total_seconds() for address in addresses] == [1, 10, 10]
