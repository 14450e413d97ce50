"""From a goal to one tested branch, with coding agents working in parallel."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from braidwork._api import *  # noqa: F403
else:
    # Every import of a submodule passes through here, and the command line must start at once.
    def __getattr__(name: str) -> object:
        api = import_module("braidwork._api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'braidwork' has no attribute {name!r}")
        return globals().setdefault(name, getattr(api, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
