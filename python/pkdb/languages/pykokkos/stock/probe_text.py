"""Probes as plain C++, so that stock PyKokkos' passes find no names in them to check or rename."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping

from pkdb.common.verbatim import Verbatim


def render(tree: ast.AST, field: Callable[[str], str], renamed: Mapping[str, str] | None = None) -> None:
    """Spells out the variables in each probe. `field` gives the C++ for a field of `self`."""

    def spelt(part: str | ast.expr) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, ast.Attribute):
            of_self = isinstance(part.value, ast.Name) and part.value.id == "self"
            return field(part.attr) if of_self else f"{spelt(part.value)}.{part.attr}"
        name = ast.unparse(part)
        return (renamed or {}).get(name, name)

    for node in ast.walk(tree):
        if isinstance(node, Verbatim):
            node.parts = ["".join(map(spelt, node.parts))]
