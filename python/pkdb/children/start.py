"""The start of a child that was not forked. Nothing more is loaded until it imports a kernel framework."""

from __future__ import annotations

import os
import sys

from . import spawning

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

# src/supervisor/descendants.cpp has their libraries.
_FRAMEWORKS = ("pkdb", "pykokkos", "triton", "cutlass", "torch", "numba", "cupy", "warp")


def start() -> None:
    """Leaves the environment as the parent meant it."""
    runtime, tally = os.environ.pop(spawning.RUNTIME, None), os.environ.pop(spawning.TALLY, None)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if given == [spawning.STARTUP]:
        del os.environ["PYTHONPATH"]
    elif spawning.STARTUP in given:
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in given if each != spawning.STARTUP)
    spawning.install(runtime, lambda: tally)
    sys.meta_path.insert(0, _FirstFramework(runtime, tally))


class _FirstFramework:
    def __init__(self, runtime: str | None, tally: str | None) -> None:
        self._runtime = runtime
        self._tally = tally

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in _FRAMEWORKS:
            return None
        import importlib.util

        from . import embedded, frameworks

        # A new list, as the importer is going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        if self._runtime is not None:
            embedded.offer(always=self._runtime == "embedded")
        if self._tally is not None:
            frameworks.count_launches(self._tally)
        return importlib.util.find_spec(name)
