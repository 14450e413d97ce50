import json
import sys
from pathlib import Path

import anyio
import pytest

from braidwork import Agent, Budget, UserError, mcp_tools, run
from braidwork.testing import ScriptedModel, call
from tests.support.processes import is_alive
from tests.support.workers import results_in

pytestmark = pytest.mark.anyio
SERVER = (sys.executable, Path(__file__).with_name("mcp_server.py"))


async def using(tools, *calls, **options):
    agent = Agent("a", model=ScriptedModel([list(calls), "Done."]), tools=tools)
    return await run(agent, "Go.", **options)


async def about(tools):
    return json.loads(results_in((await using(tools, call("about"))).history)[0]["text"])


async def test_an_agent_calls_a_servers_tools():
    async with mcp_tools(*SERVER, prefix="my_") as tools:
        calls = [
            call("my_math_add", a=1, b=2),
            call("my_fail"),
            call("my_picture"),
            call("my_photo"),
        ]
        added, failed, damaged, photo = results_in((await using(tools, *calls)).history)

    assert (tools[0].description, tools[0].schema["required"]) == ("Add two numbers.", ["a", "b"])
    assert [tool.writes for tool in tools[:2]] == [False, True]
    assert (added["text"], added["is_error"]) == ("3", False)
    assert failed["is_error"] and "No such row." in failed["text"]
    assert damaged["text"].startswith("[image left out: ") and "images" not in damaged
    assert (photo["text"], photo["images"][0]["media_type"]) == ("[image, 3x2]", "image/png")
    late = await using(tools, calls[0])
    assert late.stop == "blocked" and "only inside `async with mcp_tools`" in late.error


async def test_the_server_sees_no_model_key_and_ends_with_a_block_that_raises(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "dummy-key")
    with pytest.raises(KeyError):
        async with mcp_tools(*SERVER, env={"TABLE": "orders"}) as tools:
            server = await about(tools)
            assert is_alive(server["pid"])
            raise KeyError
    assert server["env"]["TABLE"] == "orders" and "dummy-key" not in server["env"].values()
    assert not is_alive(server["pid"])


async def test_a_hung_call_is_cancelled_and_the_server_ends_with_a_cancelled_block():
    with anyio.CancelScope() as scope:
        async with mcp_tools(*SERVER) as tools:
            hung = await using(tools, call("hang"), budget=Budget(seconds=0.2))
            server = await about(tools)
            scope.cancel()
            await anyio.sleep_forever()
    assert hung.stop == "timeout" and scope.cancelled_caught and not is_alive(server["pid"])


async def test_output_that_misses_its_schema_is_an_error_of_that_call_alone():
    async with mcp_tools(*SERVER) as tools:
        result = await using(tools, call("misshapen"))
    (told,) = results_in(result.history)
    assert result.ok and told["is_error"] and "Invalid structured content" in told["text"]


async def test_a_server_that_dies_blocks_the_agent():
    async with mcp_tools(*SERVER) as tools:
        result = await using(tools, call("crash"))
    assert result.stop == "blocked" and "server behind crash has ended" in result.error


@pytest.mark.parametrize(
    "command",
    [["no such program"], [sys.executable, "-c", "pass"], ["sh", "-c", "cat >/dev/null; true"]],
)
async def test_a_server_that_does_not_start_is_said_plainly(command):
    with pytest.raises(UserError, match="did not start"):
        async with mcp_tools(*command, timeout=0.3):
            pass
