"""The start of a child that was not forked. Nothing more is loaded until it imports a kernel framework."""

from __future__ import annotations

import os
import sys

from . import signals, spawning

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

# src/supervisor/descendants.cpp has their libraries.
_FRAMEWORKS = ("pkdb.kokkos", "pykokkos", "triton", "cutlass", "torch", "numba", "cupy", "warp")


def start() -> None:
    """Leaves the environment as the parent meant it."""
    runtime, door = os.environ.pop(spawning.RUNTIME, "auto"), os.environ.pop(spawning.DOOR, None)
    attention = os.environ.pop(spawning.ATTENTION, None)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if given == [spawning.STARTUP]:
        del os.environ["PYTHONPATH"]
    elif spawning.STARTUP in given:
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in given if each != spawning.STARTUP)
    spawning.install(runtime, lambda: door, lambda: attention)
    if door is not None:
        signals.reserve()
    sys.meta_path.insert(0, _FirstFramework(runtime, door, attention == "init"))


class _FirstFramework:
    def __init__(self, runtime: str, door: str | None, expects_init: bool) -> None:
        self._runtime, self._door, self._expects_init = runtime, door, expects_init

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in _FRAMEWORKS:
            return None
        import importlib.util

        from . import loading

        # A new list, as the importer is going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        has_agent = self._door is not None and loading.load_agent(
            self._runtime, self._door, self._expects_init
        )
        if not has_agent and self._runtime != "stock":
            loading.offer_runtime(always=self._runtime == "embedded")
        return importlib.util.find_spec(name)
