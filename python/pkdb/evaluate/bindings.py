"""The names that a function or a module binds, as far as its source tells."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from pkdb.evaluate.sources import Function


class Import(NamedTuple):
    name: str  # What it binds.
    module: str  # With the leading dots of a relative import.
    member: str | None  # For `from module import member`.


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of one scope, in order. A nested scope's own are left out."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from _own_nodes(node)


def imports(node: ast.AST) -> Iterator[Import]:
    """Those of one statement. `import a.b` gives `a` and `a.b`."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if not alias.asname and top != alias.name:
                yield Import(top, top, None)
            yield Import(alias.asname or alias.name, alias.name, None)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield Import(alias.asname or alias.name, "." * node.level + (node.module or ""), alias.name)


def parameters(function: Function) -> list[str]:
    given = function.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [parameter.arg for parameter in every if parameter]


def bound(scope: Function | ast.Module) -> dict[str, Import | None]:
    """Each name, parameters first, with its import if nothing else binds it."""
    found: dict[str, Import | None] = (
        {} if isinstance(scope, ast.Module) else dict.fromkeys(parameters(scope))
    )
    outer: set[str] = set()
    for node in _own_nodes(scope):
        for each in imports(node):
            found[each.name] = each if found.get(each.name, each) == each else None
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found[node.id] = None
        elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
            found[node.name or ""] = None
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
    return {name: origin for name, origin in found.items() if name.isidentifier() and name not in outer}
