"""What holds for every provider: limits, effort, errors, schemas, clouds and keys."""

import json
import sys
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from anthropic import Anthropic
from openai import OpenAI

from braidwork import Agent, Budget, fork, run_sync, tool
from braidwork.agents.model_limits import guess_limits
from braidwork.agents.providers.errors import Failure
from braidwork.agents.providers.quirks import Quirks, Sent
from braidwork.agents.providers.schemas import plain_object
from braidwork.core import providers
from tests.support.anthropic_server import KEY, Rejection, Reply, in_order, thinking, use
from tests.support.cloud_server import ACCESS_KEY, CloudServer
from tests.support.openai_server import own

pytestmark = pytest.mark.usefixtures("quick_retries")
SONNET = "anthropic:claude-sonnet-5-5"
ROUTES = [SONNET, "openai:gpt-5.5", "openai-responses:gpt-5.5"]


def note(words: str = "") -> str:
    """Write something down."""
    return words


def ask(model, budget=None, **options):
    return run_sync(Agent("a", model=model, **{"tools": [note], **options}), "Go.", budget=budget)


def caps(server):
    return [body.get("max_tokens") or body["max_output_tokens"] for body in server.requests]


@pytest.fixture
def server(model, anthropic, openai):
    return anthropic if model.startswith("anthropic") else openai


@pytest.mark.parametrize(
    ("model", "limits"),
    [
        ("anthropic:claude-haiku-4-5", (200_000, 64_000)),
        ("bedrock:global.anthropic.claude-opus-7", (1_000_000, 64_000)),
        ("openai:gpt-7-nova", (1_000_000, 64_000)),
        ("openai:qwen3:8b", (128_000, 16_000)),
    ],
)
def test_limits_come_from_the_list_or_the_family(model, limits):
    assert guess_limits(model) == limits


def test_the_models_api_is_asked_about_a_new_model(anthropic):
    anthropic.models = {"claude-new": (500_000, 20_000), "claude-small": (10_000, 20_000)}
    assert ask("anthropic:claude-new").ok and ask("anthropic:claude-small").ok
    new, small = caps(anthropic)
    assert new == 20_000 and 9_000 < small < 10_000


@pytest.mark.parametrize("model", ROUTES)
def test_a_lower_cap_is_learnt_once(server, model):
    server.most_output, server.models = 8_192, {"claude-sonnet-5-5": (200_000, 8_192)}
    server.script = in_order(use("note"), "Done.")
    assert ask(model).ok and caps(server) == [64_000, 8_192, 8_192]


def test_a_request_over_the_rate_limit_shrinks_or_is_blocked(openai):
    def limited_with(input_tokens):
        def script(body):
            asked = input_tokens + body["max_tokens"]
            said = f"Request too large on tokens per min (TPM): Limit 30000, Requested {asked}."
            return Rejection(429, "tokens", said) if asked > 30_000 else "Done."

        return script

    openai.script = limited_with(500)
    assert ask("openai:gpt-5.5").ok
    openai.script = limited_with(40_000)
    blocked = ask("openai:gpt-5.5")
    assert (blocked.stop, caps(openai)) == ("blocked", [64_000, 7_500, 64_000])
    assert "context_window" in blocked.error


def test_a_small_budget_runs_its_calls_side_by_side(anthropic):
    together = threading.Barrier(4, timeout=60)
    anthropic.script = lambda body: f"Number {together.wait()}."
    forks = fork(Agent("a", model=SONNET), n=4, choose="all")
    assert run_sync(forks, "Go.", budget=Budget(usd=0.5)).ok and caps(anthropic) == [10_000] * 4


def test_a_shared_cap_grows_when_thinking_uses_it_up_and_a_given_one_is_kept(anthropic):
    anthropic.thinks = 30_000
    assert ask(SONNET, Budget(usd=1)).ok and ask(SONNET, Budget(usd=1), max_output_tokens=50_000).ok
    first, *rest = caps(anthropic)
    assert first < 20_000 and rest == [64_000, 50_000]


def test_effort_has_each_apis_name_and_is_dropped_where_it_is_rejected(anthropic, openai, caplog):
    assert all(ask(model, effort="minimal").ok for model in ROUTES)
    chat, responses = openai.requests
    assert anthropic.requests[0]["output_config"] == {"effort": "low"}
    assert chat["reasoning_effort"] == responses["reasoning"]["effort"] == "minimal"
    for model in ("anthropic:claude-haiku-4-5", "openai-responses:gpt-4o"):
        assert ask(model, effort="high").ok and f"{model} rejects effort 'high'" in caplog.text
    with pytest.raises(ValueError, match="one of none, minimal"):
        Agent("a", model=SONNET, effort="hard")


@pytest.mark.parametrize(
    "said", ['"llama3.2" does not support thinking', 'think value "high" is not supported']
)
def test_a_server_may_reject_an_effort_without_using_that_word(said):
    quirks = Quirks("openai:llama3.2")
    assert quirks.learn(Failure(400, said), Sent(4096, "high"))
    assert quirks.unwanted_efforts == {"high"}


def test_a_task_overrides_its_worker_and_that_the_run(cli, anthropic):
    tasks = {
        "a": {"prompt": "Do."},
        "b": {"prompt": "Do.", "worker": "w"},
        "c": {"prompt": "Do.", "worker": "w", "effort": "max"},
    }
    flags = ("--effort", "low", "--max-output-tokens", 9000, "--jobs", 1)
    cli.run(tasks, *flags, workers={"w": {"effort": "high", "context_window": 8000}})
    sent = {b["output_config"]["effort"]: b["max_tokens"] for b in anthropic.requests}
    assert sent.keys() == {"low", "high", "max"} and sent["low"] == 9000 and sent["high"] < 8000
    refused = cli.run(tasks, "--context-window", 10)
    assert refused.code == 2 and "--context-window" in refused.err


@pytest.mark.parametrize(
    ("status", "message", "headers", "stop", "wait"),
    [
        (429, "", {"retry-after-ms": "1500", "retry-after": "2"}, "errors", 1.5),
        (429, "", {"retry-after": "soon"}, "errors", None),
        (400, "", {"x-should-retry": "true"}, "errors", None),
        (500, "", {"x-should-retry": "false"}, "failed", None),
        (429, "", {"x-should-retry": "false"}, "blocked", None),
        (400, "API key not valid. Please pass a valid API key.", {}, "blocked", None),
    ],
)
def test_what_a_failure_means(status, message, headers, stop, wait):
    error = Failure(status, message, headers=headers).error("openai")
    assert (error.stop, getattr(error, "retry_after", None)) == (stop, wait)


def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 500, usegmt=True)}
    assert 400 < Failure(503, "", headers=headers).error("openai").retry_after <= 500


def test_a_refusal_says_why(anthropic):
    details = {"type": "refusal", "category": "cyber", "explanation": "It is malware."}
    anthropic.script = lambda body: Reply([], "refusal", stop_details=details)
    assert ask(SONNET).error == "The model refused the task (cyber: It is malware)."


EITHER = {
    "$defs": {"id": {"properties": {"by": {"const": "id"}, "id": {}}, "required": ["by", "id"]}},
    "oneOf": [{"$ref": "#/$defs/id"}, {"properties": {"by": {"const": "url"}}, "required": ["by"]}],
}


@pytest.mark.parametrize("model", ROUTES)
def test_a_schema_with_alternatives_at_its_top_is_flattened(server, model):
    assert ask(model, tools=[replace(tool(note), schema=EITHER)]).ok and server.invalid == []
    flat = plain_object(EITHER)
    assert flat["properties"] == {"by": {"anyOf": [{"const": "id"}, {"const": "url"}]}, "id": {}}
    assert flat["required"] == ["by"] and "oneOf" in flat["description"]


def test_too_many_tools_are_the_users_to_fix(openai):
    result = ask("openai:gpt-4o", tools=[replace(tool(note), name=f"t{n}") for n in range(129)])
    assert result.stop == "blocked" and "fewer tools" in result.error


def test_a_compatible_server_gets_its_own_fields_back(openai):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    details = [{"type": "reasoning.text", "text": piece} for piece in ("One, ", "two.")]
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    blocks = [own(reasoning_details=[piece], reasoning_content="", label="x") for piece in details]
    blocks += [own(content=[thought, {"type": "text", "text": "Noting."}])]
    call = use("note") | {"id": "functions.note:0", "own": signed}
    openai.script = in_order([*blocks, call], "Done.")

    assert ask("openai:any").ok and openai.invalid == []
    *_, said, result = openai.requests[-1]["messages"]
    assert (said["reasoning_details"], said["reasoning_content"]) == (details, "")
    assert (said["label"], said["content"]) == ("x", [thought, {"type": "text", "text": "Noting."}])
    assert said["tool_calls"][0].items() > signed.items()
    assert result["tool_call_id"] == "functions.note:0"


def test_a_field_that_its_server_will_not_take_back_is_left_out(openai):
    unwanted = Rejection(400, "invalid_request_error", "property 'channel' is unsupported")
    openai.script = in_order([own(channel="x"), thinking("Hm."), use("note")], unwanted, "Done.")
    assert ask("openai:any").ok
    assert openai.requests[-1]["messages"][-2].keys() & {"channel", "reasoning_content"} == {
        "reasoning_content"
    }


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
def test_half_an_answer_is_not_done(openai, reason):
    openai.script = in_order(Reply(["Half"], reason), "Whole.")
    assert ask("openai:any").output == "Whole."


@pytest.fixture
def cloud(monkeypatch):
    """Every client has a loopback address. Each test gives it credentials, so it looks for none."""
    monkeypatch.setattr(providers, "_withheld", set(providers._withheld))
    with CloudServer() as server:
        variables = {
            "ANTHROPIC_BEDROCK_BASE_URL": server.url,
            "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1",
            "ANTHROPIC_FOUNDRY_BASE_URL": f"{server.url}/anthropic",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CLOUD_ML_REGION": "global",
            "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


BEDROCK = "bedrock:global.anthropic.claude-sonnet-5-6"


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (BEDROCK, {"AWS_BEARER_TOKEN_BEDROCK": KEY}),
        (BEDROCK, {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": KEY}),
        ("vertex:claude-sonnet-5-6", {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY}),
        ("foundry:claude-sonnet-5-6", {"ANTHROPIC_FOUNDRY_API_KEY": KEY}),
        ("foundry:claude-sonnet-5-6", {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": KEY}),
    ],
)
def test_a_cloud_does_a_task_whose_shell_has_no_key(cli, repo, cloud, monkeypatch, model, keys):
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    cloud.thinks = 5
    throttled = Rejection(429, "rate_limit_error")
    cloud.script = in_order(throttled, use("bash", command="env > seen"), "Done.")
    ran = cli.run({"a": {"prompt": "Do."}}, "--model", model, "--max-budget-usd", 5)

    assert (ran.statuses, cloud.invalid) == ({"a": "merged"}, []), ran.tasks["a"]["reason"]
    assert ran.json["usage"]["cost_usd"] > 0 and cloud.cache_read_tokens > 0
    assert cloud.requests[-1]["model"] == model.partition(":")[2]
    seen = repo.read(ran.json["head"], "seen")
    assert "AWS_REGION" in seen and not any(value in seen for value in keys.values())


def test_a_clouds_credentials_reach_commands_until_its_models_are_named(cloud, monkeypatch):
    providers._withheld.discard("AWS_SECRET_ACCESS_KEY")
    keys = {key for provider in providers.PROVIDERS.values() for key in provider.keys}
    for name in (*keys, "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, KEY)
    left = [name for name, value in providers.environment_without_keys().items() if value == KEY]
    assert left == ["AWS_SECRET_ACCESS_KEY"]
    Agent("a", model=BEDROCK)
    assert KEY not in providers.environment_without_keys().values()


def test_a_cloud_that_is_not_set_up_says_what_is_missing(cloud, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", KEY)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    for name in ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"):
        monkeypatch.delenv(name)
        assert name in ask("vertex:claude-sonnet-5-6").error
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "pip install 'braidwork[bedrock]'" in ask(BEDROCK).error


def test_the_sdks_own_helpers_read_the_stand_ins_streams(anthropic, openai):
    anthropic.script = openai.script = lambda body: [thinking("Hm."), "Hi.", use("note", words="é")]
    said, arguments = [{"role": "user", "content": "Go."}], json.dumps({"words": "é"})

    with (
        Anthropic() as client,
        client.messages.stream(model="m", max_tokens=99, messages=said) as s,
    ):
        thought, text, call = s.get_final_message().content
    assert (thought.thinking, text.text, call.input) == ("Hm.", "Hi.", {"words": "é"})

    with OpenAI() as client:
        with client.chat.completions.stream(model="m", messages=said) as stream:
            message = stream.get_final_completion().choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == ("Hi.", arguments)
        with client.responses.stream(model="m", input=said) as stream:
            response = stream.get_final_response()
        assert (response.output_text, response.output[2].arguments) == ("Hi.", arguments)


def test_a_server_may_reject_stream_options_and_send_arguments_as_an_object(openai):
    def script(body):
        if "stream_options" in body:
            return Rejection(400, "invalid_request_error", "Unknown field: stream_options")
        function = {"name": "note", "arguments": {"words": "Kept."}}
        results = [one["content"] for one in body["messages"] if one["role"] == "tool"]
        return results or own(tool_calls=[{"index": 0, "id": "a", "function": function}])

    openai.script = script
    result = ask("openai:qwen3:8b")
    assert (result.output, result.usage.estimated, len(openai.requests)) == ("Kept.", True, 3)
