"""`braidwork mcp`, with the SDK's own client."""

import os
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

from braidwork.core.text import count_tokens
from tests.support.cli import Terminal

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def connected(repo, *flags):
    args = ["-m", "braidwork", "mcp", "-C", str(repo.path), *flags]
    server = StdioServerParameters(command=sys.executable, args=args, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return "ERROR " * result.is_error + result.content[0].text

        call.tools = [tool.name for tool in (await client.list_tools()).tools]
        yield call


async def until(call, words):
    with anyio.fail_after(60):
        while words not in (said := await call("status")):
            await anyio.sleep(0.1)
    return said


async def test_an_agent_starts_steers_and_reviews_a_run(repo):
    async with connected(repo, "--check", "test ! -e bad") as call:
        assert call.tools == ["run_plan", "status", "review", "add", "tell", "drop", "stop"]
        tasks = [{"id": "big", "command": "seq 50000 > big"}, {"id": "slow", "command": "sleep 99"}]
        assert "has started" in await call("run_plan", tasks=tasks)
        await until(call, "big: merged")
        await call("drop", task="slow")
        await until(call, "is done, and its check is passed")

        await call("add", task="bad", command="touch bad")  # which resumes the run
        assert "bad: check_failed" in await until(call, "is partial")
        assert "Held tasks" in await call("review")
        assert count_tokens(await call("review", task="big")) <= 8000
        assert "Did you mean 'big'?" in await call("tell", task="bigg", message="Hello.")
        assert (await call("run_plan", tasks=[{"id": "x", "check": "true"}])).startswith("ERROR")
        assert "is partial" in await call("stop")
    assert repo.files("main") == ["README.md"]


async def test_a_change_that_is_stored_is_no_error_and_nothing_is_said_to_run(repo):
    async with connected(repo) as call:
        await call("run_plan", tasks=[{"id": "a", "command": "touch a"}])
        await until(call, "is done")
        said = await call("tell", task="a", message="Do more.")
        assert said.startswith("That is saved") and "ANTHROPIC_API_KEY" in said
        assert "running" not in await call("status")


async def test_a_repositorys_commands_run_only_once_the_user_has_confirmed_them(
    cli, repo, tmp_path
):
    repo.commit({"braidwork.toml": f"check = 'touch {tmp_path}/ran'"})
    async with connected(repo) as call:
        tasks = [{"id": "a", "command": "touch a"}]
        assert "has not confirmed" in await call("run_plan", tasks=tasks)
        assert "There is no run" in await call("status") and not (tmp_path / "ran").exists()

        terminal = Terminal(cli, "mcp")
        terminal.read_until("Allow that")
        terminal.type("y")
        assert terminal.finish().code == 0
        await call("run_plan", tasks=tasks)
        await until(call, "is done, and its check is passed")
