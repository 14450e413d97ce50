"""Model clients, found by `PROVIDER:NAME`. Each SDK is imported on first use."""

from functools import partial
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


def require_model(given: object) -> None:
    if isinstance(given, str):
        split_model(given)
    elif isinstance(given, type) or not (hasattr(given, "name") and hasattr(given, "respond")):
        raise TypeError(
            f"{given!r} is not a model. Pass 'PROVIDER:NAME', model('PROVIDER:NAME', client=...), "
            "or an object with a `name` and `async respond(request, progress)`."
        )


def model(name: str, *, client: object) -> Model:
    """Make the model `PROVIDER:NAME` on an async SDK client of your own, which you must close."""
    provider, rest = split_model(name)
    module = import_module(f"{__name__}.{PROVIDERS[provider].sdk}")
    if not isinstance(client, module.Client):
        wanted = f"{PROVIDERS[provider].sdk}.{PROVIDERS[provider].client}"
        raise TypeError(
            f"{name} needs an async client, such as {wanted}(), not {type(client).__name__}."
        )
    # We retry, so that each try reserves budget. The copy shares the client's connections.
    made: Model = module.on_client(client.with_options(max_retries=0), provider, rest)
    return made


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
    client = tree.shared(provider, partial(module.new_client, provider), lambda one: one.close())
    made: Model = tree.shared(spec, partial(module.on_client, client, provider, name))
    return made
