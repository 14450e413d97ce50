"""The work that every contender does, and how it is measured.

An agent's prompt is a number. The model passes the last number that it read to the tool, which
gives back one less, and at 1 the model answers. So a prompt of N makes N model calls.

    python with_NAME.py in-process|openai|anthropic AGENTS TURNS [allocated]
"""

import asyncio
import gc
import json
import re
import sys
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import fmean

INSTRUCTIONS = "Count down to 1."
SAID, ANSWER = "Counting down.", "Done."
MODELS = {"openai": "gpt-4.1", "anthropic": "claude-sonnet-5-5"}
MAX_TURNS, MAX_OUTPUT_TOKENS = 2_000, 16_000
CONNECTIONS = 64
"""Agents at work at once over HTTP, since the SDKs' pools slow down with many more."""
LEAST_SECONDS = 1.5

counted = 0


async def count_down(number: int) -> str:
    """Give the number before this one."""
    global counted
    counted += 1
    return str(number - 1)


async def think(last_read: str) -> int | None:
    """The in-process model: the number to call the tool with, or None to answer."""
    await asyncio.sleep(0)  # as a real call does, it lets the other agents run
    return int(last_read) if int(last_read) > 1 else None


def route() -> str:
    return sys.argv[1]


async def side_by_side(agent: Callable[[str], Awaitable[str]], agents: int, turns: int) -> list:
    places = asyncio.Semaphore(agents if route() == "in-process" else CONNECTIONS)

    async def one() -> str:
        async with places:
            return await agent(str(turns))

    return await asyncio.gather(*(one() for _ in range(agents)))


def measure(run: Callable[[int, int], Awaitable[list]]) -> None:
    """Print what `run(agents, turns)` costs. It gives the agents' answers."""
    agents, turns = int(sys.argv[2]), int(sys.argv[3])

    async def work() -> None:
        global counted
        counted = 0
        answers = await run(agents, turns)
        if answers != [ANSWER] * agents or counted != agents * (turns - 1):
            sys.exit(f"The work was not done: {counted} tool calls, and answers {set(answers)}.")

    async def main() -> object:
        await run(1, 3)  # whatever is imported or built on first use
        gc.collect()
        return await (_allocated(work) if "allocated" in sys.argv else _cost(work, agents * turns))

    print(json.dumps(asyncio.run(main())))


async def _cost(work: Callable[[], Awaitable[None]], calls: int) -> dict[str, float]:
    seconds, peaks = [], []
    # Short work is done again. The mean counts: the least would favour whoever has more rounds.
    while sum(seconds) < LEAST_SECONDS:
        started = time.process_time()
        await work()
        seconds.append(time.process_time() - started)
        peaks.append(_peak_megabytes())
        gc.collect()
    return {"ms": 1000 * fmean(seconds) / calls, "peak_mb": peaks[0]}


def _peak_megabytes() -> float:
    # Not getrusage, whose peak starts from that of the parent process.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


async def _allocated(work: Callable[[], Awaitable[None]]) -> float:
    tracemalloc.start()
    await work()
    return tracemalloc.get_traced_memory()[1] / 2**20
