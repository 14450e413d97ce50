"""Tries tools, thinking, caching, resuming and compaction on a real model, for a few cents."""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace

from braidwork.agents.agent import Agent
from braidwork.agents.compaction import MARK, Abridgement
from braidwork.agents.prices import cost_of
from braidwork.core.budget import Budget
from braidwork.core.events import Event, Notice
from braidwork.core.messages import Message, assistant, user
from braidwork.core.running import run
from braidwork.core.usage import Usage
from braidwork.core.worker import Result

MOST_TOKENS, MOST_DOLLARS = 100_000, 0.50
"""Ceilings for the whole check. A call reserves its worst case, and uses far less."""
PADDING = "".join(f"Locker {number} is on floor {number % 7}.\n" for number in range(600))
"""Providers cache only a prefix of a few thousand tokens or more."""
PUZZLE = (
    "My locker's number is the smallest one above 100 that leaves 2 when divided by 7, and 3 when "
    "divided by 11. Work it out, look up that locker's code, and answer with the code."
)


@dataclass(frozen=True)
class Outcome:
    name: str
    worked: bool | None
    """None if the model or its server gave no way to tell."""
    detail: str


@dataclass
class ModelCheck:
    agent: Agent
    usage: Usage = field(default_factory=Usage)
    _code: str = field(default_factory=lambda: str(100_000 + secrets.randbelow(900_000)))
    _notices: list[str] = field(default_factory=list)

    async def outcomes(self) -> AsyncIterator[Outcome]:
        def look_up_code(locker: int) -> str:
            """Look up the code of a locker."""
            return self._code

        agent = replace(self.agent, instructions=PADDING, tools=[look_up_code])
        first = await self._run(agent, PUZZLE, [])
        yield self._judge("tools", first, "it called a tool and used the result")
        if not first.ok:
            return
        stored = json.loads(json.dumps(first.history))
        again = await self._run(agent, "Say the code again.", stored)
        changed = replace(agent, instructions="Answer briefly.")
        moved = await self._run(changed, "Say the code once more.", again.history)
        if not _has_thinking(first.history):
            yield Outcome("thinking", None, "the model sent none; try a higher --effort")
        else:
            yield self._judge("thinking", again, "it thought, and took its thinking back")
        if read := (first.usage + again.usage).cache_read_tokens:
            yield Outcome("caching", True, f"{read:,} tokens were read from the cache")
        else:
            yield Outcome("caching", None, "the server reported no tokens read from a cache")
        resumed = moved if again.ok else again
        yield self._judge("resume", resumed, "a stored history went on, with new instructions too")
        yield await self._compaction(changed, moved.history)

    async def _compaction(self, agent: Agent, history: list[Message]) -> Outcome:
        chat = [user(f"Please note: {PADDING[:600]}"), assistant("Noted.")] * 30
        self._notices.clear()
        small = replace(agent, context_window=8_000, max_output_tokens=2_000)
        result = await self._run(small, "What was my locker's code?", [*history, *chat])
        no_summary = any("no summary" in notice for notice in self._notices)
        if result.ok and (no_summary or not Abridgement.marked_in(result.history).summary):
            return Outcome("compaction", False, "the model wrote no summary")
        return self._judge("compaction", result, "it summarised old turns, and went on")

    async def _run(self, agent: Agent, prompt: str, history: list[Message]) -> Result:
        name = agent.model if isinstance(agent.model, str) else agent.model.name
        priced = cost_of(Usage(), name, agent.price) is not None
        usd = max(MOST_DOLLARS - (self.usage.cost_usd or 0), 1e-6) if priced else None
        budget = Budget(max(MOST_TOKENS - self.usage.tokens, 1), usd, turns=8, seconds=600)
        result = await run(agent, prompt, history=history, budget=budget, on_event=self._note)
        self.usage += result.usage
        return result

    def _note(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._notices.append(event.text)

    def _judge(self, name: str, result: Result, success: str) -> Outcome:
        if not result.ok:
            return Outcome(name, False, result.error or result.stop)
        if self._code not in result.output:
            return Outcome(name, None, "the server took every request, but the answer was wrong")
        return Outcome(name, True, success)


def _has_thinking(history: list[Message]) -> bool:
    parts = (part for message in history for part in message["parts"])
    own = (part["block"] for part in parts if part["type"] == "opaque" and part["provider"] != MARK)
    return any(
        sign in json.dumps(block) for block in own for sign in ("think", "thought", "reason")
    )
