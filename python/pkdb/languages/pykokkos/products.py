"""The products that make an index, which the engine works out again to see whether one has wrapped."""

from __future__ import annotations

import ast

from pkdb.languages.pykokkos.effects import TEAM_QUESTIONS
from pkdb.languages.pykokkos.source import mentioned

_HARMLESS_CALLS = ("int", "len", "extent", *TEAM_QUESTIONS)
_MOST_NODES = 200


class _Expand(ast.NodeTransformer):
    def __init__(self, definitions: dict[str, ast.expr]) -> None:
        self._definitions = definitions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._definitions.get(node.id, node)


class Products:
    """Of one function, whose statements are given in order."""

    def __init__(self) -> None:
        self._products: dict[str, ast.expr] = {}  # variables whose latest value was made by multiplying

    def text_of(self, index: ast.expr) -> str | None:
        return ast.unparse(product) if (product := self._product(index)) else None

    def define(self, defined: list[tuple[str, ast.expr | None]]) -> None:
        for name, product in defined:
            self._products.pop(name, None)
            if product is not None:
                self._products[name] = product

    def defined_by(self, node: ast.stmt) -> list[tuple[str, ast.expr | None]]:
        """For `define`, once the statement's own indices have been looked at."""
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            known = node.target.id in self._products
            return [
                (
                    node.target.id,
                    self._product(ast.BinOp(node.target, node.op, node.value)) if known else None,
                )
            ]
        if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
            return []
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return [(each.id, self._product(node.value)) for each in targets if isinstance(each, ast.Name)]

    def _product(self, node: ast.expr) -> ast.expr | None:
        """The expression with its variables' products written out, if it multiplies and is harmless."""
        if isinstance(node, ast.Slice):
            return None
        expanded: ast.expr = _Expand(self._products).visit(ast.parse(ast.unparse(node), mode="eval").body)
        parts = list(ast.walk(expanded))
        multiplies = any(isinstance(each, ast.Mult | ast.LShift) for each in parts)
        harmless = all(
            mentioned(each.func) in _HARMLESS_CALLS for each in parts if isinstance(each, ast.Call)
        )
        return expanded if multiplies and harmless and len(parts) <= _MOST_NODES else None
