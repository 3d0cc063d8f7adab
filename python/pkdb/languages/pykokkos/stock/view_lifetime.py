"""What happens when stock PyKokkos' views die, at the end of a launch and at the end of the program."""

from __future__ import annotations

import atexit
import ctypes
import functools
import gc
import weakref
from collections.abc import Iterator
from types import ModuleType

from pkdb.common import patching


def install(package: ModuleType, view_type: type) -> None:
    atexit.register(_abandon, view_type)  # runs before PyKokkos' own exit functions
    known = vars(package).get("_view_registry")
    if isinstance(known, weakref.WeakSet) and not known:
        patching.replace(package, "_view_registry", _Registry())


def _abandon(view_type: type) -> None:
    """Kokkos aborts if a view is freed after it is finalised, and a debugger keeps frames alive."""
    for each in gc.get_objects():
        if issubclass(type(each), view_type):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


class _Registry:
    """Takes the place of the WeakSet of all views that PyKokkos has had since 2026.

    A launch's views die as it returns, and a WeakSet then runs Python that the user's frame seems to have
    called: a step would stop in it. This forgets a view without running any.
    """

    def __init__(self) -> None:
        self._views: dict[int, weakref.ref[object]] = {}

    def add(self, view: object) -> None:
        self._views[id(view)] = weakref.ref(view, functools.partial(self._views.pop, id(view)))

    def clear(self) -> None:
        self._views.clear()

    def __iter__(self) -> Iterator[object]:
        return (view for each in list(self._views.values()) if (view := each()) is not None)
