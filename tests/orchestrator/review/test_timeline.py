from braidwork import Usage, events
from braidwork.core.traces.records import record
from braidwork.orchestrator.review.timeline import timeline_of


def span(id, parent=None, task=None):
    return events.Span("trace", id, parent, id, task)


def worked(who, slot, start, end, *inside, dollars=0):
    return [
        events.SpanStarted(who, "", slot, time=start),
        *inside,
        events.Charged(who, Usage(dollars, 0, dollars), time=end),
        events.SpanEnded(who, "done", Usage(), None, time=end),
    ]


def timeline(*happened):
    return timeline_of([record(event) for event in happened])


def test_the_critical_path_runs_through_what_each_step_waited_for():
    run, middle = span("run"), span("orchestrator", "planner")
    work = [
        events.TaskChanged(middle, "slow", "running", time=110),
        *worked(span("quick", "orchestrator", "quick"), 1, 111, 115, dollars=5),
        *worked(span("slow", "orchestrator", "slow"), 2, 113, 140, dollars=2),
        events.Checked(run, "", "aaa", True, 5, "", time=120),
        events.Checked(run, "", "bbb", True, 6, "", time=147),
        *worked(span("last", "orchestrator", "last"), 1, 148, 158),
    ]
    planner = worked(span("planner", "run"), 0, 100, 165, *worked(middle, 0, 110, 160, *work))
    found = timeline(*worked(run, None, 100, 165, *planner))

    lanes = {
        slot: [(bar.name, bar.start, bar.end, bar.critical) for bar in bars]
        for slot, bars in found.lanes.items()
    }
    assert lanes == {
        0: [("planner", 0, 10, True), ("planner", 60, 65, True)],
        1: [("quick", 11, 15, False), ("last", 48, 58, True)],
        2: [("slow", 10, 40, True)],
        None: [("check aaa", 15, 20, False), ("check bbb", 41, 47, True)],
    }
    assert found.waited_for == {"planning": 15, "work": 40, "check": 6}
    assert [(task, usage.cost_usd) for task, usage in found.spenders] == [("quick", 5), ("slow", 2)]


def test_time_spent_stopped_is_left_out_and_a_fork_is_not_paid_twice():
    fork = worked(span("copy", "race", "a"), 1, 2, 8, dollars=3)
    found = timeline(
        *worked(span("run"), None, 0, 10, *worked(span("race", "run", "a"), 0, 1, 9, *fork)),
        *worked(span("again"), None, 500, 505, *worked(span("b", "again", "b"), 0, 501, 504)),
    )
    assert [(bar.kind, bar.slot, bar.start, bar.end) for bar in found.bars] == [
        ("work", 0, 1, 9),
        ("fork", 1, 2, 8),
        ("work", 0, 11, 14),
    ]
    assert (found.seconds, found.spenders) == (15, [("a", Usage(3, 0, 3))])
