"""Which parts of a source file are Warp code."""

from __future__ import annotations

import ast

from pkdb.common.imported_names import ImportedNames

_DECORATORS = ("kernel", "func", "func_grad", "func_replay", "integrand")


def _is_warps(path: list[str]) -> bool:
    return path[-1] in _DECORATORS and (path[0] == "warp" or path[-2:-1] == ["wp"])


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    """Those with a decorator, and those that are named as in `wp.Kernel(func=step)` or `wp.func(step)`."""
    names, given = ImportedNames(tree), set()
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        makers = (path for path in names.paths(call) if path[0] == "warp")
        if any(path[-1] in ("Kernel", "kernel", "func", "map") for path in makers):
            arguments = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "func")]
            given |= {each.id for each in arguments if isinstance(each, ast.Name)}
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and (node.name in given or any(map(_is_warps, names.paths(*node.decorator_list))))
    ]
