"""Claude's thinking is bound to all that came before it, and the server holds us to that."""

import itertools
import json
from dataclasses import replace

import pytest

from braidwork import Agent, fork, handoff, run_sync
from braidwork.core.messages import user
from tests.support.anthropic_server import Rejection, Reply, in_order, thinking, tools_of, use
from tests.support.cli import by_task, speaker_of

MODEL = "anthropic:claude-sonnet-5-5"


@pytest.fixture(autouse=True)
def server(anthropic):
    anthropic.thinks = 5
    yield
    assert anthropic.invalid == []


def page(number: int = 0) -> str:
    """Read a page."""
    return f"Page {number}. " + "the quick brown fox " * 200


def thoughts_in(body):
    blocks = (block for message in body["messages"] for block in message["content"])
    return sum(block["type"] == "thinking" for block in blocks)


def two_turns(anthropic, model=MODEL):
    agent = Agent("a", model=model, instructions="Read.", tools=[page])
    replies = itertools.chain([use("page")], itertools.repeat("Done."))
    anthropic.script = lambda body: next(replies)
    return agent, json.loads(json.dumps(run_sync(agent, "Go.").history))


@pytest.mark.parametrize(
    ("change", "kept"),
    [({}, 2), ({"effort": "low"}, 2), ({"instructions": "Other."}, 0), ({"tools": []}, 0)],
)
def test_it_goes_back_only_behind_the_same_prefix(anthropic, change, kept):
    agent, history = two_turns(anthropic)
    agent = replace(agent, **change)
    history = run_sync(agent, "And?", history=history).history
    assert run_sync(agent, "And then?", history=history).ok
    assert list(map(thoughts_in, anthropic.requests[2:])) == [kept, kept + 1]


def test_an_edited_message_loses_only_the_thinking_after_it(anthropic):
    agent, history = two_turns(anthropic)
    history[2]["parts"][0]["text"] = "Redacted."
    assert run_sync(agent, "And?", history=history).ok
    assert thoughts_in(anthropic.requests[-1]) == 1


def test_a_history_of_the_first_release_has_no_digests_and_goes_on(anthropic):
    agent, history = two_turns(anthropic)
    for part in (part for message in history for part in message["parts"]):
        part.pop("prefix", None)
    assert run_sync(replace(agent, instructions="Other."), "And?", history=history).ok


def test_another_accounts_thinking_is_rejected_only_once(anthropic):
    agent, history = two_turns(anthropic)
    anthropic.account, anthropic.script = "another", in_order(use("page"), "Done.")
    assert run_sync(agent, "And?", history=history).ok
    assert list(map(thoughts_in, anthropic.requests[2:])) == [2, 0, 1]


def test_another_vendors_model_gets_all_of_it_back(anthropic):
    agent, history = two_turns(anthropic, "anthropic:deepseek")
    assert run_sync(agent, "And?", history=[user("Edited."), *history[1:]]).ok
    assert thoughts_in(anthropic.requests[-1]) == 2


def test_an_answer_that_is_all_thinking_is_not_sent_back(anthropic):
    anthropic.script = in_order(Reply([thinking("And")], "max_tokens"), "Done.")
    assert run_sync(Agent("a", model=MODEL), "Go.").output == "Done."


def test_compaction_leaves_room_to_think_and_later_thinking_goes_back(anthropic):
    anthropic.thinks, numbers = 700, iter(range(40))

    def script(body):
        number = next(numbers, None) if tools_of(body) else None
        return "Some notes." if number is None else use("page", number=number)

    anthropic.script = script
    assert run_sync(Agent("a", model=MODEL, tools=[page], context_window=12_000), "Go.").ok
    assert "Some notes." in anthropic.requests[-1]["messages"][0]["content"][0]["text"]
    assert max(map(thoughts_in, anthropic.requests[-6:])) > 0


def test_forks_keep_it_and_a_handoff_leaves_it_out(anthropic):
    agent, history = two_turns(anthropic)
    assert run_sync(fork(agent, n=2, choose="all"), "And?", history=history).ok
    assert list(map(thoughts_in, anthropic.requests[2:])) == [2, 2]

    first = Agent("a", model=MODEL, tools=[handoff(Agent("b", model=MODEL), history=True)])
    anthropic.script = in_order(use("handoff_to_b", prompt="Yours."), "Done.")
    assert run_sync(first, "Go.").ok and thoughts_in(anthropic.requests[-1]) == 0


@pytest.mark.parametrize(("file", "kept"), [("a", 2), ("AGENTS.md", 0)])
def test_a_repair_keeps_it_unless_the_guide_changed(cli, anthropic, file, kept):
    write = [use("write", path=path, content="Text.") for path in (file, "mended")]
    anthropic.script = by_task(a=[write[0], "Done.", write[1], "Mended."])
    ran = cli.run({"a": {"prompt": "Do."}}, check=f"test ! -e {file} || test -e mended")
    assert ran.statuses == {"a": "merged"} and thoughts_in(anthropic.requests[2]) == kept


def test_a_resumed_planner_keeps_it_though_files_were_added(cli, anthropic):
    tasks = [{"id": "a", "prompt": "A."}, {"id": "b", "prompt": "B.", "needs": ["a"]}]
    write = [use("write", path=path, content="Text.") for path in "ab"]
    scripts = {"planner": [use("run_plan", tasks=tasks), "All in."], "a": [write[0], "Done."]}
    anthropic.script = by_task(**scripts, b=[Rejection(401, "authentication_error")])
    assert cli("run", "Goal.", "--check", "true", "--verify", "off", "--yes").code == 1
    anthropic.script = by_task(**scripts, b=[write[1], "Done."])
    assert cli("resume").code == 0
    assert (speaker_of(last := anthropic.requests[-1]), thoughts_in(last)) == ("planner", 1)
