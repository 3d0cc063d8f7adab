"""Which parts of a source file are CuTe DSL code. A plain helper is known only once it is traced."""

from __future__ import annotations

import ast

from pkdb.common.imported_names import ImportedNames


def _is_dsl_decorator(decorator: ast.expr, names: ImportedNames) -> bool:
    # A project may hand the package on from a module of its own: `from common import cute`.
    paths = (meaning.split(".") for meaning in names.meanings(decorator))
    return any(
        path[-1] == "dsl_user_op"
        or (path[-1] in ("jit", "kernel") and (path[0] == "cutlass" or path[-2:-1] == ["cute"]))
        for path in paths
    )


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    names = ImportedNames(tree)
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and any(_is_dsl_decorator(each, names) for each in node.decorator_list)
    ]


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
