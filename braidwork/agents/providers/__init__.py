"""Model clients, found by `PROVIDER:NAME`. Each SDK is imported on first use."""

from importlib import import_module
from types import ModuleType

import anyio.to_thread

from braidwork.agents.prices import listed_window
from braidwork.core.context import RunScope
from braidwork.core.model import Model

PROVIDERS = ("anthropic", "openai")
"""Each is a module here, with a function `connect(name, tree) -> Model`."""


def split_model(spec: str) -> tuple[str, str]:
    provider, _, name = spec.partition(":")
    if provider not in PROVIDERS or not name:
        raise ValueError(
            f"{spec!r} does not name a model. Write PROVIDER:NAME, as in "
            f"anthropic:claude-sonnet-5-5. Providers: {', '.join(PROVIDERS)}."
        )
    return provider, name


async def connect(spec: str, tree: RunScope) -> Model:
    """A model whose connections close with the run. Raises UserError if it has no key."""
    provider, name = split_model(spec)

    def load() -> ModuleType:
        listed_window(spec)  # asking anything of the price list loads it
        return import_module(f"{__name__}.{provider}")

    # The price list and the SDK take seconds to load, in which a host's loop must not stand still.
    module = await anyio.to_thread.run_sync(load)
    model: Model = module.connect(name, tree)
    return model
