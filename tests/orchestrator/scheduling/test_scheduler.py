import copy
from contextlib import suppress
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from braidwork.core.errors import UserError
from braidwork.core.text import count_tokens
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.execution.prompts import run_summary, task_brief, with_comments
from braidwork.orchestrator.scheduling import policy
from braidwork.orchestrator.scheduling.actions import Attempt, Land, Withdraw
from braidwork.orchestrator.scheduling.commands import Add, Drop, Submit, Tell
from braidwork.orchestrator.scheduling.facts import (
    AttemptEnded,
    AttemptStarted,
    Landed,
    Planned,
    RunOpened,
    SentBack,
    Submitted,
    TaskStopped,
    Unlanded,
)
from braidwork.orchestrator.scheduling.scheduler import replay, step
from braidwork.orchestrator.scheduling.state import State
from braidwork.workspaces.merging.conflicts import Conflict
from braidwork.workspaces.merging.landing import Landing


class Driver:
    def __init__(self, needs, jobs=2, repairs=0, overlap=False):
        self.state, self.facts, self.jobs, self.repairs = State(), [], jobs, repairs
        self.overlap = overlap
        self.open()
        self.started = self.plan(needs)

    def tell(self, fact):
        self.facts.append(fact := policy.with_decision(self.state, fact))
        self.state, self.actions = step(self.state, fact)
        return [action.id for action in self.actions if isinstance(action, Attempt)]

    def open(self, **options):
        return self.tell(RunOpened(self.jobs, self.repairs, True, overlap=self.overlap, **options))

    def plan(self, needs):
        tasks = (PlanTask(id=id, prompt=f"Do {id}.", needs=list(of)) for id, of in needs.items())
        return self.tell(Planned(tuple(tasks)))

    def end(self, id, stop="done", commit="c", **more):
        return self.tell(AttemptEnded(id, stop, "base", commit, **{"error": "Why."} | more))

    def land(self, id, status="merged"):
        return self.tell(Landed(Landing(id, status)))

    @property
    def statuses(self):
        return {id: task.status for id, task in self.state.tasks.items()}


def test_a_task_starts_the_moment_its_needs_have_merged_and_a_slot_is_free():
    run = Driver({"slow": "", "a": "", "b": "a", "c": "b"})
    assert run.started == ["a", "slow"]  # the longest chain first
    assert run.end("a") == [] and Land(("a",)) in run.actions
    assert run.land("a") == ["b"]


def test_a_failure_skips_its_dependents_and_nothing_else():
    run = Driver({"a": "", "b": "a", "c": "b", "d": "", "e": "d"}, jobs=1)
    assert run.end("a", "failed") == ["d"]
    assert run.statuses == {
        "a": "failed",
        "b": "skipped",
        "c": "skipped",
        "d": "running",
        "e": "pending",
    }


def test_what_ends_while_the_queue_is_busy_is_one_batch():
    run = Driver({"a": "", "b": "", "c": ""}, jobs=3)
    for id in "abc":
        run.end(id)
    run.land("a")
    assert Land(("b", "c")) in run.actions


def test_a_batch_does_not_wait_for_the_queue_if_a_task_or_the_end_waits_for_it():
    run = Driver({"a": "", "b": "", "c": "", "d": "c", "e": ""}, jobs=4, overlap=True)
    batches = []
    for id in "abce":
        run.end(id)
        batches += [action.ids for action in run.actions if isinstance(action, Land)]
    assert batches == [("a",), ("b", "c"), ("e",)]


def test_a_blocked_task_halts_the_run_but_finished_work_still_lands():
    run = Driver({"a": "", "b": "", "c": ""})
    assert run.end("a", "blocked") == []
    assert run.end("b") == [] and Land(("b",)) in run.actions
    run.land("b")
    assert run.open() == ["a", "c"]


def test_replacing_a_failed_task_revives_those_that_it_skipped():
    run = Driver({"a": "", "b": "a"})
    run.end("a", commit=None)
    assert run.statuses == {"a": "empty", "b": "skipped"}
    assert run.plan({"a": ""}) == ["a"]
    run.end("a")
    assert run.land("a") == ["b"]


def test_repairs_are_bounded_and_a_reviewer_can_ask_for_another():
    run = Driver({"a": "", "b": "a"}, repairs=2)
    again = [run.end("a") + run.land("a", "conflict") for _ in range(3)]
    assert again == [["a"], ["a"], []] and run.statuses == {"a": "conflict", "b": "skipped"}
    assert run.tell(SentBack("a", "Keep both.")) == ["a"] and run.statuses["b"] == "pending"


def test_a_task_that_is_stopped_on_its_way_to_the_branch_lands_after_a_resume():
    run = Driver({"checked": "", "queued": "", "finishing": ""}, jobs=3)
    run.end("checked"), run.end("queued")
    run.tell(TaskStopped("queued")), run.tell(TaskStopped("finishing")), run.end("finishing")
    run.tell(TaskStopped("checked"))
    assert run.actions == [Withdraw("checked")]
    run.land("checked", "stopped")
    assert set(run.statuses.values()) == {"stopped"} and run.state.idle
    assert run.open() == [] and Land(("checked", "queued", "finishing")) in run.actions


def test_a_task_that_is_stopped_as_it_is_held_gets_no_repair_until_a_resume():
    run = Driver({"a": ""}, repairs=1)
    run.end("a"), run.tell(TaskStopped("a"))
    assert run.land("a", "conflict") == [] and run.statuses == {"a": "stopped"}
    assert run.open() == ["a"] and run.state.tasks["a"].repair == "coder"


def test_tasks_that_were_taken_off_the_branch_land_again_in_the_order_of_their_needs():
    run = Driver({"a": "", "b": "a"})
    run.end("a"), run.land("a"), run.end("b")
    run.tell(Unlanded(("a",)))
    assert run.open() == [] and Land(("a",)) in run.actions
    assert run.land("a") == [] and Land(("b",)) in run.actions


def test_comments_outlast_a_second_comment_a_retry_and_a_new_plan():
    run = Driver({"a": ""})
    run.end("a", "failed")
    run.tell(SentBack("a", "Use tabs.")), run.tell(SentBack("a", "Add a test."))
    run.open(), run.end("a", "failed"), run.open(retry_failed=True), run.end("a", "failed")
    run.plan({"a": ""})
    assert with_comments("Do a.", run.state.tasks["a"]).endswith("- Use tabs.\n- Add a test.")


def test_a_command_is_not_run_again_over_what_a_reviewer_asked_for():
    run = Driver({}, repairs=1)
    run.tell(Planned((PlanTask(id="a", command="make"),)))
    run.end("a", "failed"), run.tell(SentBack("a", "Use tabs.")), run.end("a")
    run.land("a", "conflict")
    assert run.state.tasks["a"].repair == "coder"
    run.end("a", "failed"), run.open(retry_failed=True)
    assert run.state.tasks["a"].repair == "coder" and "Use tabs." in run.state.tasks["a"].reason


def test_a_command_that_was_sent_back_is_not_done_if_its_coder_changes_nothing():
    run = Driver({})
    run.tell(Planned((PlanTask(id="a", command="make"),)))
    run.end("a", "failed", None), run.tell(SentBack("a", "Use tabs.")), run.end("a", commit=None)
    assert run.state.tasks["a"].failed


@st.composite
def graphs(draw):
    ids = "abcdefgh"[: draw(st.integers(1, 8))]
    needs = {id: draw(st.text(ids[:n], max_size=3)) if n else "" for n, id in enumerate(ids)}
    return dict(draw(st.permutations(list(needs.items()))))


@settings(max_examples=150)
@given(graphs(), st.integers(1, 4), st.booleans(), st.randoms(use_true_random=False))
def test_any_order_of_events_and_crashes_keeps_the_rules(needs, jobs, overlap, random):
    run, merged, crashes = Driver(needs, jobs, repairs=1, overlap=overlap), [], 3
    while not run.state.idle or run.state.halted:
        before, snapshot = run.state, copy.deepcopy(run.state)
        if before.idle or (crashes and random.random() < 0.1):
            crashes = max(crashes - 1, 0)
            started = run.open(retry_failed=bool(crashes) and random.random() < 0.5)
        elif (id := random.choice([*before.running, *sorted(before.landing)])) in before.running:
            stop = random.choice(["done"] * 5 + ["failed"] + ["budget"] * bool(crashes))
            started = run.end(id, stop, random.choice(["c", "c", "c", None]))
        else:
            status = random.choice(["merged", "merged", "conflict", "check_failed"])
            merged += [id] * (status == "merged")
            started = run.land(id, status)

        state = run.state
        assert before == snapshot
        assert len(state.batches) <= (min(jobs, 3) if overlap else 1)
        assert len(state.running) <= jobs and not set(started) & set(merged)
        assert all(need in merged for id in started for need in needs[id])
        startable = [
            id
            for id, t in state.tasks.items()
            if t.status == "pending" and set(needs[id]) <= set(merged)
        ]
        assert not startable or state.halted or len(state.running) == jobs

    assert not run.state.unfinished and len(merged) == len(set(merged))
    for id, status in run.statuses.items():
        assert (status == "skipped") == (not set(needs[id]) <= set(merged))
    assert replay(run.facts) == run.state


@settings(max_examples=150)
@given(graphs(), st.integers(1, 4), st.integers(0, 30), st.randoms(use_true_random=False))
def test_a_journal_means_the_same_under_another_policy(needs, jobs, steps, random):
    run = Driver(needs, jobs, repairs=2, overlap=True)
    for _ in range(steps):
        if run.state.idle:
            run.open(retry_failed=random.random() < 0.3)
        elif (
            id := random.choice([*run.state.running, *sorted(run.state.landing)])
        ) in run.state.landing:
            run.land(id, random.choice(["merged", "conflict", "check_failed"]))
        elif run.state.tasks[id].begun:
            run.end(id, random.choice(["done", "done", "done", "failed", "budget"]))
        else:
            run.tell(AttemptStarted(id, "base", None, None))
    facts = [*run.facts, RunOpened(0, 2, True)]  # with no jobs, so that nothing starts
    with patch.multiple(
        policy,
        urgency=lambda state, id: (not state.tasks[id].finished, -state.rank[id][1]),
        may_overlap=lambda state: False,
        _next_repair=lambda *_: "none",
    ):
        later = replay(facts)
    assert later.tasks == replay(facts).tasks


@settings(max_examples=150)
@given(st.integers(2, 12), st.integers(1, 12), st.booleans(), st.randoms(use_true_random=False))
def test_tasks_on_one_line_all_land_in_fewer_repairs_than_tasks(count, jobs, overlap, random):
    run = Driver({f"t{n}": "" for n in range(count)}, jobs, repairs=1, overlap=overlap)
    head, bases, given_to_queue, crashes = 0, dict.fromkeys(run.started, 0), [], 2
    while not run.state.idle:
        if crashes and random.random() < 0.05:
            crashes, given_to_queue = crashes - 1, []
            bases = dict.fromkeys(run.open(), head) | bases  # a resumed attempt keeps its base
        elif (id := random.choice([*run.state.running, *given_to_queue[:1]])) in run.state.running:
            bases |= dict.fromkeys(run.end(id), head)
        elif bases.pop(given_to_queue.pop(0)) == head:
            head += 1
            bases |= dict.fromkeys(run.land(id), head)
        else:
            held = Landing(id, "conflict", conflicts=(Conflict("list.cfg", "", ""),))
            bases |= dict.fromkeys(run.tell(Landed(held)), head)
        given_to_queue += [id for one in run.actions if isinstance(one, Land) for id in one.ids]
    assert set(run.statuses.values()) == {"merged"}
    assert sum(task.repairs for task in run.state.tasks.values()) < count


def test_repairs_of_different_files_do_not_wait_for_each_other():
    run = Driver({"a": "", "b": "", "c": ""}, jobs=3, repairs=1)
    for id, path in {"a": "x", "b": "x", "c": "y"}.items():
        run.end(id)
        run.tell(Landed(Landing(id, "conflict", conflicts=(Conflict(path, "", ""),))))
    assert run.statuses == {"a": "running", "b": "pending", "c": "running"}
    assert run.end("a", "failed") == ["b"]


def test_a_brief_has_a_bounded_digest_of_all_that_has_merged():
    ids = [f"t{n}" for n in range(100)]
    run = Driver({**dict.fromkeys(ids, ""), "last": ""}, jobs=101)
    for id in ids:
        run.end(id, summary="Learnt\nthis. " * 200, files=(f"{id}.py",))
        run.land(id)
    brief = task_brief("", run.state, "last")
    assert "newest first:\n- t99 (t99.py): Learnt this." in brief and count_tokens(brief) < 1600


@settings(max_examples=300)
@given(graphs(), st.integers(1, 4), st.booleans(), st.randoms(use_true_random=False))
def test_commands_at_any_moment_keep_the_rules(needs, jobs, overlap, random):
    run, on_branch, left = Driver(needs, jobs, repairs=1, overlap=overlap), [], 8
    while left or not run.state.idle or run.state.unfinished:
        state = run.state
        if left and (state.idle or random.random() < 0.3):
            left, id = left - 1, random.choice(list(state.tasks))
            new = PlanTask(id=f"new{left}", prompt="Do.", needs=[id])
            work = AttemptEnded(id, "done", "base", "by hand")
            changes = [
                Add(Planned((new,), added=True)),
                Tell(id, "Hi."),
                Drop(id),
                Submit(Submitted(work)),
            ]
            with suppress(UserError):
                run.tell(random.choice(changes).fact(state))
            if random.random() < 0.2:
                run.tell(TaskStopped(id)) if not run.state.tasks[id].done else None
            if random.random() < 0.2:
                run.open()
        elif state.idle:
            run.open()
        elif (id := random.choice([*state.running, *sorted(state.landing)])) in state.running:
            task = state.tasks[id]
            heard = random.randint(task.heard, len(task.comments))
            run.end(id, random.choice(["done", "done", "failed"]), heard=heard)
        else:
            task = state.tasks[id]
            outcomes = ["merged", "merged", "conflict", *["stopped"] * 2 * task.is_withdrawn]
            if (status := random.choice(outcomes)) == "merged":
                on_branch.remove(id) if task.commit else on_branch.append(id)
            run.tell(Landed(Landing(id, status, "commit" if status == "merged" else None)))

        state = run.state
        places = [*state.ready, *state.running, *state.queued, *state.landing]
        assert len(places) == len(set(places)) and len(state.running) <= jobs
        assert sorted(on_branch) == sorted(id for id, task in state.tasks.items() if task.commit)
        for id in (action.id for action in run.actions if isinstance(action, Attempt)):
            assert not state.tasks[id].fate
            assert all(state.tasks[need].done for need in state.tasks[id].spec.needs)

    for task in run.state.tasks.values():
        assert not (task.done and task.is_unheard)
        assert not task.fate or task.status in (task.fate, "merged")
        assert not (task.done and any(run.state.tasks[need].fate for need in task.spec.needs))
    assert run.state.rounds == 1 and replay(run.facts) == run.state


@settings(max_examples=20)
@given(st.integers(1, 300), st.sampled_from(["word ", "漢", "0f3"]), st.integers(0, 2000))
def test_the_planners_summary_fits_and_puts_trouble_first(count, word, length):
    ids = [f"t{n}" for n in range(count)]
    run = Driver(dict.fromkeys(ids, ""), jobs=count)
    for id in ids[:-1]:
        run.end(id, summary=word * length)
        run.land(id)
    run.end(ids[-1], "failed", error="It broke. " + word * length)

    summary = run_summary(run.state, "Closing words.")
    assert count_tokens(summary) <= 2000 and summary.endswith("Closing words.")
    assert summary.startswith(f"{count - 1} of {count} tasks are done")
    assert summary.split("\n")[1].startswith(f"- {ids[-1]}: failed. It broke.")


def test_a_brief_has_the_goal_the_needs_summaries_and_the_neighbours():
    run = Driver({"a": "", "other": "", "b": "a"})
    run.end("a", summary="Wrote f().")
    run.land("a")
    assert task_brief("Ship it", run.state, "b") == (
        "The goal of the whole run:\nShip it\n\n"
        "Your task (b):\nDo b.\n\n"
        "Done already, and in your worktree:\n- a: Wrote f().\n\n"
        "Being done by others right now, and not yours to do:\n- other: Do other."
    )
