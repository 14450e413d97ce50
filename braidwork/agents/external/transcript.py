"""Turns what another agent reports into our events, history and charges."""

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
from braidwork.core.messages import assistant
from braidwork.core.text import clip, one_line
from braidwork.core.usage import Usage

KEPT_TOKENS = 25_000
BLOCKING_STATUSES = (401, 402, 403, 429)
"""Of HTTP: those that mean a wrong key or a spent quota."""
EXIT_SECONDS = 10
"""How long a program may take to exit, once it has said its last word."""
ACCOUNT_TROUBLE = re.compile(
    r"(?i)(status|error):? 40[123]\b|unauthori[sz]ed|authenticat|api.?key|not logged in"
    r"|(log|sign) ?in again|usage limit|quota|credit balance|out of credits|rate.?limit"
    r"|too many requests"
)


@dataclass
class Session:
    id: str
    folder: str
    charged: Usage = field(default_factory=Usage)
    """Over all its runs. Some programs report only such totals."""


@dataclass
class Transcript:
    """Of one start of a program."""

    ctx: Context
    provider: str
    folder: str
    prices: dict[str, Price]
    model: str | None
    session: Session | None
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """The program runs inside it."""
    answer: str = ""
    stop: Stop | None = None
    """None until the program has said how it ended, or has been stopped."""
    error: str = ""
    resets_at: float | None = None
    """When a spent quota comes back."""
    charged: Usage = field(default_factory=Usage)
    calls: int = 0
    _characters: int = 0
    _unpriced: bool = False
    _open: dict[str, tuple[str, dict[str, Any], float]] = field(default_factory=dict)

    @property
    def worked(self) -> bool:
        return bool(self.answer or self.calls or self.charged.tokens)

    @property
    def paid(self) -> Usage:
        """For the whole session."""
        return self.charged + (self.session.charged if self.session else Usage())

    def began(self, session: str) -> None:
        if not self.session or self.session.id != session:
            self.session = Session(session, self.folder)
            self._keep_session()

    def streamed(self, text: str) -> None:
        self.ctx.emit(TextDelta(self.ctx.span, clip(text, KEPT_TOKENS)))

    def said(self, text: str, *, streamed: bool = False) -> None:
        if text.strip():
            self.answer = clip(text, KEPT_TOKENS)
            self._characters += len(self.answer)
            if not streamed:
                self.streamed(text)
            self.ctx.remember(assistant(self.answer))

    def called(self, id: str, name: str, arguments: dict[str, Any]) -> None:
        if id not in self._open:
            self.calls += 1
            self._open[id] = name, arguments, time.monotonic()
            self.ctx.emit(ToolStarted(self.ctx.span, name, arguments))

    def returned(self, id: str, output: str, *, failed: bool) -> None:
        if id in self._open:
            name, arguments, started = self._open.pop(id)
            self._characters += len(output := clip(output, KEPT_TOKENS))
            self.ctx.trace_turn(
                "tool_error" if failed else "tool_use",
                tool_name=name,
                input=arguments,
                output=output,
                seconds=time.monotonic() - started,
            )

    def notice(self, text: str) -> None:
        self.ctx.emit(Notice(self.ctx.span, text))

    def charge(self, usage: Usage) -> None:
        """Where the program gives no cost, the model's price does, if we know it."""
        if usage.cost_usd is None and usage.tokens and self.model:
            usage = replace(usage, cost_usd=cost_of(usage, self.model, self.prices.get(self.model)))
        self.charged += usage
        self.ctx.charge(usage)

    def advance(self, usage: Usage) -> None:
        """Charge for a call whose cost the program will only give at its end, to `settle`."""
        cost = self.model and cost_of(usage, self.model, self.prices.get(self.model))
        if not cost and usage.input_tokens and not self._unpriced:
            # One token is kept back. If no bill comes, it has no price, and so the sum has none.
            self._unpriced, usage = True, replace(usage, input_tokens=usage.input_tokens - 1)
        self.charge(replace(usage, cost_usd=cost or 0.0))

    def settle(self, total: Usage, *, whole_session: bool = False) -> None:
        """Charge what is missing from the program's own total."""
        paid = self.paid if whole_session else self.charged
        counts = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
        rest: dict[str, Any] = {
            name: max(getattr(total, name) - getattr(paid, name), 0) for name in counts
        }
        cost = None if total.cost_usd is None else total.cost_usd - (paid.cost_usd or 0)
        self._unpriced = False
        self.charge(Usage(**rest, cost_usd=cost, turns=total.turns))

    def enforce(self, turns: int = 0, of: int | None = None) -> None:
        """Stop the program, which is about to call its model again, if a limit is reached."""
        reached = OutOfTurns(of) if of and turns >= of else self.ctx.account.exhausted()
        if reached:
            self.halt(reached.stop, reached.cause)

    def end(self, stop: Stop = "done", error: str = "") -> None:
        """The program's last word. It may still have a session to save."""
        if not self.scope.cancel_called:
            self.stop, self.error = stop, one_line(error, 500)
            self.scope.deadline = min(self.scope.deadline, anyio.current_time() + EXIT_SECONDS)

    def reopen(self) -> None:
        """That was not its last word after all."""
        if not self.scope.cancel_called:
            self.stop, self.scope.deadline = None, math.inf

    def fail(self, error: str) -> None:
        self.end("blocked" if ACCOUNT_TROUBLE.search(error[:2_000]) else "failed", error)

    def halt(self, stop: Stop, error: str) -> None:
        self.end(stop, error)
        self.scope.cancel()

    def close(self, prompt: str) -> None:
        """However the program ended, leave the books true."""
        if self._unpriced:
            self.ctx.charge(Usage(1, estimated=True))
        elif self.worked and not self.charged.tokens:
            sizes = (size // BYTES_PER_TOKEN for size in (len(prompt), self._characters))
            self.charge(Usage(next(sizes), next(sizes), estimated=True))
        if self.session:
            self.session = Session(self.session.id, self.folder, self.paid)
            self._keep_session()

    def _keep_session(self) -> None:
        assert self.session
        block = asdict(self.session)
        self.ctx.remember(
            {
                "role": "assistant",
                "parts": [{"type": "opaque", "provider": self.provider, "block": block}],
            }
        )


def session_in(ctx: Context, provider: str) -> Session | None:
    """The last one that a conversation names."""
    for message in reversed(ctx.history):
        for part in message["parts"]:
            if part["type"] == "opaque" and part["provider"] == provider:
                block = part["block"]
                return Session(block["id"], block["folder"], Usage(**block["charged"]))
    return None
