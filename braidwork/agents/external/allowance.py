"""Shares of a dollar limit, for a program that is told at its start how much it may spend."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from braidwork.core.budget import Account
from braidwork.core.errors import LimitReached
from braidwork.core.usage import Usage

MILLION = 1_000_000
MOST_SHARES = 16
"""A share is at least one of so many parts of what is left, or it waits for another's to return."""


@dataclass
class Allowance:
    """For one task. A share is reserved, so programs that run at once cannot each spend it all."""

    account: Account
    _last: int = 0
    """The previous share, in millionths of a dollar. It was too small, so the next is larger."""

    @asynccontextmanager
    async def next_share(self) -> AsyncIterator[float]:
        if spent := self.account.exhausted():
            raise spent
        left = max(int((self.account.usd_left or 0) * MILLION), 1)
        least = min(max(left // MOST_SHARES, 2 * self._last, 1), left)
        self._last = self.account.share(_dollars, left, least)
        try:
            hold = await self.account.reserve(_dollars, self._last, least=1)
        except LimitReached as error:  # others spent the rest while this one waited
            raise self.account.exhausted() or error from None
        try:
            yield hold.cost_usd or 0
        finally:
            self.account.release(hold)


def _dollars(millionths: int) -> Usage:
    return Usage(cost_usd=millionths / MILLION)
