"""Independent tool steps: planned at once and run side by side, beside one step for each turn."""

import json
import time

import anyio

from benchmarks.speed.figures import Figure
from braidwork import Agent, Worker, plan_then_execute, run_sync
from braidwork.testing import ScriptedModel, call

PAGES = range(1, 9)
LATENCY = 0.3
"""Seconds, for each model call and each tool call."""


def measure() -> list[Figure]:
    steps = [{"id": f"E{page}", "tool": "fetch", "arguments": {"page": page}} for page in PAGES]
    planner = Agent("planner", model=_slow_model(json.dumps({"steps": steps}), "Done."))
    calls = [call("fetch", page=page) for page in PAGES]
    react = Agent("react", model=_slow_model(*calls, "Done."), tools=[fetch])
    planned, one_by_one = _seconds(plan_then_execute(planner, [fetch])), _seconds(react)
    work = f"{len(PAGES)} independent tool steps, by plan-then-execute"
    return [
        Figure(work, "braidwork's ReAct loop, one by one", planned, one_by_one, "s", rival=True)
    ]


async def fetch(page: int) -> str:
    """Give a page's text."""
    await anyio.sleep(LATENCY)
    return f"Page {page}."


def _slow_model(*replies: object) -> ScriptedModel:
    remaining = iter(replies)

    async def reply(request: object) -> object:
        await anyio.sleep(LATENCY)
        return next(remaining)

    return ScriptedModel(reply)


def _seconds(worker: Worker) -> float:
    started = time.monotonic()
    result = run_sync(worker, "Read the pages.")
    seconds = time.monotonic() - started
    parts = (part for message in result.history for part in message["parts"])
    fetched = [part["text"] for part in parts if part["type"] == "tool_result"]
    if not result.ok or fetched != [f"Page {page}." for page in PAGES]:
        raise RuntimeError(f"{worker.name} did not do the work: {result.error or fetched}")
    return seconds
