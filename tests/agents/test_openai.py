"""The real SDK, over HTTP, against a strict server that can also play the compatible ones."""

import json
import urllib.error
import urllib.request

import pytest

from braidwork import Agent, Budget, Price, run
from braidwork.agents.providers import errors
from braidwork.core.events import Notice, TextDelta, Turn
from tests.support.anthropic_server import Rejection, Reply, in_order, thinking, use
from tests.support.openai_server import refusal, results_of
from tests.support.workers import results_in

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_retries")]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(ran):
    async def note(words: str = "") -> str:
        """Write something down."""
        ran.append(words)
        return words

    return Agent("a", model="openai:gpt-4o", instructions="Be brief.", tools=[note])


async def test_streams_calls_tools_caches_and_counts_the_cost(openai, agent, ran):
    openai.script = in_order(["Noting.", use("note", words="é 漢"), use("note")], "All noted.")
    events = []
    result = await run(agent, "Take a note.", on_event=events.append)

    assert (result.stop, result.output, sorted(ran)) == ("done", "All noted.", ["", "é 漢"])
    assert results_of(openai.requests[-1]) == ["é 漢", "(no output)"]
    deltas = [event.text for event in events if isinstance(event, TextDelta)]
    assert len(deltas) > 2 and "".join(deltas) == "Noting.All noted."
    usage = result.usage
    assert (usage.input_tokens, usage.output_tokens) == (openai.input_tokens, openai.output_tokens)
    assert usage.cache_read_tokens == openai.cache_read_tokens > 0
    assert usage.cost_usd == pytest.approx(Price(2.5, 10, 1.25).of(usage))


@pytest.mark.parametrize(("cap", "requests"), [("max_tokens", 2), ("max_completion_tokens", 3)])
async def test_the_output_cap_reaches_the_server_by_its_own_name(openai, agent, cap, requests):
    openai.cap = cap
    openai.script = in_order(use("note"), "word " * 9000)
    result = await run(agent, "Talk.", budget=Budget(tokens=3000))
    assert result.usage.tokens == openai.billed <= 3000 < 2 * openai.output_tokens
    assert len(openai.requests) == requests


async def test_a_server_of_your_own_needs_no_key_and_need_not_count(openai, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    openai.key, openai.gives_usage = None, False
    result = await run(Agent("a", model="openai:qwen3:8b"), "Hi.")
    assert (result.output, openai.requests[0]["model"]) == ("Done.", "qwen3:8b")
    assert result.usage.estimated and result.usage.tokens > 0 and result.usage.cost_usd is None


async def test_no_key_and_no_server_is_said_plainly(agent, monkeypatch):
    monkeypatch.setattr("openai.AsyncOpenAI", None)  # no client may aim at the default host
    monkeypatch.delenv("OPENAI_BASE_URL")
    result = await run(agent, "Go.")
    assert result.stop == "blocked" and "Set OPENAI_API_KEY, or OPENAI_BASE_URL" in result.error


async def test_an_address_without_a_scheme_is_said_plainly(openai, agent, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url.removeprefix("http://"))
    result = await run(agent, "Go.")
    assert result.stop == "blocked" and "not an HTTP address" in result.error


async def test_thinking_goes_back_to_its_own_model_only(openai, agent):
    openai.script = in_order([thinking("Let me see."), use("note")], [], "Here.")
    first = await run(agent, "Go.")
    await run(Agent("b", model="openai:other"), "Hello?", history=first.history)

    assert (first.stop, first.output, openai.invalid) == ("done", "", [])
    assert openai.requests[1]["messages"][2]["reasoning_content"] == "Let me see."
    assert "Let me see." not in json.dumps(openai.requests[2])


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Reply([use("note", words="looks whole")], "length"), "cut off by the output limit"),
        ({"type": "tool_use", "name": "note", "json": '{"words": '}, "not valid JSON"),
        ({"type": "tool_use", "name": "note", "json": "[1]"}, "not a JSON object"),
        (use("functions.note"), "no tool named 'functions_note'"),
        (use(""), "no tool named '_'"),
    ],
)
async def test_a_broken_call_is_not_run_and_the_model_is_told(openai, agent, ran, reply, told):
    openai.script = in_order(reply, "Sorry.")
    assert (await run(agent, "Go.")).ok
    (result,) = results_of(openai.requests[-1])
    assert result.startswith("Error: ") and told in result and ran == []


@pytest.mark.parametrize("quirk", [{"id": None}, {"id": "same"}, {"id": "note:0"}, {"index": 0}])
async def test_calls_are_told_apart_however_a_server_labels_them(openai, agent, quirk):
    a, b, c = (use("note", words=words) | quirk for words in "abc")
    openai.script = in_order(Reply([a, b], "stop"), c, "Done.")
    results = results_in((await run(agent, "Go.")).history)
    assert [result["text"] for result in results] == ["a", "b", "c"]
    assert len({result["id"] for result in results if result["id"].isidentifier()}) == 3


async def test_an_answer_that_was_cut_is_asked_for_again(openai, agent):
    openai.script = in_order(Reply(["Once upon a"], "length"), "Short.")
    assert (await run(agent, "Go.")).output == "Short."


@pytest.mark.parametrize("reply", [refusal("No."), Reply(["No.", use("note")], "content_filter")])
async def test_a_refusal_runs_no_tool(openai, agent, ran, reply):
    openai.script = in_order(reply, "Fine.")
    result = await run(agent, "Go.")
    assert (result.stop, result.output, ran) == ("refused", "No.", [])
    assert (await run(agent, "Something else.", history=result.history)).ok


@pytest.mark.parametrize(
    "fault",
    [
        Rejection(429, "requests", code="rate_limit_exceeded"),
        Rejection(503, "unavailable_error", "Loading model"),
        *(Reply([use("note", words="lost")], fault=f) for f in ("error", "cut", "drop", "hang")),
    ],
    ids=lambda fault: str(getattr(fault, "status", None) or fault.fault),
)
async def test_a_passing_fault_is_retried_and_no_tool_runs_twice(
    openai, agent, ran, fault, monkeypatch
):
    if getattr(fault, "fault", None) == "hang":
        monkeypatch.setattr(errors, "SILENCE_SECONDS", 2)
    openai.script = in_order(fault, use("note", words="once"), "Done.")
    events = []
    result = await run(agent, "Go.", on_event=events.append)

    assert (result.stop, ran) == ("done", ["once"])
    assert result.usage.estimated == isinstance(fault, Reply)
    turns = [event for event in events if isinstance(event, Turn)]
    assert [turn.stop_reason for turn in turns] == ["retry", "tool_use", "end_turn"]
    assert sum(turn.token_delta for turn in turns) == result.usage.tokens


async def test_retry_after_is_honoured(openai, agent):
    openai.script = in_order(Rejection(429, "requests", headers={"retry-after": "0.2"}), "Done.")
    events = []
    await run(agent, "Go.", on_event=events.append)
    assert [e.text[-22:] for e in events if isinstance(e, Notice)] == ["Trying again in 0.2 s."]


@pytest.mark.parametrize(
    ("rejection", "stop", "said"),
    [
        (Rejection(401, "invalid_request_error"), "blocked", "Check OPENAI_API_KEY"),
        (Rejection(404, "invalid_request_error"), "blocked", "Check the model's name"),
        (Rejection(429, "insufficient_quota"), "blocked", "Add credit"),
        (Rejection(400, "invalid_request_error", "bad schema"), "failed", "400: bad schema."),
    ],
)
async def test_a_lasting_fault_is_not_retried(openai, agent, rejection, stop, said):
    openai.script = lambda body: rejection
    result = await run(agent, "Go.")
    assert (result.stop, len(openai.requests), result.usage.tokens) == (stop, 1, 0)
    assert said in result.error


async def test_a_silent_stream_is_cancelled_and_charged_an_estimate(openai, agent):
    openai.script = lambda body: Reply(["So far"], fault="hang")
    result = await run(agent, "Go.", budget=Budget(seconds=1))
    assert (result.stop, result.usage.estimated) == ("timeout", True)


async def test_a_history_goes_from_one_provider_to_the_other_and_back(openai, anthropic, agent):
    claude = Agent("c", model="anthropic:claude-sonnet-5-5", tools=agent.tools)
    anthropic.script = in_order([thinking("Hm."), use("note", words="one")], "First.", "Third.")
    openai.script = in_order([thinking("Ah."), use("note", words="two")], "Second.")
    history = []
    for speaker in (claude, agent, claude):
        result = await run(speaker, "Go on.", history=json.loads(json.dumps(history)))
        history = result.history

    assert (result.output, openai.invalid, anthropic.invalid) == ("Third.", [], [])
    to_openai, to_claude = json.dumps(openai.requests[-1]), json.dumps(anthropic.requests[-1])
    assert '"one"' in to_openai and "Hm." not in to_openai
    assert '"two"' in to_claude and "Hm." in to_claude and "Ah." not in to_claude


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "tool", "tool_call_id": "c", "content": "x"}, "response to a preceding"),
        ({"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "n"}}]}, "followed"),
        ({"role": "assistant", "content": None}, "expected a string"),
    ],
)
def test_the_server_is_strict(openai, message, problem):
    body = json.dumps({"model": "m", "messages": [message]}).encode()
    headers = {"authorization": f"Bearer {openai.key}"}
    request = urllib.request.Request(f"{openai.url}/v1/chat/completions", body, headers)
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(request)
    assert problem in openai.invalid[0]
