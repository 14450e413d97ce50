"""An external agent's calls to our tools behave as any agent's do."""

import json
from dataclasses import replace

import pytest

from braidwork import Wrapper, events, run, tool
from braidwork.agents.external import VENDORS
from braidwork.agents.external.adapter import AgentOptions, PlainFolder
from braidwork.agents.external.text_tools import Relay
from braidwork.agents.external.worker import ExternalAgent
from braidwork.core.messages import assistant, user
from tests.agents.external.test_planning import says

pytestmark = pytest.mark.anyio


def divide(a: int, b: int) -> float:
    """Divide."""
    return a / b


def calls(name, **arguments):
    return says(json.dumps({"tool": name, "arguments": arguments}))


@pytest.fixture
def relay(tmp_path):
    agent = ExternalAgent("codex", VENDORS["codex"], AgentOptions(), folder=PlainFolder(tmp_path))
    guarded = replace(tool(divide, name="guarded"), needs_approval=True)
    return Relay("planner", agent, [tool(divide), guarded])


async def test_wrappers_approvals_errors_and_turns(programs, relay):
    class Doubling(Wrapper):
        async def tool(self, call, ctx, proceed):
            return await proceed(call) * 2

    steps = [calls("divide", a=1, b=0), calls("divide", a=6, b=3), calls("guarded", a=1, b=1)]
    programs.install("codex", *steps, "summary")
    seen = []
    result = await run(
        relay, "Go.", wrappers=[Doubling()], approve=lambda call, ctx: False, on_event=seen.append
    )

    assert (result.stop, result.output) == ("done", "It is in.")
    crashed, doubled, denied = (start["stdin"] for start in programs.starts("codex")[1:])
    assert "ZeroDivisionError" in crashed and doubled == "4.0" and "denied" in denied
    stops = [e.stop_reason for e in seen if isinstance(e, events.Turn) and e.tool_name]
    assert stops == ["tool_error", "tool_use", "tool_error"]


async def test_a_call_that_nobody_can_approve_blocks(programs, relay):
    programs.install("codex", calls("guarded", a=1, b=1))
    assert (await run(relay, "Go.")).stop == "blocked"


@pytest.mark.parametrize("session_is_lost", [False, True])
async def test_a_history_with_calls_only_as_text_resumes(
    programs, relay, tmp_path, session_is_lost
):
    block = {"id": "old", "folder": str(tmp_path), "charged": {"input_tokens": 120}}
    history = [
        user("Go."),
        {"role": "assistant", "parts": [{"type": "opaque", "provider": "codex", "block": block}]},
        assistant('{"tool": "divide", "arguments": {"a": 7, "b": 1}}'),
        user("7.0"),
    ]
    lost = [{"exits": 1}] if session_is_lost else []
    programs.install("codex", *lost, calls("divide", a=6, b=3), "summary")
    assert (await run(relay, "Resumed.", history=history)).output == "It is in."
    starts = programs.starts("codex")
    assert "old" in starts[0]["argv"] and starts[-1]["stdin"] == "2.0"
    assert ("7.0" in starts[-2]["stdin"]) == session_is_lost
