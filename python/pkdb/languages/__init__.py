"""The kernel languages that pkdb knows.

An adapter is a package here, listed in `_LANGUAGES`, with the members of `Adapter`. Importing one is cheap:
it imports no framework, and its own heavy parts only once the program has imported the framework. It then
passes every launch through `pkdb.agent.launches`, which is all that the rest of pkdb sees of a language.
"""

from __future__ import annotations

import ast
import importlib
import os
import sys
from typing import TYPE_CHECKING, Protocol, cast

from pkdb.common.files import PACKAGE, STANDARD_LIBRARY, real_path

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches
    from pkdb.agent.session import Session

# Each adapter, and its framework's top-level package.
_LANGUAGES = {"pykokkos": "pykokkos", "triton": "triton", "cute": "cutlass"}

_OWN_FOLDER = real_path(PACKAGE) + os.sep
_MACHINERY = ("<frozen importlib.", "<frozen runpy>", "<frozen zipimport>")
_MACHINERY_FILES = frozenset(
    real_path(STANDARD_LIBRARY + name)
    for name in ("bdb.py", "cmd.py", "pdb.py", "runpy.py", "importlib/__init__.py")
)


class Adapter(Protocol):
    def kernel_functions(self, tree: ast.Module) -> list[ast.FunctionDef]:
        """The functions of a source file that are kernel code, with all that is nested in them."""

    def install(self, launches: Launches) -> None:
        """Arranges to hook the framework when the program imports it."""


def _adapters() -> list[Adapter]:
    return [cast(Adapter, importlib.import_module(f"{__name__}.{name}")) for name in _LANGUAGES]


def install(session: Session) -> None:
    """Hooks each framework as the program imports it."""
    from pkdb.agent import dynamo, graphs
    from pkdb.agent.launches import Launches
    from pkdb.languages import unsupported

    launches = Launches(session)
    for adapter in _adapters():
        adapter.install(launches)
    dynamo.install(launches)
    graphs.install(launches)
    unsupported.install(launches)


def finish() -> None:
    """Waits for the device at the program's end, so that a last kernel that hangs or faults is diagnosed."""
    from pkdb.common import devices

    devices.wait()


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """A file's functions that are kernel code in any language, with all that is nested in them."""
    return [function for adapter in _adapters() for function in adapter.kernel_functions(tree)]


def hidden(filename: str) -> bool:
    """Whether a code object's file is pkdb's, a kernel framework's, or Python's start-up and import code."""
    if filename.startswith("<"):
        return filename.startswith(_MACHINERY)
    path = real_path(filename)
    if path.startswith(_OWN_FOLDER) or path in _MACHINERY_FILES:
        return True
    # By where the imported package lies, because a user's own folder may well have its name.
    packages = [sys.modules.get(name) for name in _LANGUAGES.values()]
    if "kokkos.libpykokkos" in sys.modules:  # stock PyKokkos' bindings
        packages.append(sys.modules.get("kokkos"))
    folders = (folder for package in packages for folder in getattr(package, "__path__", ()))
    return any(path.startswith(real_path(folder) + os.sep) for folder in folders)
