"""The kernel languages that pkdb knows, a folder each. interface.py says how to add one."""

from __future__ import annotations

import ast
import functools
import importlib
import os
import sys
from typing import TYPE_CHECKING

from pkdb.common.files import PACKAGE, STANDARD_LIBRARY, real_path

if TYPE_CHECKING:
    from pkdb.languages.interface import Language

NAMES = ("pykokkos", "triton", "cute", "warp", "numba", "unsupported")

_OWN_FOLDER = real_path(PACKAGE) + os.sep
_MACHINERY = ("<frozen importlib.", "<frozen runpy>", "<frozen zipimport>")
_MACHINERY_FILES = frozenset(
    real_path(STANDARD_LIBRARY + name)
    for name in ("bdb.py", "cmd.py", "pdb.py", "runpy.py", "importlib/__init__.py")
)


@functools.cache
def known() -> dict[str, Language]:
    """By the name of the folder's package."""
    folders = (importlib.import_module(f"{__name__}.{name}") for name in NAMES)
    return {folder.__name__: folder.LANGUAGE for folder in folders}


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """A file's functions that are kernel code in any language, with all that is nested in them."""
    return [function for language in known().values() for function in language.kernel_functions(tree)]


def hidden(filename: str) -> bool:
    """Whether a code object's file is pkdb's, a kernel framework's, or Python's start-up and import code."""
    if filename.startswith("<"):
        return filename.startswith(_MACHINERY)
    path = real_path(filename)
    if path.startswith(_OWN_FOLDER) or path in _MACHINERY_FILES:
        return True
    # By where the imported package lies, because a user's own folder may well have its name.
    packages = [sys.modules.get(language.package) for language in known().values()]
    if "kokkos.libpykokkos" in sys.modules:  # stock PyKokkos' bindings
        packages.append(sys.modules.get("kokkos"))
    packages.append(sys.modules.get("torch._inductor.runtime"))  # its launcher, and its kernels' helpers
    folders = (folder for package in packages for folder in getattr(package, "__path__", ()))
    return any(path.startswith(real_path(folder) + os.sep) for folder in folders)
