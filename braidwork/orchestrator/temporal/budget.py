"""The run's budget across machines: a stint is granted a share, and returns what it did not use."""

from collections.abc import Callable
from dataclasses import dataclass

from braidwork.orchestrator.temporal.payloads import Amount

USEFUL = Amount(tokens=500_000, usd=1.0)
"""Less than this, and an agent spends much of its time being handed from share to share."""
FEWEST_PARTS = 5
"""However small a budget, four tasks can work side by side, with a part left over."""


@dataclass(frozen=True)
class Allocation:
    funds: Amount
    whole: bool
    """It is all that was left, so if it runs out the budget has."""


class BudgetAllocator:
    """What is spent and what is lent never add up to more than the limit."""

    def __init__(self, limit: Amount, spent: Amount) -> None:
        self.spent, self.refunded = spent, Amount()
        self._limit = limit
        self._lent: list[Amount] = []
        self._least = _each(min, USEFUL, limit * (1 / FEWEST_PARTS))

    def lend(self, seats: int, *, outgrown: Amount | None = None) -> Allocation | None:
        """A share for one of so many that work at once. None if it must wait for others' rest."""
        left = self._limit + self.refunded - self.spent
        free = left - sum(self._lent, Amount())
        even = left * (0.5 / max(seats, 1))  # half stays behind, in case every worker is lost
        needed = _each(max, self._least, outgrown * 2) if outgrown else self._least
        funds = _each(min, _each(max, even, needed), free)
        if self._lent and _each(min, needed, free) != needed:
            return None
        whole = not self._lent and funds == free
        self._lent.append(funds)
        return Allocation(funds, whole)

    def settle(self, share: Allocation, spent: Amount) -> None:
        self._lent.remove(share.funds)
        self.spent += spent


def _each(choose: Callable[[float, float], float], one: Amount, other: Amount) -> Amount:
    return Amount(int(choose(one.tokens, other.tokens)), choose(one.usd, other.usd))
