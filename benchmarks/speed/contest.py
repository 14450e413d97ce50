"""Runs a script of contenders/ in a process of its own, and gives what its work cost."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.contenders import work
from benchmarks.speed.figures import clean_environment, peer
from tests.support import anthropic_server, openai_server

SDKS = ("anthropic==2.25.0", "openai==3.76.1")
PINS = {
    "openai-agents": ("openai-agents==0.28.0", "openai==3.76.1"),
    "pydantic-ai": ("pydantic-ai-slim[anthropic,openai]==2.82.0", *SDKS),
    "langgraph": (
        "langgraph==1.3.6",
        "langchain==1.7.1",
        "langchain-anthropic==1.9.3",
        "langchain-openai==1.8.11",
        *SDKS,
    ),
    "sdk": SDKS,
}


@dataclass(frozen=True)
class Cost:
    ms: float
    """Of CPU, for each model call."""
    peak_mb: float
    """Of the whole process."""


def title_of(name: str) -> str:
    return f"{name} {PINS[name][0].partition('==')[2]}"


def cost_of(name: str, route: str, agents: int, turns: int) -> Cost:
    return Cost(**_run(name, route, agents, turns))


def allocated_mb(agents: int, turns: int) -> float:
    """The peak of what our work allocates. A process's size is too coarse to show its growth."""
    return _run("braidwork", "in-process", agents, turns, "allocated")


def _run(name: str, route: str, agents: int, turns: int, *flags: str) -> Any:
    python = sys.executable if name == "braidwork" else peer(name, *PINS[name]) / "python"
    script = Path(work.__file__).with_name(f"with_{name.replace('-', '_')}.py")
    with tempfile.TemporaryDirectory() as home, _served(route, agents * turns) as variables:
        printed = subprocess.check_output(
            [python, script, route, str(agents), str(turns), *flags],
            env=clean_environment(Path(home)) | variables,
            cwd=home,
        )
    return json.loads(printed.splitlines()[-1])


@contextmanager
def _served(route: str, calls: int) -> Iterator[dict[str, str]]:
    """The variables that lead an SDK to a server in this process, whose CPU is not counted."""
    if route == "in-process":
        yield {}
        return
    if route == "openai":
        server, key, path = openai_server.OpenAIServer(), openai_server.KEY, "/v1"
    else:
        server, key, path = anthropic_server.AnthropicServer(), anthropic_server.KEY, ""
    server.script = _count_down
    with server:
        yield {f"{route.upper()}_BASE_URL": server.url + path, f"{route.upper()}_API_KEY": key}
    if len(server.requests) < calls or not all(body.get("stream") for body in server.requests):
        raise RuntimeError(f"The contender did not stream {calls} calls from the server.")


def _count_down(body: dict) -> object:
    last = body["messages"][-1]["content"]
    while not isinstance(last, str):  # each client nests the text in its own way
        last = last[-1].get("text") or last[-1]["content"]
    if int(last) > 1:
        return [work.SAID, anthropic_server.use("count_down", number=int(last))]
    return work.ANSWER
