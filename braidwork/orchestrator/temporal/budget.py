"""A run's budget on Temporal: each activity is allocated a part, and returns what it left over."""

from collections.abc import Callable
from dataclasses import dataclass

from braidwork.orchestrator.temporal.payloads import Amount

LEAST_USEFUL = Amount(tokens=500_000, usd=1.0)
"""With less than this, an agent spends much of its time waiting for its next allocation."""
FEWEST_PARTS = 5
"""However small a budget, four tasks can work side by side, with a part left over."""


@dataclass(frozen=True)
class Allocation:
    amount: Amount
    whole: bool
    """Whether it is all that was left, so that the budget is spent if it runs out."""


class BudgetAllocator:
    """What is spent and what is allocated never add up to more than the limit."""

    def __init__(self, limit: Amount, spent: Amount) -> None:
        self.spent, self.refunded = spent, Amount()
        self._limit = limit
        self._allocated: list[Amount] = []
        self._least = _each(min, LEAST_USEFUL, limit * (1 / FEWEST_PARTS))

    def allocate(self, among: int, *, last_allocation: Amount | None = None) -> Allocation | None:
        """Allocate budget to one of `among` concurrent activities.

        `last_allocation` is one that proved too small. Returns None until others return unused
        budget.
        """
        left = self._limit + self.refunded - self.spent
        free = left - sum(self._allocated, Amount())
        even = left * (0.5 / max(among, 1))  # half is kept back, in case every worker is lost
        needed = _each(max, self._least, last_allocation * 2) if last_allocation else self._least
        amount = _each(min, _each(max, even, needed), free)
        if self._allocated and _each(min, needed, free) != needed:
            return None
        whole = not self._allocated and amount == free
        self._allocated.append(amount)
        return Allocation(amount, whole)

    def release(self, allocation: Allocation, spent: Amount) -> None:
        self._allocated.remove(allocation.amount)
        self.spent += spent


def _each(choose: Callable[[float, float], float], one: Amount, other: Amount) -> Amount:
    return Amount(int(choose(one.tokens, other.tokens)), choose(one.usd, other.usd))
