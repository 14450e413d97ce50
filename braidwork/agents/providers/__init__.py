"""Model clients, found by `PROVIDER:NAME`. Each SDK is imported on first use."""

from importlib import import_module

from braidwork.core.context import Tree
from braidwork.core.model import Model

PROVIDERS = ("anthropic", "openai")
"""Each is a module here, with a function `connect(name, tree) -> Model`."""


def split_model(spec: str) -> tuple[str, str]:
    provider, _, name = spec.partition(":")
    if provider not in PROVIDERS or not name:
        raise ValueError(
            f"{spec!r} does not name a model. Write PROVIDER:NAME, as in "
            f"anthropic:claude-sonnet-5-6. Providers: {', '.join(PROVIDERS)}."
        )
    return provider, name


def connect(spec: str, tree: Tree) -> Model:
    """A model whose connections close with the run. Raises UserError if it has no key."""
    provider, name = split_model(spec)
    model: Model = import_module(f"{__name__}.{provider}").connect(name, tree)
    return model
