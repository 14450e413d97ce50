"""What model calls used."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """All input, cached or not."""
    output_tokens: int = 0
    cost_usd: float | None = None
    """None when any part of it has no known price."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    turns: int = 0
    """Model calls that were answered."""
    estimated: bool = False
    """Whether a call ended without its usage, and was charged an estimate."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cache_hit_rate(self) -> float:
        """The share of the input that the provider read from its cache, from 0 to 1."""
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self._cost_with(other),
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.turns + other.turns,
            self.estimated or other.estimated,
        )

    def _cost_with(self, other: "Usage") -> float | None:
        if self.cost_usd is None and other.cost_usd is None:
            return None
        # A part that used nothing has no price, but does not make the other's unknown.
        costs = [part.cost_usd for part in (self, other) if part.tokens or part.cost_usd]
        return sum(filter(None, costs), 0.0) if costs and None not in costs else None
