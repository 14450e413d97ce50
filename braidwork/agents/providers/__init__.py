"""Model clients, found by `PROVIDER:NAME`. Each SDK is imported on first use."""

from importlib import import_module
from types import ModuleType

import anyio.to_thread

from braidwork.agents.prices import listed_window
from braidwork.core.context import RunScope
from braidwork.core.errors import UserError
from braidwork.core.model import Model
from braidwork.core.providers import PROVIDERS, withhold_cloud_keys


def split_model(spec: str) -> tuple[str, str]:
    """Check a model's name, and return its provider and the rest."""
    provider, _, name = spec.partition(":")
    if provider not in PROVIDERS or not name:
        raise ValueError(
            f"{spec!r} does not name a model. Write PROVIDER:NAME, as in "
            f"anthropic:claude-sonnet-5-5. Providers: {', '.join(PROVIDERS)}."
        )
    # Agents and settings are checked here before any of their commands can run.
    withhold_cloud_keys(PROVIDERS[provider])
    return provider, name


async def connect(spec: str, tree: RunScope) -> Model:
    """A model whose connections close with the run. Raises UserError if it has no key."""
    provider, name = split_model(spec)

    def load() -> ModuleType:
        listed_window(spec)  # asking anything of the price list loads it
        if needed := PROVIDERS[provider].needs:
            try:
                import_module(needed)
            except ImportError as error:
                hint = f"Run `pip install 'braidwork[{provider}]'`."
                raise UserError(f"{spec} needs {needed}.", hint=hint) from error
        return import_module(f"{__name__}.{PROVIDERS[provider].sdk}")

    # The price list and the SDK take seconds to load, in which a host's loop must not stand still.
    module = await anyio.to_thread.run_sync(load)
    model: Model = module.connect(provider, name, tree)
    return model
