"""The part of the instrumenter that makes a checked variant, with the macros of src/probe/check.hpp.

Nothing is moved or copied. An array is wrapped where it is indexed, so its indices are evaluated once, and
only if the guards before them let them be. Types are left to C++: a check of an integer compiles to nothing.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, cast

from pkdb.common.verbatim import Wrapped

if TYPE_CHECKING:
    from pkdb.protocol.probes import Check

_EXPECT_NAN = ("isnan", "isinf", "isfinite")
# What the debugger may evaluate again, to see whether an index has wrapped.
_HARMLESS_CALLS = ("int", "len", "extent", "league_rank", "league_size", "team_rank", "team_size")
_MOST_NODES = 200
_BUILT_IN = frozenset(
    [
        *dir(math),
        *_HARMLESS_CALLS,
        "abs",
        "bool",
        "double",
        "float",
        "max",
        "min",
        "printf",
        "range",
        "round",
        "rsqrt",
        "team_barrier",
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    ]
)


def _callee(call: ast.Call) -> str:
    function = call.func
    return function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")


def calls_nothing(function: ast.FunctionDef, helpers: Collection[str]) -> bool:
    """Whether it is sure to run no other function of the user's. `helpers` are the names of those."""
    parts = [each for statement in function.body for each in ast.walk(statement)]
    called = {_callee(each) for each in parts if isinstance(each, ast.Call)}
    built_in = all(name in _BUILT_IN or name.startswith("atomic_") for name in called)
    return (
        built_in
        and called.isdisjoint(helpers)
        and not any(isinstance(each, ast.FunctionDef) for each in parts)
    )


def _indices(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_cut(node: ast.Subscript) -> bool:
    return any(isinstance(each, ast.Slice) for each in _indices(node))


def subscript_chain(node: ast.Subscript) -> list[ast.Subscript]:
    """The subscripts of `a[i][j]`, from the left. One that follows a slice indexes another array."""
    chain = [node]
    while isinstance(inner := chain[0].value, ast.Subscript) and not _is_cut(inner):
        chain.insert(0, inner)
    return chain


class _Expand(ast.NodeTransformer):
    def __init__(self, definitions: dict[str, ast.expr]) -> None:
        self._definitions = definitions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._definitions.get(node.id, node)


class Checker:
    """Checks one function's statements, given in order.

    `table` is the build's `probes.checks`, and `live` the instrumenter's list of the variables in scope.
    """

    def __init__(self, table: list[Check], live: list[str]) -> None:
        self._live = live
        self._table = table
        self._products: dict[str, ast.expr] = {}  # variables whose latest value was made by multiplying

    def number(self, name: str, verb: str = "became", **more: Any) -> int:
        self._table.append(cast("Check", {"name": name, "verb": verb, **more}))
        return len(self._table) - 1

    def statement(self, node: ast.stmt) -> None:
        """Wraps the statement's own expressions, in place, and not those of the blocks in it."""
        defined = self._definition(node)
        if isinstance(node, ast.Assign):
            node.targets = [self._target(each, "kStore") for each in node.targets]
        elif isinstance(node, ast.AugAssign):
            node.target = self._target(node.target, "kUpdate")
        if isinstance(node, ast.If | ast.While):
            node.test = self.expression(node.test)
        elif isinstance(node, ast.For):
            node.iter = self.expression(node.iter)
        elif (
            isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr)
            and node.value
        ):
            node.value = self.expression(node.value)
        for name, product in defined:
            self._products.pop(name, None)
            if product is not None:
                self._products[name] = product

    def expression(self, node: ast.expr, access: str = "kLoad") -> ast.expr:
        if isinstance(node, ast.Subscript):
            return self._subscript(node, access)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Compare):
            # `x != x` is how NaNs are looked for where there is no isnan.
            same = ast.dump(node.left) == ast.dump(node.comparators[0])
            node.left, *node.comparators = (
                self._compared(each, same) for each in (node.left, *node.comparators)
            )
        elif not isinstance(node, ast.Lambda):
            for name, child in ast.iter_fields(node):
                if isinstance(child, ast.expr):
                    setattr(node, name, self.expression(child))
                elif isinstance(child, list):
                    child[:] = [
                        self.expression(each) if isinstance(each, ast.expr) else each for each in child
                    ]
        return node

    def _target(self, node: Any, access: str) -> Any:
        return self._subscript(node, access) if isinstance(node, ast.Subscript) else node

    def _compared(self, node: ast.expr, expects_nan: bool) -> ast.expr:
        """A comparison with a NaN is false, and that is all the trace that it leaves."""
        if expects_nan or not isinstance(node, ast.BinOp | ast.Call):
            return self.expression(node, "kPeek" if expects_nan else "kLoad")
        before = f"PKDB_NUMBER({self.number(ast.unparse(node))}, {len(self._live)}, "
        return ast.copy_location(Wrapped(before, self.expression(node), ")"), node)

    def _call(self, node: ast.Call) -> ast.expr:
        name, given = _callee(node), node.args
        if name.startswith("atomic_") and len(given) > 1 and isinstance(given[1], ast.List):
            given[0] = self._guarded(given[0], given[1].elts, "kUpdate", chained=False)
            given[1:] = map(self.expression, given[1:])
            return node
        given[:] = [self.expression(each, "kPeek" if name in _EXPECT_NAN else "kLoad") for each in given]
        for keyword in node.keywords:
            keyword.value = self.expression(keyword.value)
        return node

    def _subscript(self, node: ast.Subscript, access: str) -> ast.expr:
        chain = subscript_chain(node)
        array = chain[0].value
        if isinstance(array, ast.Attribute) and array.attr == "shape" and ast.unparse(array.value) != "self":
            return node
        indices = [index for each in chain for index in _indices(each)]
        chain[0].value = self._guarded(array, indices, access, chained=len(chain) > 1)
        for each in chain:
            each.slice = self.expression(each.slice)
        return node

    def _guarded(self, array: ast.expr, indices: list[ast.expr], access: str, chained: bool) -> ast.expr:
        products = [product and ast.unparse(product) for product in map(self._product, indices)]
        check = self.number(ast.unparse(array), chained=chained, products=products)
        return ast.copy_location(
            Wrapped(f"PKDB_ARRAY({check}, {len(self._live)}, {access}, ", self.expression(array), ")"), array
        )

    def _definition(self, node: ast.stmt) -> list[tuple[str, ast.expr | None]]:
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
        harmless = all(_callee(each) in _HARMLESS_CALLS for each in parts if isinstance(each, ast.Call))
        return expanded if multiplies and harmless and len(parts) <= _MOST_NODES else None
