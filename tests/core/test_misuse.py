"""A mistake in a program raises at once, and an approval or an answer is never misread."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from braidwork import (
    Agent,
    Context,
    Result,
    Task,
    ToolError,
    Wrapper,
    as_tool,
    events,
    fork,
    run,
    run_sync,
    start,
    tool,
)
from braidwork.testing import ScriptedModel, call
from tests.support.workers import Function, results_in

MODEL = ScriptedModel(lambda request: "Done.")
AGENT = Agent("a", model=MODEL)


def pay(amount: int) -> str:
    return "Paid."


class Misnamed(Wrapper):
    async def tool(self, call, ctx, next): ...


class Upload(BaseModel):
    data: bytes


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: Agent("a", model=None), "PROVIDER:NAME"),
        (lambda: Agent("a", model=ScriptedModel), "PROVIDER:NAME"),
        (lambda: Agent("a", model=MODEL, instructions=Path("rules.md")), "read_text"),
        (lambda: Agent("a", model=MODEL, instructions=["Be brief."]), "join"),
        (lambda: Agent("a", model=MODEL, instructions=lambda: "Hi."), "one argument"),
        (lambda: Agent("a", model=MODEL, tools=pay), "in a list"),
        (lambda: Agent("a", model=MODEL, wrappers=[Wrapper]), "instance"),
        (lambda: Agent("a", model=MODEL, price=3), r"Price\("),
        (lambda: Agent("a", model=MODEL, tools=[pay], tool_choice="any"), "required"),
        (lambda: Agent("a", model=MODEL, extra={"max_tokens": 9}), "max_output_tokens"),
        (lambda: Agent("a", model=MODEL, extra={"user": object()}), "JSON"),
        (lambda: Agent("a", model=MODEL, tools=tool(pay)), "in a list"),
        (lambda: Agent("a", model=MODEL, output_type=[int, str]), "A . B"),
        (lambda: Agent("a", model=MODEL, output_type=int, tool_choice="none"), "Leave out"),
        (lambda: Agent("a", model=MODEL, wrappers=[Misnamed()]), "proceed"),
        (lambda: tool(pay, needs_approval=lambda call: True), "call, ctx"),
        (lambda: as_tool(AGENT, budget=1000), r"Budget\("),
        (lambda: run_sync(AGENT, "Go.", budget=1000), r"Budget\("),
        (lambda: run_sync(AGENT, "Go.", limits=4), r"Limits\("),
        (lambda: run_sync(AGENT, "Go.", approve=True), "function"),
        (lambda: run_sync(AGENT, "Go.", history=[{"role": "user", "content": "Hi."}]), "parts"),
        (lambda: run_sync(AGENT, [{"role": "user", "content": "Hi."}]), "history="),
        (lambda: run_sync(AGENT), "no task"),
        (lambda: run_sync(AGENT, resume="{}"), "json.loads"),
        (lambda: start(AGENT, "Go.", budget=1000), r"Budget\("),
        (lambda: run_sync(AGENT, Task("Read.", b"%PDF")), "images="),
        (lambda: run_sync(fork(AGENT), Task("Read.", [Upload(data=b"%PDF")])), "images="),
    ],
)
def test_a_mistake_raises_with_its_remedy(mistake, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        mistake()
    assert MODEL.requests == []


def test_a_worker_that_is_no_model_takes_any_input():
    async def echo(task, ctx):
        return Result(list(task.input))

    assert run_sync(Function(echo), Task("", b"ab")).output == [97, 98]
    assert run_sync(Function(echo), Task("", iter("ab"))).output == ["a", "b"]


def test_a_validator_that_returns_nothing_keeps_the_output_and_a_predicate_fails():
    def answer(verdict):
        agent = Agent("a", model=ScriptedModel(["Hi."]), validate=lambda output, ctx: verdict)
        return run_sync(agent, history=[{"role": "user", "parts": [{"type": "text", "text": "?"}]}])

    assert (answer(None).output, answer(False).stop) == ("Hi.", "failed")


def test_a_generator_of_tools_is_offered_on_every_run():
    model = ScriptedModel(["One.", "Two."])
    agent = Agent("a", model=model, tools=(one for one in [pay]))
    assert run_sync(agent, "Go.").ok and run_sync(agent, "Go.").ok
    assert [request.tools[0].name for request in model.requests] == ["pay", "pay"]


@pytest.mark.anyio
async def test_run_sync_in_a_running_loop_says_to_await():
    with pytest.raises(RuntimeError, match="await run"):
        run_sync(AGENT, "Go.")
    assert (
        await anyio.to_thread.run_sync(run_sync, Agent("a", model=ScriptedModel(["Hi."])), "Go.")
    ).ok


def clerk(needs_approval=True, calls=None):
    model = ScriptedModel([calls or call("pay", amount=1), "Done."])
    return Agent("clerk", model=model, tools=[tool(pay, needs_approval=needs_approval)])


@pytest.mark.anyio
async def test_an_approvers_exception_reaches_the_caller_from_any_depth():
    def approve(call, ctx):
        raise ConnectionError("The queue is down.")

    model = ScriptedModel([call("clerk", prompt="Pay."), "Done."])
    with pytest.raises(ConnectionError, match="queue is down"):
        await run(Agent("lead", model=model, tools=[as_tool(clerk())]), "Go.", approve=approve)
    assert len(model.requests) == 1


def test_an_approver_denies_with_a_reason_and_a_function_picks_the_calls_to_ask_about():
    def approve(call, ctx):
        raise ToolError("Over the limit.")

    answers = {1: False, 2: True, 3: None}
    calls = [call("pay", amount=amount) for amount in answers]
    agent = clerk(lambda call, ctx: answers[call["arguments"]["amount"]], calls)
    texts = [one["text"] for one in results_in(run_sync(agent, "Go.", approve=approve).history)]
    assert texts == ["Paid.", "Over the limit.", "Over the limit."]


class Flight(BaseModel):
    date: datetime.date


class NoFlight(BaseModel):
    reason: str = ""


@dataclass
class Trip:
    legs: list[Flight | NoFlight]


@pytest.mark.parametrize("bad", [{"date": "Jan 10"}, {"day": "2025-01-10"}])
def test_a_faulty_value_does_not_pass_as_another_member_of_a_union(bad):
    good, flight = {"date": "2025-01-10"}, Flight(date="2025-01-10")

    def answer(kind, *replies):
        return run_sync(Agent("a", model=ScriptedModel(replies), output_type=kind), "Go.").output

    either = Flight | NoFlight
    assert answer(either, *(call("final_answer", value=one) for one in (bad, good))) == flight
    assert answer(either, str(bad).replace("'", '"'), "{}") == NoFlight()
    assert answer(Trip, *(call("final_answer", legs=[one]) for one in (bad, good))) == Trip(
        [flight]
    )
    assert answer(Flight | None, call("final_answer", value=good | {"spare": 1})) == flight

    @tool
    def book(leg: Flight | NoFlight) -> None: ...

    agent = Agent("a", model=ScriptedModel([call("book", leg=bad), "Done."]), tools=[book])
    assert "Invalid arguments" in results_in(run_sync(agent, "Go.").history)[0]["text"]


def test_a_tools_exception_is_logged_and_is_on_its_event(caplog):
    @tool(name="look")
    def look_up(ctx: Context[dict]) -> str:
        return ctx.deps["price"]

    seen, model = [], ScriptedModel([[call("look"), call("absent")], "Done."])
    run_sync(Agent("a", model=model, tools=[look_up]), "Go.", deps={}, on_event=seen.append)
    (turn,) = (one for one in seen if isinstance(one, events.Turn) and one.tool_name == "look")
    (record,) = caplog.records
    assert isinstance(turn.exception, KeyError) and record.exc_info[1] is turn.exception
    assert "in look_up" in caplog.text
