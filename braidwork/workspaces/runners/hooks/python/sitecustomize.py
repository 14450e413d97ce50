"""Python imports this at startup. It hooks unittest, if the program ever imports that.

The files of this folder run in the project's Python, so they need only 3.7 and its library.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _HookingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        try:
            import braidwork_unittest
        except ImportError:  # the program has replaced sys.path
            return
        braidwork_unittest.hook(module.TextTestRunner)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _HookingLoader(name, spec.loader.path)
        return spec


def _run_the_shadowed_module() -> None:
    here = __file__.rpartition("/")[0]  # pathlib is slow to import
    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if "BRAIDWORK_RECORD" in os.environ:
    sys.meta_path.insert(0, _Finder())
_run_the_shadowed_module()
