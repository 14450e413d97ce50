"""From a goal to one tested branch, with coding agents working in parallel."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from braidwork._api import *  # noqa: F403
    from braidwork._run_api import *  # noqa: F403
else:
    # Every import of a submodule passes through here, and the command line must start at once.
    def __getattr__(name: str) -> object:
        modules = map(import_module, ("braidwork._api", "braidwork._run_api"))
        public = (item for module in modules for item in vars(module).items() if item[0][0] != "_")
        if name == "__all__":
            return sorted(dict(public))
        for known, value in public:
            if known == name:
                return globals().setdefault(name, value)
        raise AttributeError(f"module 'braidwork' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
