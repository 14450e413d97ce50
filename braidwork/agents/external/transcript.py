"""Converts an external agent's output into events, history messages and budget charges."""

import math
import re
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import anyio

from braidwork.agents.meter import BYTES_PER_TOKEN
from braidwork.agents.prices import Price, cost_of
from braidwork.core.context import Context
from braidwork.core.errors import OutOfTurns, Stop
from braidwork.core.events import Notice, TextDelta, ToolStarted
from braidwork.core.messages import Opaque, assistant
from braidwork.core.text import clip, one_line
from braidwork.core.usage import Usage

KEPT_TOKENS = 25_000
BLOCKING_STATUSES = (401, 402, 403, 429)
"""The HTTP statuses that mean a wrong key or a spent quota."""
EXIT_SECONDS = 10
"""How long a program may take to exit, after it has reported its result."""
ACCOUNT_ERROR = re.compile(
    r"(?i)(status|error):? 40[123]\b|unauthori[sz]ed|authenticat|api.?key|not logged in"
    r"|(log|sign) ?in again|usage limit|quota|credit balance|out of credits|rate.?limit"
    r"|too many requests"
)


@dataclass
class Session:
    id: str
    folder: str
    charged: Usage = field(default_factory=Usage)
    """The total over all starts of the session. Some programs report only this total."""


@dataclass
class Transcript:
    """Records one start of a program."""

    ctx: Context
    provider: str
    folder: str
    prices: dict[str, Price]
    model: str | None
    session: Session | None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancelling this scope ends the program."""
    answer: str = ""
    stop: Stop | None = None
    """None until the program has reported a result, or has been stopped."""
    error: str = ""
    resets_at: float | None = None
    """When the spent quota resets, as a Unix time."""
    share_spent: bool = False
    """Whether the program stopped by itself at the dollars that this start was given."""
    charged: Usage = field(default_factory=Usage)
    calls: int = 0
    _characters: int = 0
    _unpriced: bool = False
    _open: dict[str, tuple[str, dict[str, Any], float]] = field(default_factory=dict)

    @property
    def did_work(self) -> bool:
        return bool(self.answer or self.calls or self.charged.tokens)

    @property
    def session_usage(self) -> Usage:
        return self.charged + (self.session.charged if self.session else Usage())

    def start_session(self, session: str) -> None:
        if not self.session or self.session.id != session:
            self.session = Session(session, self.folder)
            self._store_session()

    def stream_text(self, text: str) -> None:
        self.ctx.emit(TextDelta(self.ctx.span, clip(text, KEPT_TOKENS)))

    def add_text(self, text: str, *, streamed: bool = False) -> None:
        if text.strip():
            self.answer = clip(text, KEPT_TOKENS)
            self._characters += len(self.answer)
            if not streamed:
                self.stream_text(text)
            self.ctx.remember(assistant(self.answer))

    def tool_started(self, id: str, name: str, arguments: dict[str, Any]) -> None:
        if id not in self._open:
            self.calls += 1
            self._open[id] = name, arguments, time.monotonic()
            self.ctx.emit(ToolStarted(self.ctx.span, name, arguments, id))

    def tool_ended(self, id: str, output: str, *, failed: bool) -> None:
        if id in self._open:
            name, arguments, started = self._open.pop(id)
            self._characters += len(output := clip(output, KEPT_TOKENS))
            self.ctx.trace_turn(
                "tool_error" if failed else "tool_use",
                tool_name=name,
                input=arguments,
                output=output,
                seconds=time.monotonic() - started,
                call_id=id,
            )

    def notice(self, text: str) -> None:
        self.ctx.emit(Notice(self.ctx.span, text))

    def charge(self, usage: Usage) -> None:
        """Charge the budget. If the program gave no cost, use the model's price when known."""
        if usage.cost_usd is None and usage.tokens and self.model:
            usage = replace(usage, cost_usd=cost_of(usage, self.model, self.prices.get(self.model)))
        self.charged += usage
        self.ctx.charge(usage)

    def charge_estimate(self, usage: Usage) -> None:
        """Charge a model call at list price, until `reconcile` gets the program's own total."""
        cost = self.model and cost_of(usage, self.model, self.prices.get(self.model))
        if not cost and usage.input_tokens and not self._unpriced:
            # Hold back one token. If no total comes, `close` charges it with no price, which
            # marks the total cost as unknown.
            self._unpriced, usage = True, replace(usage, input_tokens=usage.input_tokens - 1)
        self.charge(replace(usage, cost_usd=cost or 0.0))

    def reconcile(self, total: Usage, *, whole_session: bool = False) -> None:
        """Charge the difference between the program's own total and what was charged so far."""
        paid = self.session_usage if whole_session else self.charged
        counts = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
        rest: dict[str, Any] = {
            name: max(getattr(total, name) - getattr(paid, name), 0) for name in counts
        }
        cost = None if total.cost_usd is None else total.cost_usd - (paid.cost_usd or 0)
        self._unpriced = False
        self.charge(Usage(**rest, cost_usd=cost, turns=total.turns))

    def enforce_limits(self, turns: int = 0, max_turns: int = 0) -> None:
        """Stop the program, which is about to call its model again, if a limit is reached."""
        reached = OutOfTurns(max_turns) if 0 < max_turns <= turns else self.ctx.account.exhausted()
        if reached:
            self.halt(reached.stop, reached.cause)

    def end(self, stop: Stop = "done", error: str = "") -> None:
        """Record the result, and give the program EXIT_SECONDS to save its session and exit."""
        if not self.scope.cancel_called:
            self.stop, self.error = stop, one_line(error, 500)
            self.scope.deadline = min(self.scope.deadline, anyio.current_time() + EXIT_SECONDS)

    def reopen(self) -> None:
        """Undo `end`, because the program has started another step."""
        if not self.scope.cancel_called:
            self.stop, self.scope.deadline = None, math.inf

    def fail(self, error: str) -> None:
        self.end("blocked" if ACCOUNT_ERROR.search(error[:2_000]) else "failed", error)

    def halt(self, stop: Stop, error: str) -> None:
        self.end(stop, error)
        self.scope.cancel()

    def close(self, prompt: str) -> None:
        """Charge any unreported usage and store the session, however the program ended."""
        if self._unpriced:
            self.ctx.charge(Usage(1, estimated=True))
        elif self.did_work and not self.charged.tokens:
            sizes = (size // BYTES_PER_TOKEN for size in (len(prompt), self._characters))
            self.charge(Usage(next(sizes), next(sizes), estimated=True))
        if self.session:
            self.session = Session(self.session.id, self.folder, self.session_usage)
            self._store_session()

    def _store_session(self) -> None:
        assert self.session
        part = Opaque(type="opaque", provider=self.provider, block=asdict(self.session))
        self.ctx.remember({"role": "assistant", "parts": [part]})


def session_in(ctx: Context, provider: str) -> Session | None:
    """Return the provider's latest session in the history."""
    for message in reversed(ctx.history):
        for part in message["parts"]:
            if part["type"] == "opaque" and part["provider"] == provider:
                block = part["block"]
                return Session(block["id"], block["folder"], Usage(**block["charged"]))
    return None
