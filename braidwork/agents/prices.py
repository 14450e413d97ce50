"""What tokens cost, and how many a model takes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from braidwork.core.errors import UserError
from braidwork.core.providers import PROVIDERS
from braidwork.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

REPLAYED = "replay:"
"""Before a model's name: a record of it, which has its window and costs nothing."""


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens. The prices of cached input default to the high side."""

    input: float
    output: float
    cache_read: float | None = None
    """By default, the same as `input`."""
    cache_write: float | None = None
    """By default, 1.25 times `input`."""

    def __post_init__(self) -> None:
        rates = (self.input, self.output, self.cache_read or 0, self.cache_write or 0)
        if not all(rate >= 0 for rate in rates):
            raise ValueError("a price cannot be below zero")

    def of(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input * 1.25 if self.cache_write is None else self.cache_write
        fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        return (
            fresh * self.input
            + usage.cache_read_tokens * read
            + usage.cache_write_tokens * write
            + usage.output_tokens * self.output
        ) / 1e6


def cost_of(usage: Usage, model: str, price: Price | None) -> float | None:
    """By the given price, else by the list that genai-prices ships, else unknown."""
    if model.startswith(REPLAYED):
        return 0.0
    if price:
        return price.of(usage)
    listed = _look_up(model, usage)
    return float(listed.total_price) if listed else None


@lru_cache
def listed_window(model: str) -> int | None:
    listed = _look_up(model.removeprefix(REPLAYED), Usage())
    return listed.model.context_window if listed else None


def _look_up(model: str, usage: Usage) -> "PriceCalculation | None":
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS:
        return None
    import genai_prices  # slow to import

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return genai_prices.calc_price(tokens, name, provider_id=PROVIDERS[provider].prices)
    except LookupError:
        return None


def ensure_priced(model: str, price: Price | None) -> None:
    """A dollar limit cannot be held on a model whose cost is unknown."""
    if cost_of(Usage(), model, price) is None:
        raise UserError(
            f"There is a dollar limit, but the price of {model} is not known.",
            hint="Set `input` and `output`, in dollars per million tokens, under "
            f'[prices."{model}"] in braidwork.toml; in Python, pass the Agent a `price`.',
        )
