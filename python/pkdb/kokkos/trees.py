"""Finds a function's syntax tree in the text of its file."""

import ast
import functools
import warnings
from types import FunctionType

from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.language import Text


def definition_of(function: FunctionType, text: Text) -> ast.FunctionDef:
    """With true line numbers. The tree is shared: copy it before changing it."""
    code = function.__code__
    found = _definitions("".join(text.lines)).get((code.co_name, code.co_firstlineno))
    if found is None:
        raise KernelError(
            f"cannot find the source of {code.co_name}; a kernel must be a plain def in a file or a notebook",
            text.file,
            code.co_firstlineno,
        )
    return found


@functools.lru_cache(maxsize=32)
def _definitions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it ran the file
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    return {
        (node.name, node.decorator_list[0].lineno if node.decorator_list else node.lineno): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }


def local_names(definition: ast.FunctionDef) -> set[str]:
    """The names that the function itself binds, as Python sees it."""
    names = {parameter.arg for parameter in ast.walk(definition.args) if isinstance(parameter, ast.arg)}
    pending: list[ast.AST] = list(definition.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return names
