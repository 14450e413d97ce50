"""Instructions and tools from a function, tool_choice, extra, clients, and streamed answers."""

import asyncio

import anthropic as anthropic_sdk
import openai as openai_sdk
import pytest
from pydantic import BaseModel

from braidwork import (
    Agent,
    Coder,
    Context,
    Finish,
    Response,
    TransientError,
    Usage,
    events,
    model,
    run,
    run_sync,
    worktree,
)
from braidwork.testing import ScriptedModel, call
from tests.support.anthropic_server import KEY, Rejection, in_order, use

pytestmark = pytest.mark.usefixtures("quick_retries")
ROUTES = ["anthropic:claude-sonnet-5-5", "openai:gpt-5.5", "openai-responses:gpt-5.5"]


@pytest.fixture(params=ROUTES)
def route(request, anthropic, openai):
    server = anthropic if request.param.startswith("anthropic") else openai
    yield request.param, server
    assert server.invalid == []


def log_in(ctx: Context[list]) -> None:
    ctx.deps.append("Ada")


def balance() -> int:
    return 7


def test_instructions_and_tools_follow_the_context_from_turn_to_turn(repo):
    async def instructions(ctx):
        return f"Users: {ctx.deps}."

    def agent():
        script = ScriptedModel([call("balance"), call("log_in"), call("balance"), "Seven."])
        return Agent(
            "a",
            model=script,
            instructions=instructions,
            tools=lambda ctx: [balance] if ctx.deps else [log_in],
        )

    plain, coding = agent(), agent()
    assert run_sync(plain, "Go.", deps=[]).ok
    assert run_sync(worktree(Coder(coding), repo=repo.path), "Go.", deps=[]).ok
    for first, denied, logged_in, last in (plain.model.requests, coding.model.requests):
        assert "Users: []." in first.system and "Users: ['Ada']." in logged_in.system
        assert (first.tools[-1].name, logged_in.tools[-1].name) == ("log_in", "balance")
        assert denied.messages[-1]["parts"][0]["is_error"]
        assert last.messages[-1]["parts"][0]["text"] == "7"


@pytest.mark.parametrize("choice", ["required", "balance", "none"])
def test_a_call_is_forced_only_on_the_first_turn(route, choice):
    name, server = route
    server.script = in_order(use("balance"), "Seven.")
    assert run_sync(Agent("a", model=name, tools=[balance], tool_choice=choice), "Go.").ok
    first, second = server.requests
    assert choice in str(first["tool_choice"]).replace("any", "required")
    assert ("tool_choice" in second) == ("no tool named" in str(second)) == (choice == "none")


def test_a_model_that_rejects_a_forced_call_blocks_with_the_remedy(anthropic):
    anthropic.script = lambda body: Rejection(400, "invalid_request_error", "tool_choice: no.")
    result = run_sync(Agent("a", model=ROUTES[0], tools=[balance], tool_choice="required"), "Go.")
    assert result.stop == "blocked" and "Leave out tool_choice" in result.error


def test_a_tool_can_give_the_agents_answer():
    def answer() -> Finish:
        return Finish({"balance": 7})

    agent = Agent("a", model=ScriptedModel([call("answer")]), tools=[answer])
    assert run_sync(agent, "Go.").output == {"balance": 7}


def test_extra_is_merged_into_the_body(route):
    name, server = route
    nested = {"reasoning": {"summary": "auto"}} if "responses" in name else {}
    extra = {"metadata": {"user_id": "7"}, "stream_options": None, **nested}
    assert run_sync(Agent("a", model=name, effort="low", extra=extra), "Go.").ok
    (body,) = server.requests
    assert body["metadata"] == {"user_id": "7"} and "stream_options" not in body
    assert body.get("reasoning") == ({"effort": "low", "summary": "auto"} if nested else None)


@pytest.mark.anyio
async def test_a_model_uses_the_given_client_with_our_retries_and_leaves_it_open(
    route, monkeypatch
):
    name, server = route
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    if name.startswith("anthropic"):
        client = anthropic_sdk.AsyncAnthropic(api_key=KEY, base_url=server.url)
    else:
        client = openai_sdk.AsyncOpenAI(api_key=server.key, base_url=f"{server.url}/v1")
    server.script, seen = in_order(Rejection(500, "api_error"), "One.", "Two."), []
    async with client:
        agent = Agent("a", model=model(name, client=client))
        assert (await run(agent, "Go.", on_event=seen.append)).output == "One."
        assert (await run(agent, "Go.")).output == "Two."
    assert sum(isinstance(event, events.Reserved) for event in seen) == 2


@pytest.mark.anyio
async def test_azures_own_client_gets_the_deployment_in_its_path(openai):
    openai.key, openai.routes = None, {"/openai/deployments/mine/chat/completions?api-version=1"}
    options = {"api_key": "dummy", "api_version": "1", "azure_endpoint": f"{openai.url}/v1"}
    async with openai_sdk.AsyncAzureOpenAI(**options) as client:
        assert (await run(Agent("a", model=model("openai-chat:mine", client=client)), "Go.")).ok


def test_a_client_from_an_earlier_event_loop_is_explained(openai):
    client = openai_sdk.AsyncOpenAI()
    with pytest.raises(openai_sdk.NotFoundError):  # it leaves a connection open
        asyncio.run(client.post("/nothing", body={"model": "m"}, cast_to=object))
    result = run_sync(Agent("a", model=model("openai:gpt-5.5", client=client)), "Go.")
    assert result.stop == "blocked" and "a new client" in result.error


def test_a_sync_client_is_refused():
    with pytest.raises(TypeError, match="AsyncAnthropic"):
        model(ROUTES[0], client=anthropic_sdk.Anthropic(api_key=KEY))


def test_a_model_of_your_own_can_ask_for_a_retry():
    class Flaky:
        name, calls = "mine:flaky", 0

        async def respond(self, request, progress):
            self.calls += 1
            if self.calls == 1:
                raise TransientError("Busy.", retry_after=0)
            message = {"role": "assistant", "parts": [{"type": "text", "text": "Hi."}]}
            return Response(message, "end_turn", Usage(5, 2))

    result = run_sync(Agent("a", model=Flaky()), "Go.")
    assert (result.output, result.usage.tokens) == ("Hi.", 7)


class Story(BaseModel):
    title: str
    text: str


def test_a_typed_answer_streams_only_on_request(route):
    name, server = route
    story, seen, unasked = Story(title="A long enough title", text="Once upon a time."), [], []
    server.script = lambda body: use("final_answer", **story.model_dump())
    agent = Agent("a", model=name, output_type=Story)
    assert run_sync(agent, "Go.", on_event=seen.append, partial_output=True).output == story
    run_sync(agent, "Go.", on_event=unasked.append)
    first, *_, last = (event for event in seen if isinstance(event, events.PartialOutput))
    assert (first.data, first.output, last.output) == ({"title": "A long eno"}, None, story)
    assert not any(isinstance(event, events.PartialOutput) for event in unasked)
