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

from braidwork.core.errors import UserError
from braidwork.core.messages import ToolCall
from braidwork.core.storable import NotStorable, decode, encode, snapshot

Question = tuple[str, ToolCall]
"""A worker's name, and the call that it asked about."""


class Diverged(UserError):
    def __init__(self, cause: str = "It gives a worker another task than before.") -> None:
        hint = (
            "Resume with the same workers and `deps`, and keep times and random ids out of tasks."
        )
        super().__init__(
            f"The run cannot find its way back to the waiting call. {cause}", hint=hint
        )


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
    question: Question | None = None
    """Set on an approval that got no answer."""
    unanswered: UserError | None = None
    """The error of such an approval, here or in a part that has not ended in spite of it."""
    unclaimed: list[Step] = field(default_factory=list)
    """Its parts from before the pause, until each is entered again."""
    was_waiting: bool = False
    is_resumed: bool = False

    @property
    def outcome(self) -> Any:
        return snapshot(self.outcomes[0])

    @property
    def has_ended(self) -> bool:
        return bool(self.outcomes) and not self.blocked

    def restored(self) -> Any:
        """Its state from before a pause, or None. It is given only once."""
        state, self.is_resumed = self.state if self.is_resumed else None, False
        return state

    def end(self, *outcomes: object, blocked: bool = False) -> None:
        self.outcomes, self.blocked = outcomes, blocked
        if self.parts is not None:
            with suppress(RecursionError):  # a value that holds itself cannot be stored anyway
                self.outcomes = snapshot(outcomes)

    def checkpoint(self, state: object) -> None:
        """Go on from this state after a pause. The parts so far are no longer needed."""
        self.state, self.unclaimed = state, []
        if self.parts:
            self.parts = []

    def part(self, key: tuple[object, ...]) -> Step:
        if self.parts is None:
            return Step(key)
        if found := self.unclaimed and self._claim(digest(key)):
            self.unclaimed.remove(found)
        self.parts.append(found or Step(key, []))
        return self.parts[-1]

    def _claim(self, key: str) -> Step | None:
        if found := next((one for one in self.unclaimed if one.key == key), None):
            return found
        waiting = [one for one in self.unclaimed if one.was_waiting and one.unclaimed]
        if self.call_id and len(waiting) == 1 == len(self.unclaimed):
            return waiting[0]  # the call is the same, even if its defaults are not
        # Until a waiting call has been answered, there is no reason to do anything new.
        if waiting and self.is_resumed and not any(one.was_waiting for one in self.parts or ()):
            raise Diverged
        return None

    def dump(self, questions: list[Question], *, is_past: bool = False) -> dict[str, Any]:
        """Return it as JSON, and add the calls that wait to `questions`.

        Inside a step that has ended, as in a fork that another copy won, nothing waits any more.
        """
        key = self.key if isinstance(self.key, str) else digest(self.key)
        if is_past := is_past or self.has_ended:
            for outcome in self.outcomes:
                with suppress(NotStorable, RecursionError):
                    return {"key": key, "outcome": encode(outcome)}
        before = len(questions)
        if self.question and not is_past:
            questions.append(self.question)
        parts = [
            one.dump(questions, is_past=is_past) for one in (*self.unclaimed, *(self.parts or ()))
        ]
        waits = len(questions) > before
        return {"key": key, "state": encode(self.state), "parts": parts, "waits": waits}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Step:
        if "outcome" in stored:
            return cls(stored["key"], [], outcomes=(decode(stored["outcome"]),))
        step = cls(stored["key"], [], state=decode(stored["state"]), is_resumed=True)
        step.unclaimed, step.was_waiting = list(map(cls.load, stored["parts"])), stored["waits"]
        return step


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
        parent = self.current
        token = self._current.set(step := parent.part(key))
        try:
            yield step
        finally:
            self._current.reset(token)
            if step.unanswered and not step.has_ended:
                parent.unanswered = step.unanswered


def digest(key: tuple[object, ...]) -> str:
    return hashlib.sha256(json.dumps(key, default=repr).encode()).hexdigest()[:16]
