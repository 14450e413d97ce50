"""`doctor --live`, against servers that play a capable model."""

import json
import re

import pytest

from tests.support.anthropic_server import Rejection, use

STEPS = ["tools", "thinking", "caching", "resume", "compaction"]


def capable(body):
    sent = json.dumps(body.get("messages") or body["input"])
    code = re.search(r"\b\d{6}\b", sent)
    return f"The code is {code[0]}." if code else use("look_up_code", locker=135)


def live(cli, *flags):
    ran = cli("doctor", "--live", "--json", *flags)
    return ran.code, {
        one["name"]: one["state"] for one in ran.json["findings"] if one["name"] in STEPS
    }


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", "openai:gpt-6.1-sol", "openai:m"])
def test_it_says_what_worked(cli, anthropic, openai, model):
    for server in (anthropic, openai):
        server.script, server.thinks = capable, 1
    assert live(cli, "--model", model) == (0, dict.fromkeys(STEPS, "ok"))
    assert anthropic.invalid == openai.invalid == [] and anthropic.billed + openai.billed < 30_000


def test_it_says_what_did_not_and_calls_nothing_unasked(cli, anthropic):
    assert cli("doctor").code == 0 and anthropic.requests == []
    anthropic.script = lambda body: "" if "<turns>" in json.dumps(body) else capable(body)
    code, found = live(cli)
    assert (code, found["thinking"], found["compaction"]) == (1, "warning", "problem")
    anthropic.script = lambda body: Rejection(401, "authentication_error")
    assert live(cli) == (1, {"tools": "problem"})
