"""The part of the instrumenter that makes a checked variant, with the macros of src/probe/check.hpp.

An array is wrapped where it is indexed, so its indices are evaluated once, and only if the guards before them
let them be. Types are left to C++: a check of an integer compiles to nothing.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from pkdb import _core
from pkdb.common.verbatim import Wrapped
from pkdb.languages.pykokkos import effects
from pkdb.languages.pykokkos.effects import Effects, indices_of, is_cut
from pkdb.languages.pykokkos.products import Products
from pkdb.languages.pykokkos.source import mentioned
from pkdb.languages.pykokkos.team_order import TeamOrder

if TYPE_CHECKING:
    from pkdb.languages.pykokkos.batching import Independence
    from pkdb.protocol.probes import Check

RESULT = "__return__"
PASSES_CALLER = "pkdb_passes_caller"  # an attribute of the calls of helpers
_LOAD_KEYS = 0x8000  # key_of_load in src/probe/origins.hpp
_LONG = 150  # statements, past which tests that are inlined compile too slowly
_PRELUDE = '#define PKDB_COMPACT {}\n#include "probe/check.hpp"\n'
LONG_PRELUDE = _PRELUDE.format(2)
# Without these, g++ takes a time that grows with the square of a function's length.
GXX_FLAGS_IF_LONG = ("-fno-tree-pta", "-fno-ipa-modref", "--param=sccvn-max-alias-queries-per-access=40")
_BUILT_IN = effects.PURE | {*effects.TEAM_QUESTIONS, "printf", "team_barrier"}


def subscript_chain(node: ast.Subscript) -> list[ast.Subscript]:
    """The subscripts of `a[i][j]`, from the left. One that follows a slice indexes another array."""
    chain = [node]
    while isinstance(inner := chain[0].value, ast.Subscript) and not is_cut(inner):
        chain.insert(0, inner)
    return chain


class _Widen(ast.NodeTransformer):
    def __init__(self, index: str) -> None:
        self._index = index

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.copy_location(Wrapped("PKDB_WIDE(", node, ")"), node) if node.id == self._index else node


class CheckedBuild:
    """What the functions of one checked variant share. It is given them before any is instrumented."""

    batch: Independence | None = None  # for the one kernel of a runtime that can run it in batches

    def __init__(self, kernels: Sequence[ast.FunctionDef], helpers: Sequence[ast.FunctionDef]) -> None:
        self.checks: list[Check] = []
        self.effects = {each: Effects(each, helpers) for each in kernels}
        self.order = TeamOrder([*kernels, *helpers])
        self.callees = {each.name: each for each in helpers}
        self._keys: dict[tuple[str, str], int] = {}
        attempted = [each for each in self.effects.values() if each.disjoint is not None]
        # The functions that an attempt runs (src/probe/attempt.hpp).
        self.quick = {function for each in attempted for function in each.reached}
        nodes = (node for each in (*kernels, *helpers) for node in ast.walk(each))
        self.is_long = sum(isinstance(each, ast.stmt) for each in nodes) > _LONG
        self._compact = 2 if self.is_long else int(0 < len(attempted) == len(kernels))
        self.prelude = _PRELUDE.format(self._compact)

    def key(self, function: str, variable: str) -> int:
        return self._keys.setdefault((function, variable), len(self._keys) % (_LOAD_KEYS - 1) + 1)

    def number(self, name: str, verb: str = "became", **more: Any) -> int:
        if len(self.checks) == _LOAD_KEYS:
            raise _core.Error(
                f"a kernel with more than {_LOAD_KEYS} accesses and variables cannot be checked"
            )
        self.checks.append(cast("Check", {"name": name, "verb": verb, **more}))
        return len(self.checks) - 1

    def may_be_lean(self, function: ast.FunctionDef) -> bool:
        """Whether it is sure to run no other function of the user's, and always runs with care."""
        parts = list(effects.walk_body(function))
        called = {mentioned(each.func) for each in parts if isinstance(each, ast.Call)}
        return (
            not (self._compact or function in self.quick)
            and all(name in _BUILT_IN or name.startswith("atomic_") for name in called)
            and called.isdisjoint(self.callees)
            and not any(isinstance(each, ast.FunctionDef) for each in parts)
        )


class Checker:
    """Checks one function's statements, given in order.

    `live` is the instrumenter's list of the variables in scope, and `owner` names the function of a variable.
    """

    def __init__(
        self, build: CheckedBuild, function: ast.FunctionDef, live: list[str], owner: Callable[[str], str]
    ) -> None:
        self.build = build
        self.is_quick = function in build.quick
        self._name = function.name
        self._load = "kLastLoad" if function.name == "<lambda>" else "kLoad"
        self._live, self._owner = live, owner
        self._products = Products()
        self._inputs: list[int] = []  # the keys that the latest statement's value is made from

    def flow(self, variable: ast.expr) -> str:
        """The first arguments of a macro for a variable that the latest statement has assigned."""
        return self._flow(self.build.number(ast.unparse(variable)), self._key(variable), self._inputs)

    def returned_flow(self) -> str:
        check = self.build.number(f"{self._name}()", "returned")
        return self._flow(check, self.build.key(self._name, RESULT), self._inputs)

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        """Wraps the statement's own expressions, in place. Returns what must come just before it."""
        defined = self._products.defined_by(node)
        self._inputs = []
        if isinstance(node, ast.FunctionDef):
            self.build.callees[node.name] = node
        elif isinstance(node, ast.If | ast.While):
            node.test = self._expression(node.test)
        elif isinstance(node, ast.For):
            node.iter = self._expression(node.iter)
        elif (
            isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr)
            and node.value
        ):
            node.value = self._expression(node.value)
        if isinstance(node, ast.Assign):
            node.targets = [self._target(each, "kStore") for each in node.targets]
        elif isinstance(node, ast.AugAssign):
            self._inputs.append(self._key(node.target))
            node.target = self._target(node.target, "kUpdate")
            if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
                node.value = self._divisor(node.value)
        self._products.define(defined)
        return self._operands(node.value) if isinstance(node, ast.Expr) and self.is_quick else []

    def _key(self, variable: ast.expr) -> int:
        while isinstance(variable, ast.Subscript):
            variable = variable.value
        name = variable.id if isinstance(variable, ast.Name) else ast.unparse(variable)
        return self.build.key(self._owner(name.partition(".")[0]), name)

    def _flow(self, check: int, key: int, inputs: Iterable[int]) -> str:
        text = "".join(f"\\x{each:04x}" for each in dict.fromkeys(inputs))
        return f'{check}, {key}, u"{text}", {len(self._live)}'

    def _apart(self, node: ast.expr) -> tuple[ast.expr, list[int]]:
        """An expression whose value is not simply part of the statement's, and its inputs."""
        outer, self._inputs = self._inputs, []
        node = self._expression(node)
        inner, self._inputs = self._inputs, outer
        return node, inner

    def _expression(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Subscript):
            return self._subscript(node, self._load)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Name | ast.Attribute):
            self._inputs.append(self._key(node))
        known = len(self._inputs)
        for name, child in () if isinstance(node, ast.Lambda) else ast.iter_fields(node):
            if isinstance(child, ast.expr):
                setattr(node, name, self._expression(child))
            elif isinstance(child, list):
                child[:] = [self._expression(each) if isinstance(each, ast.expr) else each for each in child]
        if isinstance(node, ast.Compare):
            del self._inputs[known:]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            node.right = self._divisor(node.right)
        return node

    def _divisor(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant) or not self.is_quick:
            return node
        return ast.copy_location(Wrapped("PKDB_DIVISOR(", node, ")"), node)

    def _target(self, node: Any, access: str) -> Any:
        return self._subscript(node, access) if isinstance(node, ast.Subscript) else node

    def _call(self, node: ast.Call) -> ast.expr:
        name = mentioned(node.func)
        if effects.is_atomic(node):
            return self._atomic(node)
        wrapped: dict[ast.expr, ast.expr] = {}
        if (callee := self.build.callees.get(name)) is not None:
            vars(node)[PASSES_CALLER] = self.is_quick
            pairs = effects.matched(node, callee)
            wrapped = {given: self._argument(name, parameter, given) for parameter, given in pairs}
            self._inputs.append(self.build.key(name, RESULT))
        elif name.startswith("parallel_") and len(node.args) > 1:  # Its result is its body's accumulator.
            body = self.build.callees.get(mentioned(node.args[1]))
            self._inputs += [self.build.key(body.name, each.arg) for each in body.args.args] if body else []
        node.args[:] = [wrapped.get(each) or self._expression(each) for each in node.args]
        for keyword in node.keywords:
            keyword.value = wrapped.get(keyword.value) or self._expression(keyword.value)
        return node

    def _argument(self, callee: str, parameter: ast.arg, given: ast.expr) -> ast.expr:
        text = ast.unparse(given)
        node, inputs = self._apart(given)
        kind = parameter.annotation
        if isinstance(kind, ast.Subscript) or mentioned(kind).startswith(("View", "Team", "Acc")):
            return node
        flow = self._flow(self.build.number(text), self.build.key(callee, parameter.arg), inputs)
        return ast.copy_location(Wrapped(f"PKDB_NUMBER({flow}, ", node, ")"), given)

    def _atomic(self, node: ast.Call) -> ast.expr:
        given = node.args
        indices = cast(ast.List, given[1]).elts
        products = list(map(self._products.text_of, indices))
        given[1] = self._apart(given[1])[0]
        for place in range(2, len(given)):
            given[place], inputs = self._apart(given[place])
            self._inputs += inputs
            if self.is_quick and mentioned(node.func).endswith(("add", "sub", "mul")):
                flow = self._flow(self.build.number(ast.unparse(given[0])), 0, inputs)
                given[place] = ast.copy_location(Wrapped(f"PKDB_OPERAND({flow}, ", given[place], ")"), node)
        given[0] = self._guarded(given[0], products, "kUpdate", False, ".atomic()")
        return node

    def _operands(self, call: ast.expr) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for each in call.args[2:] if isinstance(call, ast.Call) and effects.is_atomic(call) else ():
            name = ast.Name(f"pkdb_operand_{call.lineno}_{call.col_offset}_{len(made)}", ast.Store())
            value = Wrapped("PKDB_BEFOREHAND(", copy.deepcopy(each), ")")
            declaration = ast.AnnAssign(name, ast.Name("float", ast.Load()), value, 1)
            made.append(ast.fix_missing_locations(ast.copy_location(declaration, call)))
        return made

    def _subscript(self, node: ast.Subscript, access: str) -> ast.expr:
        chain = subscript_chain(node)
        array = chain[0].value
        if isinstance(array, ast.Attribute) and array.attr == "shape" and ast.unparse(array.value) != "self":
            return node
        products = [self._products.text_of(index) for each in chain for index in indices_of(each)]
        for each in chain:
            each.slice = self._apart(each.slice)[0]
            if self.build.batch is not None:
                each.slice = _Widen(self.build.batch.last).visit(each.slice)
        chain[0].value = self._guarded(array, products, access, len(chain) > 1)
        return node

    def _guarded(
        self, array: ast.expr, products: list[str | None], access: str, chained: bool, after: str = ""
    ) -> ast.expr:
        check, key = (
            self.build.number(ast.unparse(array), chained=chained, products=products),
            self._key(array),
        )
        if access != "kStore":
            self._inputs += [_LOAD_KEYS | check, key]  # A list is a variable.
        flow = self._flow(check, key, self._inputs if access in ("kStore", "kUpdate") else ())
        wrapped = Wrapped(f"PKDB_ARRAY({flow}, {access}, ", self._apart(array)[0], ")" + after)
        return ast.copy_location(wrapped, array)
