"""A record of what a run has done, so that one that blocks on an approval can go on elsewhere.

A resumed run starts again from its top. Each step that had ended gives its stored outcome at once,
so any pattern, the user's own too, finds its way back to the call that waits.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from braidwork.core.messages import ToolCall
from braidwork.core.storable import NotStorable, decode, encode


@dataclass(eq=False, slots=True)
class Step:
    """A worker's span, a tool call, an approval, or a part of a pattern."""

    key: tuple[object, ...] | str
    """Tells it from its siblings. Only a digest is stored."""
    parts: list[Step] | None = None
    """None where nothing is recorded."""
    call_id: str | None = None
    """Set if it is a tool call."""
    state: Any = None
    """What its owner needs in order to go on from the middle."""
    outcomes: tuple[Any, ...] = ()
    """Set when it ends: its outcome, and then simpler forms, in case that cannot be stored."""
    blocked: bool = False
    waiting: ToolCall | None = None
    """The call that it asked about, if it got no answer."""
    unclaimed: list[Step] = field(default_factory=list)
    """Its parts from before the pause, until each is entered again."""
    is_resumed: bool = False

    def restored(self) -> Any:
        """Its state from before a pause, or None. It is given only once."""
        state, self.is_resumed = self.state if self.is_resumed else None, False
        return state

    def end(self, *outcomes: object, blocked: bool = False) -> None:
        self.outcomes, self.blocked = outcomes, blocked

    def checkpoint(self, state: object) -> None:
        """Go on from this state after a pause. The parts so far are no longer needed."""
        self.state, self.unclaimed = state, []
        if self.parts:
            self.parts = []

    def part(self, key: tuple[object, ...]) -> Step:
        if self.parts is None:
            return Step(key)
        wanted = self.unclaimed and digest(key)
        if found := next((one for one in self.unclaimed if one.key == wanted), None):
            self.unclaimed.remove(found)
        self.parts.append(found or Step(key, []))
        return self.parts[-1]

    def dump(self, waiting: list[ToolCall], *, is_past: bool = False) -> dict[str, Any]:
        """Return it as JSON, and add the calls that wait to `waiting`.

        Inside a step that has ended, as in a fork that another copy won, nothing waits any more.
        """
        key = self.key if isinstance(self.key, str) else digest(self.key)
        if self.outcomes and (is_past or not self.blocked):
            is_past = True
            for outcome in self.outcomes:
                with suppress(NotStorable, RecursionError):
                    return {"key": key, "outcome": encode(outcome)}
        if self.waiting and not is_past:
            waiting.append(self.waiting)
        parts = [
            one.dump(waiting, is_past=is_past) for one in (*self.unclaimed, *(self.parts or ()))
        ]
        return {"key": key, "state": encode(self.state), "parts": parts}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Step:
        if "outcome" in stored:
            return cls(stored["key"], [], outcomes=(decode(stored["outcome"]),))
        parts = [cls.load(part) for part in stored["parts"]]
        return cls(
            stored["key"], [], state=decode(stored["state"]), unclaimed=parts, is_resumed=True
        )


class Steps:
    """Knows which step each task of one run is in."""

    def __init__(self) -> None:
        self.root = Step(())
        self._current: ContextVar[Step] = ContextVar("step")

    @property
    def current(self) -> Step:
        return self._current.get(self.root)

    @contextmanager
    def enter(self, *key: object) -> Iterator[Step]:
        """Begin a part of the current step. If it has `outcomes`, it ended before the pause."""
        token = self._current.set(step := self.current.part(key))
        try:
            yield step
        finally:
            self._current.reset(token)


def digest(key: tuple[object, ...]) -> str:
    return hashlib.sha256(json.dumps(key, default=repr).encode()).hexdigest()[:16]
