"""What `run` takes besides a budget: deps, approvals and wrappers."""

from dataclasses import replace

import pytest

from braidwork import Agent, Context, ToolError, Wrapper, as_tool, run, tool
from braidwork.testing import ScriptedModel, call
from tests.support.workers import results_in

pytestmark = pytest.mark.anyio


def pay(amount: int, ctx: Context) -> str:
    ctx.deps["paid"].append(amount)
    return "Paid."


def payer(*, needs_approval=False, **options):
    model = ScriptedModel([[call("pay", amount=1), call("pay", amount=99)], "Done."])
    return Agent("payer", model=model, tools=[tool(pay, needs_approval=needs_approval)], **options)


def boss(child):
    model = ScriptedModel([call("payer", prompt="Pay."), "Done."])
    return Agent("boss", model=model, tools=[as_tool(child)])


async def test_tools_at_any_depth_see_deps_and_models_never_do():
    child, deps = payer(), {"paid": [], "token": "hunter2"}
    await run(boss(child), "Go.", deps=deps)
    assert sorted(deps["paid"]) == [1, 99]
    assert "hunter2" not in repr(child.model.requests)
    assert list(child.model.requests[0].tools[0].schema["properties"]) == ["amount"]


async def test_a_denied_call_is_not_run_and_the_model_is_told():
    async def only_small(call, ctx):
        return ctx.span.worker == "payer" and call["arguments"]["amount"] < 10

    child, deps = payer(needs_approval=True), {"paid": []}
    result = await run(boss(child), "Go.", deps=deps, approve=only_small)
    allowed, denied = results_in(child.model.requests[-1].messages)
    assert (result.stop, deps["paid"], allowed["text"]) == ("done", [1], "Paid.")
    assert denied["is_error"] and "denied" in denied["text"]


async def test_with_nobody_to_approve_the_run_is_blocked_and_says_how():
    deps = {"paid": []}
    result = await run(boss(payer(needs_approval=True)), "Go.", deps=deps)
    assert (result.stop, deps["paid"]) == ("blocked", []) and "approve=" in result.error


async def test_the_wrappers_of_the_run_stand_outside_those_of_the_agent():
    class Sign(Wrapper):
        def __init__(self, mark):
            self.mark = mark

        async def model(self, request, ctx, proceed):
            return await proceed(replace(request, system=request.system + self.mark))

        async def tool(self, call, ctx, proceed):
            if call["arguments"]["amount"] > 10:
                raise ToolError("Too much.")
            return await proceed(call) + self.mark

    agent, deps = payer(wrappers=[Sign("a")]), {"paid": []}
    result = await run(agent, "Go.", deps=deps, wrappers=[Sign("r")])
    assert agent.model.requests[0].system.endswith("ra") and deps["paid"] == [1]
    assert [part["text"] for part in results_in(result.history)] == ["Paid.ar", "Too much."]
