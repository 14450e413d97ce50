"""A model's context window, and the output cap that it gets by default."""

import re
from typing import NamedTuple

from braidwork.agents.prices import listed_window
from braidwork.core.model import Model


class ModelLimits(NamedTuple):
    """In tokens. Zero means unknown."""

    window: int = 0
    output: int = 0


THINKING_CAP = 64_000
"""Thinking counts toward the cap. Some models take more, but every call reserves its whole cap."""
UNKNOWN = ModelLimits(128_000, 16_000)
FAMILIES = {
    r"claude-[a-z]+-([5-9]|\d\d)\b": ModelLimits(1_000_000, THINKING_CAP),
    r"claude-[a-z]+-4": ModelLimits(200_000, THINKING_CAP),
    r"gpt-([6-9]|\d\d)\b(?!-turbo)": ModelLimits(1_000_000, THINKING_CAP),
    r"gpt-5": ModelLimits(400_000, THINKING_CAP),
    r"[:/]o[1-9]\b": ModelLimits(200_000, THINKING_CAP),
    r"gemini-(2\.5|[3-9])": ModelLimits(1_000_000, THINKING_CAP),
}
"""For a model that is too new to be listed. A server that takes less says so, and gets less."""


def guess_limits(model: str) -> ModelLimits:
    """By the price list and the model's family."""
    family = next((one for name, one in FAMILIES.items() if re.search(name, model)), UNKNOWN)
    return ModelLimits(listed_window(model) or family.window, family.output)


async def limits_of(model: Model) -> ModelLimits:
    """The provider is asked only about a model that is not listed, which saves a request."""
    guessed, look_up = guess_limits(model.name), getattr(model, "look_up_limits", None)
    if not look_up or listed_window(model.name):
        return guessed
    told: ModelLimits = await look_up()
    return ModelLimits(
        told.window or guessed.window, min(told.output, THINKING_CAP) or guessed.output
    )
