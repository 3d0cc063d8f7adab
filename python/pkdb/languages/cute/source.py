"""Which parts of a source file are CuTe DSL code. A plain helper is known only once it is traced."""

from __future__ import annotations

import ast

from pkdb.common.imported_names import ImportedNames


def _is_dsl_decorator(path: list[str]) -> bool:
    is_dsls = path[0] == "cutlass" or path[-2:-1] == ["cute"]
    return path[-1] == "dsl_user_op" or (path[-1] in ("jit", "kernel") and is_dsls)


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    names = ImportedNames(tree)
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return [node for node in functions if any(map(_is_dsl_decorator, names.paths(*node.decorator_list)))]


def plain_helpers(tree: ast.Module) -> list[ast.FunctionDef]:
    """The file's undecorated top-level functions that its DSL code names, directly or not."""
    plain = {
        node.name: node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list
    }
    reached = kernel_functions(tree)
    decorated = len(reached)
    for function in reached:
        names = (node.id for node in ast.walk(function) if isinstance(node, ast.Name))
        reached += [plain.pop(name) for name in names if name in plain]
    return reached[decorated:]
