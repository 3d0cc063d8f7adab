"""Loads the parent's pkdb into a child: its agent, or with no debugger only its embedded runtime."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

from ..common.imports import Substitute, standard_library_first
from . import mark, signals, spawning

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def offer_runtime(always: bool) -> None:
    """Answers `import pykokkos`; unless `always`, only where PyKokkos is not installed."""

    def provide() -> None:
        _load_package()
        importlib.import_module("pkdb.kokkos").install()

    if _fits():
        Substitute("pykokkos", always, provide)


def load_agent(runtime: str, door: str, expects_init: bool) -> bool:
    """False if this Python cannot run it."""
    if not _fits():
        return False
    take_back = mark.show()
    try:
        _load_package()
        with standard_library_first():
            importlib.import_module("pkdb.guest").start_child(runtime, door, expects_init)
    except ImportError:
        take_back()
        return False
    return True


def _fits() -> bool:
    """Whether pkdb is built for this Python, and the child has not imported another."""
    folder = next(iter(getattr(sys.modules.get("pkdb"), "__path__", ())), _PACKAGE)
    is_built = os.path.exists(os.path.join(_PACKAGE, "_core" + EXTENSION_SUFFIXES[0]))
    return is_built and os.path.realpath(folder) == os.path.realpath(_PACKAGE)


def _load_package() -> None:
    if "pkdb" not in sys.modules:  # The child may have been given a PYTHONPATH without it.
        spec = PathFinder.find_spec("pkdb", [os.path.dirname(_PACKAGE)])
        assert spec is not None and spec.loader is not None
        package = sys.modules["pkdb"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    # These hold the process's state, so there must be one of each under both names.
    for module in (signals, spawning):
        sys.modules.setdefault("pkdb.children." + module.__name__.rpartition(".")[2], module)
