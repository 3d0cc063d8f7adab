"""Which parts of a source file are Numba's. What is compiled with no decorator is known only once it runs."""

from __future__ import annotations

import ast
import os

from pkdb.common.imported_names import ImportedNames

_DECORATORS = ("jit", "njit", "jitclass", "vectorize", "guvectorize", "stencil", "cfunc")


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):  # They are the host's then.
        return []
    names = ImportedNames(tree)
    found: list[ast.FunctionDef] = []
    for node in ast.walk(tree):
        paths = names.paths(*getattr(node, "decorator_list", ()))
        if any("numba" in path[:-1] and path[-1] in _DECORATORS for path in paths):
            members = node.body if isinstance(node, ast.ClassDef) else [node]
            found += [each for each in members if isinstance(each, ast.FunctionDef)]
    return found
