"""Ceilings on a subtree of workers, and the accounts that hold them to it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from braidwork.core.errors import LimitReached
from braidwork.core.usage import Usage
from braidwork.core.waiting import Signal


def require_positive(limits: dict[str, float | None]) -> None:
    for name, value in limits.items():
        if value is not None and not value > 0:
            raise ValueError(f"{name} must be above zero, not {value!r}.")


ANY = Usage(1, cost_usd=1e-6)
"""The least that a call can use."""
SHARES = 5
"""A call that can do with less reserves no more than one of so many parts of the free room."""


@dataclass(frozen=True, slots=True)
class Budget:
    """Ceilings for a worker and all that it starts. Where one is None, those above it hold."""

    tokens: int | None = None
    """Input and output together, cached input included."""
    usd: float | None = None
    turns: int | None = None
    """Model calls."""
    seconds: float | None = None

    def __post_init__(self) -> None:
        require_positive(asdict(self))

    def with_defaults(self) -> "Budget":
        """The budget for the top of a tree, where only dollars may go without a ceiling."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(DEFAULT_BUDGET, **given)


DEFAULT_BUDGET = Budget(tokens=200_000_000, turns=100_000, seconds=12 * 3600)
NO_CEILINGS = Budget()


@dataclass(frozen=True, slots=True)
class Limits:
    """Bounds on the shape of a run."""

    depth: int = 16
    """Workers inside workers. A pattern counts as a level."""
    workers: int = 100_000
    """Workers started in all."""
    hops: int = 10
    """Handoffs in one chain."""
    calls_per_provider: int = 64
    """Model calls under way at once."""

    def __post_init__(self) -> None:
        require_positive(asdict(self))


class Account:
    """What a subtree has spent and reserved. Their sum never passes a ceiling here or above."""

    def __init__(self, budget: Budget | None = None, parent: "Account | None" = None) -> None:
        self.budget = budget or NO_CEILINGS
        self.spent = Usage()
        self._usd = 0.0  # the known costs, which still count when `spent.cost_usd` is unknown
        self._held = _Holds()
        self._chain: tuple[Account, ...] = (self, *parent._chain) if parent else (self,)
        self._bounded: tuple[Account, ...] = tuple(
            account
            for account in self._chain
            if account.budget.tokens or account.budget.usd or account.budget.turns
        )

    @property
    def counts_dollars(self) -> bool:
        return any(account.budget.usd for account in self._bounded)

    @property
    def usd_left(self) -> float | None:
        limited = (account for account in self._bounded if account.budget.usd)
        return min(((one.budget.usd or 0) - one._usd for one in limited), default=None)

    def exhausted(self) -> LimitReached | None:
        """For a worker that cannot reserve: a ceiling that is reached by what has been spent."""
        refusals = (account._refusal(ANY, _Holds()) for account in self._bounded)
        return next(filter(None, refusals), None)

    def share(self, worst_case: Callable[[int], Usage], most: int, least: int) -> int:
        """The largest size from `least` to `most` that leaves room for calls beside this one."""

        def crowds_out(size: int) -> bool:
            return bool(self._without_room_for(worst_case(size * SHARES)))

        if most <= least or not crowds_out(most):
            return most
        return least + max(bisect_left(range(least, most), True, key=crowds_out) - 1, 0)

    async def reserve(self, worst_case: Callable[[int], Usage], most: int, least: int) -> Usage:
        """Hold the worst case of a call with as many output tokens as fit, `least` to `most`."""
        hold = worst_case(most)
        while tight := self._without_room_for(hold):
            # A call seldom uses its worst case, so room comes back when others settle.
            if busy := next((account for account in tight if account._held.calls), None):
                await busy._held.released.wait()
                continue
            sizes = range(min(least, most), most)
            fitting = bisect_left(
                sizes, True, key=lambda size: bool(self._without_room_for(worst_case(size)))
            )
            if not fitting:
                smallest = worst_case(sizes.start)
                raise next(filter(None, (account._refusal(smallest) for account in tight)))
            hold = worst_case(sizes[fitting - 1])
        for account in self._bounded:
            account._held.add(hold)
        return hold

    def release(self, hold: Usage) -> None:
        for account in self._bounded:
            account._held.remove(hold)

    def charge(self, usage: Usage) -> None:
        for account in self._chain:
            account.spent += usage
            account._usd += usage.cost_usd or 0

    def _without_room_for(self, call: Usage) -> list["Account"]:
        return [account for account in self._bounded if account._refusal(call)]

    def _refusal(self, call: Usage, held: "_Holds | None" = None) -> LimitReached | None:
        budget, spent, held = self.budget, self.spent, held or self._held
        if budget.turns and spent.turns + held.calls >= budget.turns:
            return LimitReached("max_turns", f"The budget of {budget.turns:,} turns is spent.")
        if budget.tokens and spent.tokens + held.tokens + call.tokens > budget.tokens:
            limit, most = f"{budget.tokens:,} tokens", f"{call.tokens:,}"
            left = f"{max(budget.tokens - spent.tokens, 0):,}"
        elif budget.usd and self._usd + held.usd + (call.cost_usd or 0) > budget.usd:
            limit, most = f"${budget.usd:g}", f"${call.cost_usd or 0:.3g}"
            left = f"${max(budget.usd - self._usd, 0):.3g}"
        else:
            return None
        room = f"has {left} left, and the next model call could take {most}"
        state = "is spent" if call is ANY else room
        return LimitReached("budget", f"The budget of {limit} {state}.")


class _Holds:
    """The reservations of the calls under way."""

    def __init__(self) -> None:
        self.calls = 0
        self.tokens = 0
        self.usd = 0.0
        self.released = Signal()

    def add(self, hold: Usage) -> None:
        self.calls += 1
        self.tokens += hold.tokens
        self.usd += hold.cost_usd or 0

    def remove(self, hold: Usage) -> None:
        self.calls -= 1
        self.tokens -= hold.tokens
        self.usd -= hold.cost_usd or 0
        self.released.notify()
