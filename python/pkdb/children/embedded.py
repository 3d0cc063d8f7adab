"""Answers a child's `import pykokkos` with the embedded runtime of its parent's pkdb."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from types import ModuleType

from ..common.imports import find_after

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def offer(always: bool) -> None:
    """Unless `always`, only where PyKokkos is not installed. Never to a Python that pkdb is not built for."""
    if os.path.exists(os.path.join(_PACKAGE, "_core" + EXTENSION_SUFFIXES[0])):
        sys.meta_path.insert(0, _Offer(always))


class _Offer:
    def __init__(self, always: bool) -> None:
        self._always = always

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "pykokkos":
            return None
        installed = None if self._always else find_after(self, name, path, target)
        # A mere folder of that name has no origin.
        if installed is not None and installed.origin is not None:
            return installed
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if "pkdb" not in sys.modules:  # The child may have been given a PYTHONPATH without it.
            spec = PathFinder.find_spec("pkdb", [os.path.dirname(_PACKAGE)])
            assert spec is not None and spec.loader is not None
            package = sys.modules["pkdb"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(package)
        importlib.import_module("pkdb.kokkos").install()  # The importer gets what this puts into sys.modules.
