"""A provider caches by prefix, so workers side by side must begin their requests alike."""

import json

from tests.support.anthropic_server import prompt_of, turn_of, use
from tests.support.cli import by_task, speaker_of

TASKS = {
    "a": {"prompt": "Write a.", "check": "test -e a"},
    "b": {"prompt": "Write b.", "check": "test -s b"},
    "c": {"prompt": "Write c.", "needs": ["a"]},
}
WRITERS = by_task(**{id: [use("write", path=id, content="x"), "Wrote it."] for id in TASKS})


def openings(server):
    return [body for body in server.requests if turn_of(body) == 0]


def test_coders_share_their_tools_and_system_prompt_whatever_their_tasks(cli, repo, anthropic):
    repo.commit({"AGENTS.md": "Use tabs."})
    anthropic.script = WRITERS
    workers = {name: {"description": f"Knows {name}."} for name in ("sql", "css")}
    ran = cli.run(TASKS, check="test -e README.md", workers=workers)

    assert set(ran.statuses.values()) == {"merged"}
    assert len({json.dumps([body["tools"], body["system"]]) for body in anthropic.requests}) == 1
    assert "test -e README.md" in anthropic.requests[0]["system"][0]["text"]
    told = {speaker_of(body): prompt_of(body) for body in openings(anthropic)}
    assert told["a"].endswith("test -e a") and told["b"].endswith("test -s b")
    assert "test -" not in told["c"]


def test_racing_attempts_open_with_the_same_request(cli, anthropic):
    anthropic.script = by_task(a=[use("bash", command="ls"), use("give_up", reason="No.")])
    cli.run({"a": {**TASKS["a"], "attempts": 3}})

    sent = [json.dumps(body) for body in openings(anthropic)]
    assert sent == sent[:1] * 3


def test_the_report_gives_the_share_of_input_that_was_read_from_the_cache(cli, anthropic):
    anthropic.script = WRITERS
    ran = cli("run", "--plan", cli.plan(TASKS))

    rate = anthropic.cache_read_tokens / anthropic.input_tokens
    assert rate > 0.5
    assert f"{rate:.0%} of input from cache" in ran.out
