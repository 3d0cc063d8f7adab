"""Answers a child's `import pykokkos` with the embedded runtime of its parent's pkdb."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

from ..common.imports import Substitute

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def offer(always: bool) -> None:
    """Unless `always`, only where PyKokkos is not installed. Never to a Python that pkdb is not built for."""
    if os.path.exists(os.path.join(_PACKAGE, "_core" + EXTENSION_SUFFIXES[0])):
        Substitute("pykokkos", always, _provide)


def _provide() -> None:
    if "pkdb" not in sys.modules:  # The child may have been given a PYTHONPATH without it.
        spec = PathFinder.find_spec("pkdb", [os.path.dirname(_PACKAGE)])
        assert spec is not None and spec.loader is not None
        package = sys.modules["pkdb"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    importlib.import_module("pkdb.kokkos").install()
