"""The Responses API, and the choice between it and Chat Completions."""

import json

import pytest

from braidwork import Agent, Price, run
from braidwork.agents import providers
from braidwork.core.context import RunScope
from braidwork.core.events import TextDelta
from tests.support.anthropic_server import Rejection, Reply, in_order, text, thinking, use
from tests.support.openai_server import refusal
from tests.support.workers import results_in

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("quick_retries")]
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


def note(words: str = "") -> str:
    """Write something down."""
    return words


def agent(model="openai-responses:gpt-6.1-sol", **options):
    return Agent("a", model=model, instructions="Be brief.", tools=[note], **options)


async def test_it_streams_stores_nothing_and_carries_reasoning(openai):
    first = [thinking("Hm."), text("Noting.") | {"phase": "commentary"}, use("note", words="é")]
    openai.script, events = in_order(first, "Noted.", "Again."), []
    result = await run(agent(effort="high"), "Go.", on_event=events.append)

    assert (result.output, results_in(result.history)[0]["text"]) == ("Noted.", "é")
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == "Noting.Noted."
    assert result.usage.tokens == openai.billed and result.usage.cache_read_tokens > 0
    assert result.usage.cost_usd == pytest.approx(Price(2, 10, 0.1).of(result.usage))

    await run(agent(effort="high"), "More.", history=json.loads(json.dumps(result.history)))
    body = openai.requests[-1]
    assert (body["store"], body["reasoning"], openai.invalid) == (False, {"effort": "high"}, [])
    assert (body["max_output_tokens"], body["tools"][0]["strict"]) == (64_000, False)
    _, reasoning, said, *_ = body["input"]
    assert (reasoning["encrypted_content"], said["phase"]) == ("one:SG0u", "commentary")


@pytest.mark.parametrize("model", ["gpt-6-astra", "gpt-6.1-sol", "gpt-5.6-terra"])
async def test_a_server_that_asks_for_it_gets_it_from_then_on(openai, model):
    openai.script = in_order(use("note"), "Done.")
    assert (await run(agent(f"openai:{model}"), "Go.")).ok
    assert openai.paths == [CHAT, RESPONSES, RESPONSES]


async def test_a_server_with_one_api_is_used_or_its_own_complaint_is_given(openai):
    openai.routes = {"/responses"}
    assert (await run(agent("openai:gpt-6.1-sol"), "Go.")).ok
    openai.routes = {"/chat/completions"}
    assert "Use /v1/responses" in (await run(agent("openai:gpt-6.1-sol"), "Go.")).error
    assert (await run(agent("openai:gpt-6-luna", effort="none"), "Go.")).ok
    openai.paths.clear()
    assert not (await run(agent("openai-chat:gpt-6.1-sol"), "Go.")).ok and openai.paths == [CHAT]


async def test_it_is_the_default_on_openais_own_host(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    async with RunScope() as scope:  # connecting sends nothing
        assert (await providers.connect("openai:gpt-6.1-sol", scope)).route == "responses"


@pytest.mark.parametrize("ending", ["", "/", "/openai/v1/"])
async def test_azure_has_its_own_endpoint_and_key(openai, monkeypatch, ending):
    assert "Set AZURE_OPENAI_ENDPOINT" in (await run(agent("azure:mine"), "Go.")).error
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", openai.url + ending)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-dummy")
    openai.key = "azure-dummy"
    assert (await run(agent("azure:gpt-6.1-sol"), "Go.")).usage.cost_usd > 0
    assert openai.paths == ["/openai/v1/responses"]


async def test_azure_gets_none_of_the_headers_that_are_meant_for_openai(openai, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", openai.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-dummy")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private\nAuthorization: private")
    openai.key = "azure-dummy"
    assert (await run(agent("azure:gpt-6.1-sol"), "Go.")).ok
    assert "private" not in str(openai.headers[-1])


async def test_commentary_goes_back_to_the_model_but_is_no_part_of_the_answer(openai):
    said = [text("Checking.") | {"phase": "commentary"}, text("42") | {"phase": "final_answer"}]
    openai.script = in_order(said, "Yes.")
    first = await run(agent(), "Go.")
    assert first.output == "42"
    assert (await run(agent(), "Sure?", history=first.history)).ok and openai.invalid == []
    phases = [item.get("phase") for item in openai.requests[-1]["input"]]
    assert phases == [None, "commentary", "final_answer", None]


async def test_reasoning_that_cannot_go_back_is_left_out(openai):
    openai.script = in_order(Reply([thinking("Cut.")], "length"), [thinking("Hm."), "One."], *"234")
    history = (await run(agent(), "Go.")).history
    for model in ("openai-responses:gpt-6-luna", "openai-chat:llama"):
        assert (await run(agent(model), "More.", history=history)).ok
        assert 'encrypted_content":' not in json.dumps(openai.requests[-1])
    openai.account = "another"
    assert (await run(agent(), "More.", history=history)).output == "4" and openai.invalid == []


async def test_a_cut_call_is_not_run(openai):
    openai.script = in_order(Reply([use("note", words="looks whole")], "length"), "Sorry.")
    (result,) = results_in((await run(agent(), "Go.")).history)
    assert "cut off by the output limit" in result["text"]


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        *((Reply([use("note")], fault=fault), "done") for fault in ("error", "cut", "drop")),
        (Reply(["Half"], "server_error"), "done"),
        (Reply([], "insufficient_quota"), "blocked"),
        (Reply([], "invalid_image"), "failed"),
        (Reply([], "bio_policy"), "refused"),
        (Reply([use("note")], "content_filter"), "refused"),
        (refusal("No."), "refused"),
        (Rejection(401, "invalid_request_error"), "blocked"),
    ],
)
async def test_an_answer_that_ends_badly_runs_no_tool(openai, reply, stop):
    openai.script = in_order(reply, "Whole.")
    result = await run(agent(), "Go.")
    assert (result.stop, result.output == "Whole.") == (stop, stop == "done")
    assert all(one["is_error"] for one in results_in(result.history))
