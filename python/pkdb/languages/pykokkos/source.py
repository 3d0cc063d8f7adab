"""Which parts of a source file are PyKokkos kernel code."""

from __future__ import annotations

import ast

from pkdb.common.imported_names import ImportedNames

_KERNEL_DECORATORS = {"workunit", "function", "main"}


def decorators(node: ast.FunctionDef | ast.ClassDef, names: ImportedNames) -> set[str]:
    """The definition's PyKokkos decorators, by their own names."""
    paths = names.paths(*node.decorator_list)
    return {path[-1] for path in paths if "pykokkos" in path[:-1] or path[-2:-1] == ["pk"]}


def kernel_functions(tree: ast.Module) -> list[ast.FunctionDef]:
    names = ImportedNames(tree)
    found: list[ast.FunctionDef] = []

    def search(parent: ast.AST, in_classtype: bool) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.FunctionDef) and (
                in_classtype or decorators(node, names) & _KERNEL_DECORATORS
            ):
                found.append(node)
            elif not isinstance(node, ast.expr):
                search(node, isinstance(node, ast.ClassDef) and "classtype" in decorators(node, names))

    search(tree, False)
    return found


def mentioned(node: ast.AST | None) -> str:
    """The last part of a dotted name, which is all that PyKokkos goes by."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def bound_names(node: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    """The variables of a function and of all that is nested in it."""
    return frozenset(
        each.arg if isinstance(each, ast.arg) else each.id
        for each in ast.walk(node)
        if isinstance(each, ast.arg) or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    )


def lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
