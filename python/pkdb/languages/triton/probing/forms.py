"""Takes the host's numbers out of a condition. A variant compiles in what is left, its *form*."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any

from pkdb.common.scalars import decode_scalar
from pkdb.evaluate import syntax
from pkdb.languages.triton.probing.outline import called_name

if TYPE_CHECKING:
    from pkdb.common.link import Message

NUMBER = re.compile(r"pkdb_(int|float)_(\d+)")


class _Splitter(ast.NodeTransformer):
    def __init__(self, kernel_names: frozenset[str], terms: Message) -> None:
        self.numbers: list[int | float] = []
        self._kernel_names = kernel_names
        self._terms = terms

    def _host_value(self, node: ast.expr) -> Any:
        names = syntax.free_names(node)
        term = self._terms.get(syntax.source_of(node), {}) if self._kernel_names.isdisjoint(names) else {}
        try:
            if term.get("kind") == "scalar":
                return decode_scalar(term["dtype"], bytes.fromhex(term["bytes"]))
            if term.get("kind") == "literal":
                text = term["text"]
                return float(text) if text in ("nan", "inf", "-inf") else ast.literal_eval(text)
            return None if names else eval(syntax.compile_expression(node), {})
        except Exception:  # The evaluator will report it.
            return None

    def visit(self, node: ast.AST) -> Any:
        value = (
            self._host_value(node) if isinstance(node, ast.expr) and not isinstance(node, ast.Slice) else None
        )
        if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63):
            self.numbers.append(value)
            kind = "float" if isinstance(value, float) else "int"
            return ast.Name(f"pkdb_{kind}_{len(self.numbers) - 1}", ast.Load())
        if isinstance(node, ast.keyword) or called_name(node) in ("program_id", "num_programs"):
            return node  # an axis is compiled in
        return self.generic_visit(node)


def split(condition: str, kernel_names: frozenset[str], terms: Message) -> tuple[str, list[int | float]]:
    """The form, and the numbers that its `NUMBER` names stand for. `terms` are the launch's."""
    splitter = _Splitter(kernel_names, terms)
    return ast.unparse(splitter.visit(syntax.parse_expression(condition))), splitter.numbers
