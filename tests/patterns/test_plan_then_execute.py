import datetime
import json

import anyio
import pytest

from braidwork import Agent, ToolError, Wrapper, handoff, plan_then_execute, run, tool
from braidwork.core.events import Turn
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel, call
from tests.support.workers import every_call_is_answered, results_in

pytestmark = pytest.mark.anyio


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def fail():
    raise ToolError("It broke.")


def plan(*calls, first=1):
    steps = [
        {"id": f"E{n}", "tool": one.name, "arguments": one.arguments}
        for n, one in enumerate(calls, first)
    ]
    return f"```json\n{json.dumps({'steps': steps})}\n```"


def agent(*script, **options):
    return Agent("planner", model=ScriptedModel(script), **options)


def texts(result):
    return [part["text"] for part in results_in(result.history)]


def last_asked(planner):
    return text_of(planner.model.requests[-1].messages[-1])


async def test_three_tools_take_two_model_calls_where_react_takes_four():
    steps = call("add", a=1, b=2), call("add", a="#E1", b=3), call("add", a="#E2", b=4)
    planner, events = agent(plan(*steps), "10"), []
    planned = await run(plan_then_execute(planner, [add]), "Sum.", on_event=events.append)
    steps = call("add", a=1, b=2), call("add", a=3, b=3), call("add", a=6, b=4)
    reacted = await run(agent(*steps, "10", tools=[add]), "Sum.")

    assert (planned.output, planned.usage.turns, reacted.usage.turns) == ("10", 2, 4)
    assert texts(planned) == texts(reacted) == ["3", "6", "10"]
    assert "gave:\n10" in last_asked(planner) and every_call_is_answered(planned.history)
    traced = [(e.turn_number, e.output) for e in events if isinstance(e, Turn) and e.tool_name]
    assert traced == [(1, "3"), (2, "6"), (3, "10")]


async def test_an_exact_reference_keeps_its_type_and_one_in_a_string_is_text():
    day, got = datetime.date(2030, 1, 2), []
    tools = [tool(lambda: day, name="today"), tool(lambda value: got.append(value), name="keep")]
    value = {"exact": ["#E1"], "inside": "#E2, on #E1 in #E53935"}
    steps = plan(call("today"), call("add", a=1, b=2), call("keep", value=value))
    result = await run(plan_then_execute(agent(steps, "Done."), [*tools, add]), "Go.")
    assert got == [{"exact": [day], "inside": '3, on "2030-01-02" in #E53935'}]
    assert json.loads(json.dumps(result.history)) == result.history


async def test_independent_steps_run_side_by_side_and_a_write_keeps_its_place():
    met, order = [anyio.Event(), anyio.Event()], []

    async def meet(me: int):
        met[me].set()
        await met[1 - me].wait()
        return 1

    async def note(what: int):
        order.append(what)

    steps = plan(
        call("meet", me=0),
        call("note", what="#E1"),
        call("meet", me=1),
        call("write", what=2),
        call("note", what=3),
    )
    tools = [meet, note, tool(note, name="write", writes=True)]
    assert (await run(plan_then_execute(agent(steps, "Done."), tools), "Go.")).ok
    assert order == [1, 2, 3]


async def test_a_failed_step_skips_what_needs_it_and_the_solver_is_told():
    solver = agent("Partly.")
    planner = agent(plan(call("fail"), call("add", a="#E1", b=1), call("add", a=1, b=1)))
    result = await run(plan_then_execute(planner, [add, fail], solver=solver), "Go.")
    assert (result.output, texts(result)) == ("Partly.", ["It broke.", "2"])
    assert "failed:\nIt broke." in last_asked(solver) and "E2: add was not" in last_asked(solver)


async def test_it_plans_again_after_a_failed_step_with_what_worked():
    first, second = plan(call("add", a=1, b=1), call("fail")), call("add", a="#E1", b=5)
    planner = agent(first, plan(second, first=3), "7")
    result = await run(plan_then_execute(planner, [add, fail], max_replans=3), "Go.")
    assert (result.output, result.usage.turns, texts(result)) == ("7", 3, ["2", "It broke.", "7"])


@pytest.mark.parametrize(
    ("bad", "objection"),
    [
        ("I would add them.", "not a plan"),
        (plan(call("subtract")), "no tool named 'subtract'"),
        (plan(call("add", a="#E1", b=1)), "no earlier step"),
        (plan(*[call("add", a=1, b=1)] * 26), "at most 25 steps"),
    ],
)
async def test_a_bad_plan_is_sent_back_and_none_of_it_runs(bad, objection):
    planner = agent(bad, bad, bad)
    result = await run(plan_then_execute(planner, [add]), "Go.")
    assert (result.stop, texts(result)) == ("errors", [])
    assert objection in last_asked(planner) and objection in result.error


async def test_steps_pass_through_wrappers_and_approvals():
    class Double(Wrapper):
        async def tool(self, call, ctx, proceed):
            return 2 * await proceed(call)

    async def only_small(call, ctx):
        return call["arguments"]["a"] < 5

    planner = agent(
        plan(call("add", a=1, b=1), call("add", a="#E1", b=1)), "8", wrappers=[Double()]
    )
    worker = plan_then_execute(planner, [tool(add, needs_approval=True)])
    result = await run(worker, "Go.", wrappers=[Double()], approve=only_small)
    assert texts(result) == ["8", "The user denied this call, so it was not run."]


async def test_a_step_can_hand_off():
    legal = Agent("legal", model=ScriptedModel(["Void."]))
    planner = agent(plan(call("handoff_to_legal", prompt="Go.")))
    result = await run(plan_then_execute(planner, [handoff(legal)]), "Go.")
    assert (result.output, result.last_worker) == ("Void.", legal)
