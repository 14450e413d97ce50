"""The real SDK, over HTTP, against a server that rejects what the real API rejects."""

import json
import urllib.error
import urllib.request

import anyio
import pytest
from anthropic import Anthropic, BadRequestError

from braidwork import Agent, Budget, Price, Result, run
from braidwork.agents.providers import errors
from braidwork.core.events import Notice, TextDelta, Turn
from tests.support.anthropic_server import (
    KEY,
    Rejection,
    Reply,
    in_order,
    results_of,
    text,
    thinking,
    use,
)
from tests.support.workers import Function

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_retries")]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(ran):
    def note(words: str = "") -> str:
        """Write something down."""
        ran.append(words)
        return words

    return Agent("a", model="anthropic:claude-sonnet-5-5", instructions="Be brief.", tools=[note])


async def test_streams_calls_tools_caches_and_counts_the_cost(anthropic, agent, ran):
    anthropic.script = in_order(["Noting.", use("note", words="é 漢")], "All noted.")
    events = []
    result = await run(agent, "Take a note.", on_event=events.append)

    assert (result.stop, result.output, ran) == ("done", "All noted.", ["é 漢"])
    deltas = [event.text for event in events if isinstance(event, TextDelta)]
    assert len(deltas) > 2 and "".join(deltas) == "Noting.All noted."
    usage = result.usage
    assert (usage.input_tokens, usage.output_tokens) == (
        anthropic.input_tokens,
        anthropic.output_tokens,
    )
    assert usage.cache_read_tokens == anthropic.cache_read_tokens > 0
    assert usage.cost_usd == pytest.approx(Price(2, 10, 0.1, 2.5).of(usage))


async def test_a_model_with_no_listed_price_has_no_cost(anthropic):
    result = await run(Agent("a", model="anthropic:claude-unlisted"), "Hi.")
    assert result.ok and result.usage.tokens > 0 and result.usage.cost_usd is None


async def test_thinking_goes_back_unchanged_and_empty_text_does_not(anthropic, agent):
    thoughts = [thinking("Let me see. "), {"type": "redacted_thinking", "data": "abc"}]
    anthropic.script = in_order([*thoughts, text(""), text("\n"), use("note")], [], "Here.")
    first = await run(agent, "Go.")
    second = await run(agent, "Hello?", history=json.loads(json.dumps(first.history)))

    assert (first.stop, first.output, second.output, anthropic.invalid) == ("done", "", "Here.", [])
    signed, redacted, _ = anthropic.requests[-1]["messages"][1]["content"]
    assert signed.items() > thoughts[0].items() and redacted == thoughts[1]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Reply([use("note", words="looks whole")], "max_tokens"), "cut off by the output limit"),
        ({"type": "tool_use", "name": "note", "json": '{"words": '}, "not valid JSON"),
        ({"type": "tool_use", "name": "note", "json": "[1]"}, "not a JSON object"),
    ],
)
async def test_a_broken_call_is_not_run_and_the_model_is_told(anthropic, agent, ran, reply, told):
    anthropic.script = in_order(reply, "Sorry.")
    assert (await run(agent, "Go.")).ok
    (result,) = results_of(anthropic.requests[-1])
    assert result["is_error"] and told in result["content"] and ran == []


async def test_an_answer_that_was_cut_is_asked_for_again(anthropic, agent):
    anthropic.script = in_order(Reply(["Once upon a"], "max_tokens"), "Short.")
    assert (await run(agent, "Go.")).output == "Short."


async def test_a_refusal_runs_no_tool(anthropic, agent, ran):
    anthropic.script = in_order(Reply(["No.", use("note")], "refusal"), "Fine.")
    result = await run(agent, "Go.")
    assert (result.stop, result.output, ran) == ("refused", "No.", [])
    assert (await run(agent, "Something else.", history=result.history)).ok


@pytest.mark.parametrize(
    "fault",
    [
        Rejection(429, "rate_limit_error"),
        Rejection(529, "overloaded_error"),
        Rejection(500, "api_error"),
        *(Reply([use("note", words="lost")], fault=f) for f in ("error", "cut", "drop", "hang")),
    ],
    ids=lambda fault: str(getattr(fault, "status", None) or fault.fault),
)
async def test_a_passing_fault_is_retried_and_no_tool_runs_twice(
    anthropic, agent, ran, fault, monkeypatch
):
    if getattr(fault, "fault", None) == "hang":
        monkeypatch.setattr(errors, "SILENCE_SECONDS", 2)
    anthropic.script = in_order(fault, use("note", words="once"), "Done.")
    events = []
    result = await run(agent, "Go.", on_event=events.append)

    assert (result.stop, ran) == ("done", ["once"])
    assert result.usage.input_tokens == anthropic.input_tokens
    assert result.usage.estimated == isinstance(fault, Reply)
    turns = [event for event in events if isinstance(event, Turn)]
    assert [turn.stop_reason for turn in turns] == ["retry", "tool_use", "end_turn"]
    assert sum(turn.token_delta for turn in turns) == result.usage.tokens


async def test_retry_after_is_honoured(anthropic, agent):
    limited = Rejection(429, "rate_limit_error", headers={"retry-after": "0.2"})
    anthropic.script = in_order(limited, "Done.")
    events = []
    await run(agent, "Go.", on_event=events.append)
    assert [e.text[-22:] for e in events if isinstance(e, Notice)] == ["Trying again in 0.2 s."]


@pytest.mark.parametrize(
    ("rejection", "stop", "said"),
    [
        (Rejection(401, "authentication_error"), "blocked", "Check ANTHROPIC_API_KEY"),
        (Rejection(404, "not_found_error"), "blocked", "Check the model's name"),
        (
            Rejection(400, "invalid_request_error", "Your credit balance is low"),
            "blocked",
            "credit",
        ),
        (Rejection(429, "rate_limit_error", code="enforced_spend_limit_reached"), "blocked", "Add"),
        (Rejection(400, "invalid_request_error", "bad schema"), "failed", "bad schema"),
    ],
)
async def test_a_lasting_fault_is_not_retried(anthropic, agent, rejection, stop, said):
    anthropic.script = lambda body: rejection
    result = await run(agent, "Go.")
    assert (result.stop, len(anthropic.requests), result.usage.tokens) == (stop, 1, 0)
    assert said in result.error


async def test_no_key_is_said_plainly(agent):
    result = await run(agent, "Go.")
    assert result.stop == "blocked" and "Set ANTHROPIC_API_KEY" in result.error


@pytest.mark.parametrize("budget", [Budget(tokens=12_000), Budget(usd=0.1)])
async def test_a_hundred_children_stay_under_one_ceiling(anthropic, agent, budget):
    anthropic.script = lambda body: "word " * 2000
    stops = []

    async def crowd(task, ctx):
        async def one():
            stops.append((await ctx.delegate(agent, task)).stop)

        async with anyio.create_task_group() as group:
            for _ in range(100):
                group.start_soon(one)
        return Result()

    usage = (await run(Function(crowd), "Talk.", budget=budget)).usage
    assert set(stops) == {"done", "budget"} and stops.count("done") >= 3
    assert usage.tokens == anthropic.billed <= (budget.tokens or 10**9)
    assert usage.cost_usd <= (budget.usd or 10**9)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ({"type": "tool_use", "id": "t", "name": "note", "input": {}}, "without tool_result"),
        (text(""), "non-whitespace text"),
        (thinking("Another") | {"signature": "a.b.c.one"}, "cannot be modified"),
    ],
)
def test_the_server_is_strict(anthropic, reply, problem):
    said = {"role": "user", "content": [text("Hi.")]}
    messages = [said, {"role": "assistant", "content": [reply]}, said]
    body = json.dumps({"model": "m", "max_tokens": 9, "messages": messages}).encode()
    request = urllib.request.Request(f"{anthropic.url}/v1/messages", body, {"x-api-key": KEY})
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(request)
    assert problem in anthropic.invalid[0]


def test_the_server_binds_thinking_to_its_prefix_and_to_the_thinking_before(anthropic):
    anthropic.thinks, messages = 1, [{"role": "user", "content": "Go."}]
    with Anthropic() as client:

        def answer(messages, **options):
            with client.messages.stream(
                model="claude", max_tokens=99, messages=messages, **options
            ) as s:
                return s.get_final_message().to_dict()["content"]

        for _ in range(3):
            messages += [{"role": "assistant", "content": answer(messages)}, messages[0]]
        gap = [*messages[:3], {"role": "assistant", "content": "Done."}, *messages[4:]]
        for changed, options in ((messages, {"system": "New."}), (gap, {})):
            with pytest.raises(BadRequestError, match="different conversation"):
                answer(changed, **options)
