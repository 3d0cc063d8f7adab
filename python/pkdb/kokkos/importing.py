"""Answers `import pykokkos` with this runtime."""

import contextlib
import ctypes
import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from pkdb.common.callbacks import until_exit
from pkdb.kokkos.errors import KernelError, only_in_stock

# The submodules that programs import from. Each offers the whole API.
_INTERFACE = (
    "accumulator",
    "atomic",
    "atomic.atomic_fetch_op",
    "atomic.atomic_op",
    "data_types",
    "decorators",
    "execution_policy",
    "execution_space",
    "hierarchical",
    "layout",
    "memory_space",
    "parallel_dispatch",
    "reducers",
    "timer",
    "views",
)
_SUBMODULES = ("kokkos_manager", "lib", "lib.constants", "lib.create", "interface")
_PAUSE_SOFT = 1  # omp_pause_soft


class _MissingModule(KernelError, ModuleNotFoundError):
    """An ImportError too, for programs that can do without the module."""


class _OtherSubmodules(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.startswith("pykokkos.") and sys.modules.get("pykokkos") is sys.modules["pkdb.kokkos"]:
            raise _MissingModule(only_in_stock(f"the module {name}"))
        return None


def install() -> None:
    """From now on `import pykokkos` gives pkdb.kokkos, whether or not PyKokkos is installed."""
    api = sys.modules["pkdb.kokkos"]
    sys.modules["pykokkos"] = api
    public = {name: getattr(api, name) for name in (*api.__all__, "float", "bool")}
    for name in (*_SUBMODULES, *(f"interface.{part}" for part in _INTERFACE)):
        module = ModuleType(f"pykokkos.{name}")
        vars(module).update(public, __path__=[])
        sys.modules[module.__name__] = module
        parent, _, child = module.__name__.rpartition(".")
        setattr(sys.modules[parent], child, module)
    if not any(isinstance(finder, _OtherSubmodules) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OtherSubmodules())
        os.register_at_fork(before=until_exit(_end_openmp_threads))


def _end_openmp_threads() -> None:
    """A forked child's first kernel would wait for ever for the threads that its parent had kept."""
    with contextlib.suppress(OSError, AttributeError):  # No kernel has loaded it, or it is older than GCC 9.
        ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD).omp_pause_resource_all(_PAUSE_SOFT)
