"""From a condition's text to its tree. Nothing is evaluated, so one tree serves every launch."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pkdb.common import syntax
from pkdb.conditions.tree import Node

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Operation

OPERATORS: dict[type, Operation] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
    ast.BitAnd: "bit_and",
    ast.BitOr: "bit_or",
    ast.BitXor: "bit_xor",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.UAdd: "positive",
    ast.USub: "negate",
    ast.Invert: "invert",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
}
_NOT_VALUES = (ast.Starred, ast.Slice, ast.FormattedValue)


def grid_question(node: ast.AST) -> Node | None:
    """For `tl.program_id(0)` and its like, which only a program can answer, whatever names they use."""
    match node:
        case ast.Call(_, [ast.Constant(axis)], []) | ast.Call(_, [], [ast.keyword(_, ast.Constant(axis))]):
            if (name := syntax.called_name(node)) in ("program_id", "num_programs"):
                return Node("grid", name=name, value=axis)
    return None


def _parts(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.expr) else _parts(child)


class _Parser:
    """`hidden` are the names that do not mean what they do on the host."""

    def __init__(self, kernel_names: frozenset[str], hidden: frozenset[str]) -> None:
        self._kernel_names = kernel_names
        self._hidden = hidden

    def parse(self, source: ast.expr) -> Node:
        node = replace(self._take_apart(source), source=source)
        needs_kernel = not self._hidden.isdisjoint(node.names) or any(map(grid_question, ast.walk(source)))
        return (
            node if needs_kernel or isinstance(source, _NOT_VALUES) else Node("term", (node,), source=source)
        )

    def _all(self, sources: Iterable[ast.expr]) -> tuple[Node, ...]:
        return tuple(map(self.parse, sources))

    def _take_apart(self, source: ast.expr) -> Node:
        if question := grid_question(source):
            return question
        if (name := syntax.dotted_name(source)) and name in self._kernel_names:
            return Node("variable", name=name)
        match source:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                return Node(OPERATORS[type(op)], self._all([left, right]))
            case ast.Compare(item, [ast.In() | ast.NotIn() as test], [container]):
                found = Node("in", self._all([item, container]), source=source)
                return found if isinstance(test, ast.In) else Node("not", (found,))
            case ast.Compare(left, tests, rights) if len(tests) > 1:
                links = zip([left, *rights], tests, rights, strict=False)
                return Node("and", self._all(ast.Compare(a, [test], [b]) for a, test, b in links))
            case ast.UnaryOp() | ast.BoolOp():
                return Node(OPERATORS[type(source.op)], self._all(_parts(source)))
            case ast.IfExp(condition, body, other):
                return Node("branch", self._all([condition, body, other]))
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return Node("tuple" if isinstance(source, ast.Tuple) else "list", self._all(items))
            case ast.Attribute(owner, attribute):
                return Node("attribute", (self.parse(owner),), attribute)
            case ast.Subscript(owner, key):
                # In `A[m, n]` each index is a term, and not the two together.
                index = Node("tuple", self._all(key.elts), source=key) if isinstance(key, ast.Tuple) else None
                return Node("subscript", (self.parse(owner), index or self.parse(key)))
            case ast.Call(callee, arguments, keywords):
                named = (Node("keyword", (self.parse(k.value),), k.arg or "") for k in keywords)
                return Node("call", (*self._all([callee, *arguments]), *named), syntax.called_name(source))
        inner = _Parser(self._kernel_names, self._hidden | syntax.bound_names(source))
        return Node("other", inner._all(_parts(source)))


@functools.lru_cache(maxsize=256)
def parse(condition: str, kernel_names: frozenset[str]) -> Node:
    """`kernel_names` are all that belong to the kernel at the breakpoint, and may be dotted."""
    source = syntax.parse_expression(condition)
    roots = {name.partition(".")[0] for name in kernel_names}
    return _Parser(kernel_names, syntax.assigned_names(source) | roots).parse(source)
