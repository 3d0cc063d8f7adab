"""Which parts of a source file are Triton or Gluon kernel code."""

from __future__ import annotations

import ast
import os

from pkdb.common.imported_names import ImportedNames


def _is_jit(names: ImportedNames, *decorators: ast.expr) -> bool:
    paths = (path for path in names.paths(*decorators) if path[-1] == "jit")
    return any(path[0] == "triton" or path[-2] in ("triton", "gluon") for path in paths)


def _wrapped_by_call(tree: ast.Module, names: ImportedNames) -> set[str]:
    """The functions that the file compiles without a decorator: `fast = triton.jit(plain)`."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and _is_jit(names, node))
    return {call.args[0].id for call in calls if call.args and isinstance(call.args[0], ast.Name)}


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    if os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y"):
        return []  # Triton runs them as Python, where host breakpoints work
    return jit_functions(tree)


def jit_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    names = ImportedNames(tree)
    wrapped = _wrapped_by_call(tree, names)
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [node for node in functions if node.name in wrapped or _is_jit(names, *node.decorator_list)]
