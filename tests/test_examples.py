"""Every example, and every Python block in the docs, runs as a program of its own.

A program runs in a fresh git repository, with both providers pointed at loopback servers that
answer "Done.". It must exit cleanly, and print the line after each `# prints: ` in its source.
"""

import re
import runpy
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import anyio
import httpx2 as httpx
import pytest
import uvicorn
from fastapi import FastAPI
from markdown_it import MarkdownIt

from braidwork import Agent
from tests.support.anthropic_server import Reply, tools_of, turn_of, use
from tests.support.processes import eventually

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BLOCKS = {
    f"{page.relative_to(ROOT)}:{token.map[0] + 1}": token.content
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    for token in MarkdownIt().parse(page.read_text())
    if token.type == "fence" and token.info.split()[:1] in (["python"], ["py"])
}
OVERVIEW = next(code for place, code in BLOCKS.items() if place.startswith("docs/api.md"))


def execute(program, folder):
    ran = subprocess.run([sys.executable, program], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for line in re.findall(r"# prints: (.*)", program.read_text()):
        assert line in ran.stdout.splitlines(), ran.stdout


@contextmanager
def served(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60
            ) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_with_no_key(example, tmp_path):
    execute(example, tmp_path)


@pytest.mark.parametrize("place", BLOCKS)
def test_a_block_in_the_docs_runs(place, tmp_path, repo, anthropic, openai):
    program = tmp_path / "block.py"
    program.write_text(BLOCKS[place])
    execute(program, repo.path)
    assert anthropic.invalid == []


TYPES = """
from typing import assert_type
from braidwork import *

async def check(ctx: Context[int]) -> None:
    assert_type(ctx.deps, int)
    text, either = Agent("a", model="m:n"), Agent("a", model="m:n", output_type=int | list[str])
    assert_type((await run(text, "Go.")).output, str)
    assert_type((await ctx.delegate(guard(fork(either)), "Go.")).output, int | list[str])
    assert_type(run_sync(fork(text, choose="all"), "Go.").output, list[Result[str]])
    assert_type(run_sync(orchestrate(Coder(either)), "Go.").output, Report)
    async with start(text, "Go.") as live:
        assert_type((await live.result()).output, str)
"""


def test_strict_mypy_accepts_the_docs_and_knows_outputs_and_deps(tmp_path):
    for place, code in {**BLOCKS, "known_types": TYPES}.items():
        (tmp_path / f"{re.sub('[^a-z0-9]', '_', place.lower())}.py").write_text(code)
    command = [sys.executable, "-m", "mypy", *tmp_path.glob("*.py"), *EXAMPLES]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


@pytest.mark.parametrize("host", ["trio", "asyncio", "web server"])
def test_the_overview_runs_anywhere(host, anthropic, capsys):
    def script(body):
        if "reader" in tools_of(body):
            return use("handoff_to_legal" if turn_of(body) else "reader", prompt="Clause 4.")
        if "word_count" in tools_of(body) and not turn_of(body):
            return use("word_count", text="Clause 4.")
        return "Read." if tools_of(body) else "Void."

    anthropic.script = script
    names = {}
    exec(OVERVIEW.partition("trio.run(main)")[0], names)
    if host == "web server":
        app = FastAPI()
        app.get("/")(names["main"])
        with served(app) as client:
            assert client.get("/").status_code == 200
    else:
        anyio.run(names["main"], backend=host)
    assert re.fullmatch(r"done Void\. [1-9]\d+ [1-9]\d+\n", capsys.readouterr().out)
    assert anthropic.invalid == []


@pytest.fixture
def chat_server():
    return runpy.run_path(ROOT / "examples/chat_server.py")["next_turn"].__globals__


def test_the_chat_server_streams_and_remembers(chat_server):
    with served(chat_server["app"]) as client:
        assert client.post("/chats/1?message=Hi").text == "That is message 1."
        eventually(lambda: chat_server["chats"])
        assert client.post("/chats/1?message=Again").text == "That is message 3."


def test_the_chat_server_cancels_the_run_when_the_client_leaves(chat_server, anthropic, caplog):
    anthropic.script = lambda body: Reply(["Let me think about it"], fault="hang")
    chat_server["assistant"] = Agent("assistant", model="anthropic:claude-sonnet-5-6")
    with served(chat_server["app"]) as client:
        with client.stream("POST", "/chats/1?message=Hi") as response:
            assert next(response.iter_text()).startswith("Let me")
        result = eventually(lambda: chat_server["chats"].get("1"))
    assert (result.stop, result.usage.estimated) == ("interrupted", True)
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
